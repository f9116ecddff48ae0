"""``calibrate``: what measured phantoms say about an instrument."""

import numpy as np
import xarray as xr

from inversion.calibration import correction
from inversion.calibration.gain import Calibration, gain_modes, phantom_inputs
from inversion.calibration.reference import Reference, distances
from inversion.forward.base import Forward
from inversion.media.dual import Dual
from inversion.solver.model import at_distances
from inversion.solver.noise import bands
from mcgpu import storage
from mcgpu.errors import InputError

_CORRECTIONS = {"none": 0, "linear": 2, "quadratic": 5}  # how many terms each has
_FOLDS = 20
K = dict(ridge=1e-3, gain=0.85, mis=0.1, colour=0.3, coupling=0.3, sub=0.0, subc=0.0, within=1.0)


def calibrate(reference: Reference, forward: Forward) -> Calibration:
    """Divide the phantoms' spectra by what ``forward`` predicts for them.

    Several phantoms also give a smooth correction to the model, kept only as far as it predicts
    phantoms that were left out, and those predictions measure the calibration's own error.
    """
    sdd = distances("the reference", reference.measured, forward.sdd)
    wavelength = reference.measured.wavelength.values.astype(float)
    log_r, per_log, excess = _compare(reference, forward, sdd)
    features = np.array(
        [
            x.value
            for x in correction.features(Dual(reference.mua), Dual(reference.musp), sdd.mean())
        ]
    )
    low, high = features.min(axis=(1, 2)), features.max(axis=(1, 2))
    centre, half_width = (high + low) / 2, np.maximum(high - low, 0.2) / 2
    terms = correction.terms(*((features.T - centre) / half_width).T)

    # Close to the source R depends on the phase function and on the probe's face, which no model
    # knows well. This is the error expected for each e-fold of difference from the phantoms.
    mismatch = K["mis"] / (1 + sdd * reference.musp.mean()) ** 1.5
    errors = {"drift": reference.drift, "mua_error": 0.0, "musp_error": 0.0}
    errors |= {"coupling": reference.drift * K["coupling"], "colour": reference.drift * K["colour"]}
    if len(reference) == 1:
        errors["drift"] = float(np.hypot(errors["drift"], K["sub"] * mismatch.min()))
        errors["colour"] = float(np.hypot(errors["colour"], K["subc"] * mismatch.min()))
    kind, summary = "none", {}
    if len(reference) > 1:
        kind, left_out = _cross_validate(excess, terms)
        errors = _measure_errors(left_out, per_log, wavelength, errors)
        summary = {"left_out_error": float(np.sqrt(np.nanmean(left_out**2)))}
    log_gain, coefficients = _fit_gain(excess, terms, _CORRECTIONS[kind])

    at = np.s_[0, :: max(len(wavelength) // 4, 1)]
    check_at = [reference.mua[at], reference.musp[at], reference.g[at]]
    grid = ("sdd", "wavelength")
    attrs = {"probe": forward.probe.to_config(), "n": forward.n, "forward": repr(forward)}
    attrs |= {"phantoms": len(reference), "correction": kind, **errors, **summary}
    attrs |= {"centre": centre.tolist(), "half_width": half_width.tolist()}
    attrs |= {"check_at": np.array(check_at).tolist()} | storage.provenance("calibration")
    variables = {
        "log_gain": (grid, log_gain),
        "correction": (("sdd", "term"), coefficients),
        "mismatch": ("sdd", mismatch),
        "log_reference": (grid, log_r.mean(axis=0)),
        "log_musp": ("wavelength", features[1].mean(axis=0)),
        "check": (("sdd", "point"), log_r[0][:, at[1]]),
    }
    coords = {
        "sdd": ("sdd", sdd, {"units": "cm"}),
        "wavelength": ("wavelength", wavelength, {"units": "nm"}),
        "term": np.array(correction.TERMS, dtype=object),
    }
    return Calibration(xr.Dataset(variables, coords, attrs))


def _compare(
    reference: Reference, forward: Forward, sdd: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """The model's log R, its slopes in log mua and log musp, and log(measured / model).

    Each is (phantom, sdd, wavelength), and the last is NaN where a phantom says nothing.
    """
    forward, rows = at_distances(forward, sdd)
    inputs = phantom_inputs(forward, reference.mua, reference.musp, reference.g)
    log_r, slopes = forward.log_reflectance(*inputs)
    log_r, slopes = (
        np.swapaxes(x[..., rows or slice(None), :, :], -3, -2) for x in (log_r, slopes)
    )
    per_log = {
        name: sum(
            slope * x[:, None]
            for slope, x, given in zip(slopes, inputs, forward.inputs, strict=True)
            if given.partition("_")[0] == name
        )
        for name in ("mua", "musp")
    }

    inside = forward.contains(*inputs)
    if not inside.any(axis=0).all():
        column = np.argmin(inside.any(axis=0))
        raise InputError(
            f"the reference is outside the forward model's domain at "
            f"{reference.measured.wavelength.values[column]:g} nm, where mua is "
            f"{reference.mua[0, column]:.3g} and musp {reference.musp[0, column]:.3g} /cm"
        )
    measured = reference.measured.values.reshape(log_r.shape)
    positive = np.isfinite(measured) & (measured > 0)
    if (positive.mean(axis=2) < 0.25).any():
        worst = reference.measured[reference.dim].values[positive.mean(axis=2).min(axis=1).argmin()]
        which = f" ({reference.dim} {worst})" * (len(reference) > 1)
        raise InputError(f"most of the reference spectrum{which} is missing, zero or negative")
    excess = np.log(np.where(positive & inside[:, None], measured, np.nan)) - log_r
    return log_r, per_log, excess  # type: ignore[return-value]


def _fit_gain(excess: np.ndarray, terms: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Least squares for excess = gain(sdd, wavelength) + the first ``count`` terms."""
    used = np.isfinite(excess)
    with np.errstate(invalid="ignore"):
        share = used / used.sum(axis=0)  # NaN where no phantom says anything, and so is the gain
    excess = np.where(used, excess, 0)
    coefficients = np.zeros((excess.shape[1], terms.shape[-1]))
    for d in range(excess.shape[1] if count else 0):
        usual = np.einsum("pw,pwt->wt", np.nan_to_num(share[:, d]), terms[..., :count])
        design = (terms[..., :count] - usual) * used[:, d, :, None]
        # A phantom's mean is moved by drift, and its shape is not.
        other = (
            design - (1 - K["within"]) * design.mean(axis=1, keepdims=True) * used[:, d, :, None]
        )
        other -= np.einsum("pw,pwt->wt", np.nan_to_num(share[:, d]), other) * used[:, d, :, None]
        design, other = design.reshape(-1, count), other.reshape(-1, count)
        normal = other.T @ design + K["ridge"] * excess.shape[2] * np.eye(count)
        coefficients[d, :count] = np.linalg.solve(normal, other.T @ excess[:, d].ravel())
    return (share * (excess - _corrections(terms, coefficients))).sum(axis=0), coefficients


def _corrections(terms: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return np.swapaxes(terms @ coefficients.T, 1, 2)


def _cross_validate(excess: np.ndarray, terms: np.ndarray) -> tuple[str, np.ndarray]:
    """The simplest correction that no richer one clearly beats, and its left-out residuals."""
    fold = np.arange(len(excess)) % _FOLDS
    best: tuple[float, str, np.ndarray] | None = None
    for kind, count in _CORRECTIONS.items():
        if count and len(excess) < 3 + count // 2:
            break
        left_out = np.empty_like(excess)
        for held in (fold == k for k in np.unique(fold)):
            log_gain, coefficients = _fit_gain(excess[~held], terms[~held], count)
            left_out[held] = excess[held] - log_gain - _corrections(terms[held], coefficients)
        score = float(np.nanmean(_in_bands(left_out) ** 2))
        if best is None or score < K["gain"] * best[0]:
            best = score, kind, left_out
    assert best is not None
    return best[1:]


def _measure_errors(
    left_out: np.ndarray,
    per_log: dict[str, np.ndarray],
    wavelength: np.ndarray,
    assumed: dict[str, float],
) -> dict[str, float]:
    """Split left-out residuals into their likeliest sources, as standard deviations.

    A phantom's errors are its gain's modes, wrong scales of its own mua and musp, and noise.
    """
    phantoms, count = left_out.shape[:2]
    residual = np.nan_to_num(_in_bands(left_out)).reshape(phantoms, -1, 1)
    sources = {
        name: _in_bands(modes.T.reshape(modes.shape[1], count, -1))
        .reshape(modes.shape[1], -1)
        .T[None]
        for name, modes in gain_modes(count, wavelength).items()
    }
    for name, slope in per_log.items():
        sources[f"{name}_error"] = _in_bands(slope).reshape(phantoms, -1, 1)
    sources["noise"] = np.eye(residual.shape[1])[None]
    shapes = np.stack(np.broadcast_arrays(*(x @ np.swapaxes(x, 1, 2) for x in sources.values())))

    # The fixed point of the likelihood of variance components.
    variance = np.full(len(sources), np.mean(residual**2) + 1e-12)
    for _ in range(40):
        inverse = np.linalg.inv(np.tensordot(variance, shapes, 1) + 1e-10 * sources["noise"])
        pull = inverse @ residual
        seen = np.tensordot(shapes, pull @ np.swapaxes(pull, 1, 2), 3)
        variance *= seen / (np.tensordot(shapes, inverse, 3) + 1e-30)

    # A few phantoms say little, so what was assumed keeps the weight of two more.
    measured, freedom = dict(zip(sources, variance, strict=True)), phantoms - 1
    return {
        name: float(np.sqrt((freedom * measured[name] + 2 * assumed[name] ** 2) / (freedom + 2)))
        for name in assumed
    }


def _in_bands(x: np.ndarray) -> np.ndarray:
    """Means over a few bands of wavelength, in which noise has mostly averaged away."""
    band = bands(x.shape[-1], 12).T
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(x) @ band / (np.isfinite(x) @ band)
