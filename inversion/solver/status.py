"""Whether a fit can be trusted, and if not, why."""

from collections.abc import Mapping

import numpy as np

from inversion.kernels import linalg
from inversion.kernels.lanes import Array
from inversion.solver.intervals import Misfit
from inversion.solver.objective import Linearised
from inversion.solver.problem import Problem

# From the most serious down; a spectrum is given the first that applies.
STATUS = {
    "bad-data": "Too few points are finite and positive, or they are mostly noise. Check the "
    "measurement, its dark correction and the wavelength range.",
    "outside-domain": "The fit needs optical properties where the forward model does not hold. "
    "Widen the model's domain, narrow the wavelength range, or check the calibration.",
    "at-bound": "A parameter stopped on a bound that it would otherwise cross. Widen the bound, or "
    "check the calibration and the medium.",
    "poor-fit": "The model misses the spectrum by more than noise and calibration explain. Look at "
    "the residual for a missing absorber, and check the probe's contact.",
    "unconverged": "The solver ran out of iterations. Fix or bound a poorly determined parameter.",
    "ambiguous": "Clearly different scattering fits about as well; the limits span both answers. "
    "Add a distance, or bound the scattering.",
    "undetermined": "The spectrum leaves absorption or scattering uncertain by over 30%. Add a "
    "distance, widen the wavelength range, or fix a parameter.",
    "ok": "The fit is good, and its limits can be used.",
}
NAMES = np.array(list(STATUS), dtype=object)
BAD_DATA, OK = 0, len(STATUS) - 1

RIVAL_MARGIN = 9.0  # in χ²: a rival within three standard deviations is not ruled out
_NOISIEST = 0.5  # relative RMS
_MISFIT = 0.02  # relative RMS beyond noise, which real instruments reach on known phantoms
_SHIFT = 36.0  # in χ²
_PUSH = 4.0  # in χ²: a bound matters if the fit would gain this much by crossing it
_WIDEST = 0.3


def classify(
    problem: Problem,
    at: Linearised,
    theta: Array,
    fit: Misfit,
    converged: Array,
    ambiguous: Array,
    results: Mapping[str, Array],
) -> Array:
    """The position in ``STATUS`` for each spectrum."""
    xp, model = problem.xp, problem.model
    used = at.weight.reshape(*model.shape, -1).any(axis=0)
    # Absorption too weak to dim the farthest detector is as good as zero.
    negligible = {"mua_mean": 0.02 / float(model.sdd.max()), "musp_mean": 0.0}
    wide = [
        results[f"{x}_high"] - results[f"{x}_low"] > 2 * (_WIDEST * results[x] + negligible[x])
        for x in negligible
    ]
    expected = sum((x * x).mean(axis=(0, 1)) for x in problem.instrument.mismatch(at.prediction))
    tolerated = (_MISFIT**2 + (2 * model.forward.error) ** 2 + expected) ** 0.5
    noise = xp.sqrt(fit.white * xp.count_nonzero(at.weight, axis=0) / (at.weight**2).sum(axis=0))
    problems = [
        ~(noise < _NOISIEST),
        (used & ~model.contains(at.prediction.optics)).any(axis=0),
        _held_back(problem, at, theta, fit),
        ~(xp.maximum(fit.systematic, fit.local) <= tolerated) | (fit.shift > _SHIFT),
        ~converged,
        ambiguous,
        (wide[0] | wide[1])[0],
        xp.ones_like(converged),
    ]
    return xp.stack(problems).argmax(axis=0)


def _held_back(problem: Problem, at: Linearised, theta: Array, fit: Misfit) -> Array:
    """Whether a bound that is not an answer in itself keeps the fit from a clearly better one."""
    xp, model = problem.xp, problem.model
    hard_low, hard_high = xp.asarray([[not s for s in p.soft] for p in model.free]).T[..., None]
    near = 1e-7 * (model.high - model.low)
    on_bound = (hard_low & (theta <= model.low + near)) | (hard_high & (theta >= model.high - near))
    if not on_bound.any():
        return on_bound[0]
    gram = at.gram()
    least = xp.where(hard_low & on_bound, -1e30, model.low - theta)
    most = xp.where(hard_high & on_bound, 1e30, model.high - theta)
    gain = linalg.bounded_step(gram, xp.full(len(fit.scale), 1e-9), least, most)[1]
    return on_bound.any(axis=0) & ~(gain < _PUSH * fit.scale)
