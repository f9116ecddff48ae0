"""One batch of raw spectra: calibrate, weigh, set the unusable aside, solve and assess."""

import numpy as np

from inversion.kernels.lanes import Array, to_host
from inversion.solver import noise
from inversion.solver.problem import Problem
from inversion.solver.results import Results


@np.errstate(all="ignore")  # a bad spectrum earns a status, not a warning
def fit_batch(
    problem: Problem, signal: Array, sd: Array | float | None, results: Results, start: int
) -> None:
    """Fit ``signal`` (spectrum, sdd, wavelength) into ``results``, from row ``start``.

    ``sd`` is an array of its standard deviations, a relative noise, or None if unknown.
    """
    xp, instrument = problem.xp, problem.instrument
    signal = _spectra_last(problem, signal)
    data = xp.log(signal)
    if instrument.log_gain is not None:
        data -= instrument.log_gain
    used = xp.isfinite(data)
    data[~used] = 0

    per_wavelength = problem.model.medium.per_wavelength
    if problem.paper:
        weight = xp.where(used, xp.exp(data - instrument.log_reference), 0)
        weight /= noise.NOMINAL * weight.max(axis=(0, 1))
    elif sd is None:
        weight = (
            noise.from_roughness(data, used) if per_wavelength else used / np.float32(noise.NOMINAL)
        )
    elif isinstance(sd, float):
        weight = used / np.float32(sd)
    else:
        weight = noise.from_signal(signal, _spectra_last(problem, sd)) * used

    # Masking is deliberate, but a signal that is not positive is lost in noise or in a bad dark.
    lost = ~used & ~xp.isnan(signal)
    if instrument.log_gain is not None:
        lost &= xp.isfinite(instrument.log_gain)
    columns = None
    if per_wavelength:
        columns = xp.tile(xp.arange(data.shape[1]), data.shape[2])
        start *= data.shape[1]
        data, weight, lost = (_unstack(x) for x in (data, weight, lost))

    points = xp.count_nonzero(weight > 0, axis=(0, 1))
    enough = max(problem.unknowns + 1, data.shape[0] * data.shape[1] // 4)
    good = (points >= enough) & (xp.count_nonzero(lost, axis=(0, 1)) <= points // 2)
    is_good = to_host(good)
    if not is_good.all():
        results.mark_bad(start + np.flatnonzero(~is_good))
        if not is_good.any():
            return
        data, weight = (x.compress(good, axis=2) for x in (data, weight))
        columns = None if columns is None else columns[good]

    noise_known = not problem.paper and (sd is not None or per_wavelength)
    solution = problem.solve(data, weight, noise_known, columns)
    results.add(problem, solution, noise_known, start + np.flatnonzero(is_good))


def _spectra_last(problem: Problem, array: Array) -> Array:
    return problem.xp.asarray(array).transpose(1, 2, 0).astype(np.float32, order="C")


def _unstack(array: Array) -> Array:
    """Make each wavelength of each spectrum a spectrum of one wavelength."""
    return array.transpose(0, 2, 1).reshape(len(array), 1, -1)
