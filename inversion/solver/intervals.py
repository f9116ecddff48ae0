"""The covariance of fitted parameters, from every source of error, and 95% limits from it."""

import math
from dataclasses import dataclass

import numpy as np

from inversion.kernels import linalg
from inversion.kernels.lanes import Array, namespace
from inversion.media.base import Quantity
from inversion.solver import noise
from inversion.solver.objective import Linearised
from inversion.solver.problem import Problem
from mcgpu.dual import Dual

_FEWEST = 8  # wavelengths, below which noise and misfit cannot be told apart


@dataclass(slots=True)
class Misfit:
    """What a fit's residual says, for each spectrum."""

    scale: Array  # the variance of a weighted point, raised for correlation between points
    white: Array  # the part of that variance which neighbours do not share
    systematic: Array  # the relative RMS of the residual beyond noise
    local: Array  # the same without weights, which would hide a miss in one part of the spectrum
    shift: Array  # χ² of the instrument's modes beyond their number
    freedom: Array


def misfit(problem: Problem, at: Linearised, noise_known: bool) -> Misfit:
    xp, shape = problem.xp, (*problem.model.shape, -1)
    residual, weight = at.points[-1].reshape(shape), at.weight.reshape(shape)
    count = xp.count_nonzero(at.weight, axis=0)
    freedom = xp.maximum(count - problem.unknowns, 1)
    per_point = _sum_of_squares(residual) / freedom

    per_band = noise.band_variance(problem.bands, residual, weight, problem.unknowns)
    white = _sum_of_squares(residual[:, 1:] - residual[:, :-1]) / (2 * count)
    if residual.shape[1] < _FEWEST:
        white = xp.ones_like(per_point) if noise_known else per_point
    chance = 1 + 3 / xp.sqrt(freedom) + 8 / freedom
    in_points = (per_point - white * chance) * count
    groups = residual.shape[0] * len(problem.bands)  # means over bands show a smaller error
    in_bands = (
        (per_band - white * (1 + 2 / groups**0.5))
        * groups
        * (residual.shape[1] > 2 * len(problem.bands))
    )
    systematic = xp.sqrt(xp.maximum(xp.maximum(in_points, in_bands), 0) / _sum_of_squares(weight))

    scale = xp.maximum(xp.maximum(per_point, per_band), 1.0 if noise_known else 1e-6)
    shift = xp.zeros_like(scale)
    if at.modes is not None:
        shift = (at.modes[-1] ** 2).sum(axis=0) - at.modes.shape[1]
    local = systematic
    if not noise_known and residual.shape[1] >= _FEWEST:
        local = _shared_error(residual / xp.maximum(weight, 1e-30), count)
    return Misfit(scale, white, systematic, local, shift, freedom * (np.inf if noise_known else 1))


