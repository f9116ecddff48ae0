"""``calibrate``: what measured phantoms say about an instrument."""

import numpy as np
import xarray as xr

from inversion.calibration import correction
from inversion.calibration.correction import FORMS, Form
from inversion.calibration.gain import Calibration, gain_modes, phantom_inputs
from inversion.calibration.reference import Reference, distances
from inversion.forward.base import Forward
from inversion.solver.model import at_distances
from inversion.solver.noise import bands
from mcgpu import storage
from mcgpu.dual import Dual
from mcgpu.errors import InputError

_FOLDS = 20
_CLEARLY_BETTER = 0.85  # a richer correction must cut the left-out variance to this
_ASSUMED = {"drift": 1.0, "coupling": 0.4, "colour": 0.3}  # of `gain_modes`, relative to the drift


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
    # knows well. This is the error expected for each e-fold beyond the phantoms' range.
    mismatch = 0.2 / (1 + sdd * reference.musp.mean()) ** 2.5
    errors = {name: share * reference.drift for name, share in _ASSUMED.items()}
    errors |= {"mua_error": 0.0, "musp_error": 0.0, "unexplained": 0.0}
    form = FORMS[0]
    if len(reference) > 1:
        form, left_out = _cross_validate(excess, terms, wavelength)
        errors = _measure_errors(left_out, per_log, wavelength, errors)
        errors["left_out_error"] = float(np.sqrt(np.nanmean(left_out**2)))
    log_gain, coefficients = _fit_gain(excess, terms, *form.basis(wavelength))

    at = np.s_[0, :: max(len(wavelength) // 4, 1)]
    check_at = [reference.mua[at], reference.musp[at], reference.g[at]]
    grid = ("sdd", "wavelength")
    attrs = {"probe": forward.probe.to_config(), "n": forward.n, "forward": repr(forward)}
    attrs |= {"phantoms": len(reference), "correction": form.name, **errors}
    attrs |= {"centre": centre.tolist(), "half_width": half_width.tolist()}
    attrs |= {"check_at": np.array(check_at).tolist()} | storage.provenance("calibration")
    variables = {
        "log_gain": (grid, log_gain),
        "correction": ((*grid, "term"), coefficients),
        "mismatch": ("sdd", mismatch),
        "log_r_range": (("end", *grid), [log_r.min(axis=0), log_r.max(axis=0)]),
        "log_musp_range": (
            ("end", "wavelength"),
            [features[1].min(axis=0), features[1].max(axis=0)],
        ),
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


def _fit_gain(
    excess: np.ndarray, terms: np.ndarray, basis: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Least squares for excess = gain(sdd, wavelength) + coefficients(sdd, wavelength) · terms."""
    used = np.isfinite(excess)
    with np.errstate(invalid="ignore"):
        share = used / used.sum(axis=0)  # NaN where no phantom says anything, and so is the gain
    excess = np.where(used, excess, 0)
    coefficients = np.zeros((*excess.shape[1:], terms.shape[-1]))
    for d in range(excess.shape[1] if len(penalty) else 0):
        usual = (np.nan_to_num(share[:, d, :, None]) * terms).sum(axis=0)
        design = ((terms - usual) * used[:, d, :, None]).transpose(1, 2, 0)
        gram = design @ design.transpose(0, 2, 1) @ basis
        normal = np.tensordot(basis, gram, ([0, 1], [0, 1])) + np.diag(penalty)
        moment = np.tensordot(
            basis, (design * excess[:, d].T[:, None]).sum(axis=2), ([0, 1], [0, 1])
        )
        coefficients[d] = basis @ np.linalg.solve(normal, moment)
    return (share * (excess - _corrections(terms, coefficients))).sum(axis=0), coefficients


def _corrections(terms: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return np.einsum("pwt,dwt->pdw", terms, coefficients)


def _cross_validate(
    excess: np.ndarray, terms: np.ndarray, wavelength: np.ndarray
) -> tuple[Form, np.ndarray]:
    """The simplest correction that no richer one clearly beats, and its left-out residuals."""
    fold = np.arange(len(excess)) % _FOLDS
    best: tuple[float, Form, np.ndarray] | None = None
    for form in FORMS:
        if form.terms and len(excess) < 3 + form.terms // 2:
            continue
        left_out, basis = np.empty_like(excess), form.basis(wavelength)
        for held in (fold == k for k in np.unique(fold)):
            log_gain, coefficients = _fit_gain(excess[~held], terms[~held], *basis)
            left_out[held] = excess[held] - log_gain - _corrections(terms[held], coefficients)
        if np.isnan(left_out).all():
            raise InputError("the phantoms share no usable wavelength")
        score = float(np.nanmean(_in_bands(left_out, 40) ** 2))
        if best is None or score < _CLEARLY_BETTER * best[0]:
            best = score, form, left_out
    assert best is not None
    return best[1:]


def _measure_errors(
    left_out: np.ndarray,
    per_log: dict[str, np.ndarray],
    wavelength: np.ndarray,
    assumed: dict[str, float],
) -> dict[str, float]:
    """Split left-out residuals into their likeliest sources, as standard deviations.

    A phantom's errors are its gain's modes, wrong scales of its own mua and musp, and a rest.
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
    sources["unexplained"] = np.eye(residual.shape[1])[None]
    shapes = np.stack(np.broadcast_arrays(*(x @ np.swapaxes(x, 1, 2) for x in sources.values())))

    # The fixed point of the likelihood of variance components.
    variance = np.full(len(sources), np.mean(residual**2) + 1e-12)
    for _ in range(40):
        inverse = np.linalg.inv(np.tensordot(variance, shapes, 1) + 1e-10 * sources["unexplained"])
        pull = inverse @ residual
        seen = np.tensordot(shapes, pull @ np.swapaxes(pull, 1, 2), 3)
        variance *= seen / (np.tensordot(shapes, inverse, 3) + 1e-30)

    # A few phantoms say little, so what was assumed keeps the weight of two more.
    measured, freedom = dict(zip(sources, variance, strict=True)), phantoms - 1
    return {
        name: float(np.sqrt((freedom * measured[name] + 2 * assumed[name] ** 2) / (freedom + 2)))
        for name in assumed
    }


def _in_bands(x: np.ndarray, count: int = 12) -> np.ndarray:
    """Means over a few bands of wavelength, in which noise has mostly averaged away."""
    band = bands(x.shape[-1], count).T
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(x) @ band / (np.isfinite(x) @ band)