def _shared_error(residual: Array, count: Array) -> Array:
    """The RMS of what points share with near neighbours, less three deviations for chance."""
    xp = namespace(residual)
    lag = max(residual.shape[1] // 100, 1)  # past a spectrometer's own smoothing
    here, there = residual[:, lag:], residual[:, :-lag]
    chance = xp.sqrt(_sum_of_squares((here - there) ** 2) / 12)
    return xp.sqrt(xp.maximum((here * there).sum(axis=(0, 1)) - 3 * chance, 0) / count)


def covariance(problem: Problem, at: Linearised, fit: Misfit) -> Array:
    """(parameter, parameter, spectrum).

    An error e in the data moves the parameters by H⁻¹ Jᵀ e. Each source adds its variance of Jᵀ e
    between the two inverses, which holds whatever weights the fit used.
    """
    xp, model = problem.xp, problem.model
    jacobian = at.points[:-1]
    curvature = linalg.inner(jacobian, jacobian)
    if problem.paper:  # its weights say nothing about the noise
        scattered = jacobian * at.points[-1]
        spread = linalg.inner(scattered, scattered)
        spread = spread * xp.maximum(fit.scale / (at.points[-1] ** 2 + 1e-12).mean(axis=0), 1)
    else:
        spread = curvature * fit.scale
    if at.modes is not None:
        modes = at.modes[:-1]
        part = linalg.inner(modes, modes)
        curvature += part
        spread += part * xp.maximum(1 + fit.shift / modes.shape[1], 1)

    # A parameter that the data leave free is still known to lie within its bounds.
    known = xp.asarray([p.prior[1] ** -2 if p.prior else 0.0 for p in model.free])[:, None]
    prior = xp.eye(len(model.free))[..., None] * (known + (model.high - model.low) ** -2)
    systematic = _systematic_pulls(problem, at, fit)
    spread += prior + linalg.inner(systematic, systematic)

    # The small ridge stands for single precision, and keeps the matrix definite.
    ridge = 1 + 1e-11 * xp.eye(len(model.free))[..., None]
    inverse = linalg.inverse(curvature * ridge + prior)
    result = linalg.inner(linalg.inner(inverse, spread), inverse)
    for i, parameter in enumerate(model.free):
        if parameter.error:
            result[i, i] += parameter.error**2
    return result


def _systematic_pulls(problem: Problem, at: Linearised, fit: Misfit) -> Array:
    """Jᵀ e for one standard deviation of each error that is not fitted: (parameter, error, ...)."""
    xp, model, instrument = problem.xp, problem.model, problem.instrument
    size, count = len(model.free), at.weight.shape[1]
    jacobian = at.points[:-1] * at.weight
    by_distance = jacobian.reshape(size, *model.shape, count)
    log_r = at.prediction.log_r.value
    offset = by_distance.sum(axis=2)

    # A forward model errs smoothly: by an offset, and by as much again for each e-fold of R across
    # the spectrum. Either may be shared by all distances or particular to one. A model that
    # visibly misses also errs in the depth of absorption bands, where the fit has hidden it.
    contrast = (by_distance * (log_r - log_r.mean(axis=1, keepdims=True))).sum(axis=2)
    smooth = [
        offset * math.hypot(model.forward.error, instrument.unexplained),
        contrast * xp.hypot(model.forward.error, 2 * fit.systematic),
    ]
    smooth += [(by_distance * error).sum(axis=2) for error in instrument.mismatch(at.prediction)]
    pulls = [x * 0.7 for pull in smooth for x in (pull, pull.sum(axis=1, keepdims=True))]

    # The phantoms' own properties are known no better than they agree with one another.
    for name, error in instrument.property_errors.items():
        optics, slopes = at.prediction.optics, at.prediction.slopes
        per_log = sum(
            slope * optics[given].value
            for slope, given in zip(slopes, model.forward.inputs, strict=True)
            if given.partition("_")[0] == name
        )
        pulls.append((by_distance * per_log).sum(axis=(1, 2))[:, None] * error)
    if problem.paper and instrument.modes is not None:
        pulls.append(instrument.modes.T @ jacobian)
    return xp.concatenate(pulls, axis=1)


def coverage_factor(freedom: Array) -> Array:
    """Student's t for 95%, to 0.3% from three degrees of freedom, and generous below."""
    return 1.96 + 2.37 / freedom + 2.8 / freedom**2 + 3.2 / freedom**3 + 2.4 / freedom**4


def limits(quantity: Quantity, x: Dual, covariance: Array) -> tuple[Array, Array]:
    """Limits for ``x``, given a covariance that is already scaled to 95%."""
    xp = namespace(x.value)
    variance: Array = (1.96 * quantity.ripple * x.value) ** 2 if quantity.ripple else 0.0
    partials = list(x.slopes.items())
    for place, (i, slope) in enumerate(partials):
        row = slope * covariance[i, i]
        for j, other in partials[:place]:
            row = row + other * (2 * covariance[i, j])
        variance = variance + slope * row
    half = xp.sqrt(xp.abs(variance)) if partials else 0.0
    if quantity.log:
        relative = half / xp.maximum(x.value, 1e-30)
        low = x.value * xp.exp(-relative)
        high = xp.maximum(x.value * xp.exp(xp.minimum(relative, 2)), x.value + half)
    else:
        low, high = x.value - half, x.value + half
    return xp.maximum(low, quantity.low), xp.minimum(high, quantity.high)


def _sum_of_squares(x: Array) -> Array:
    return (x * x).sum(axis=(0, 1))
