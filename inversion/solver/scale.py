"""First values for the unknown scale of ratios to a white."""

from dataclasses import replace

import numpy as np

from inversion.solver.design import Design, Findings, Measured
from inversion.solver.problem import Problem
from inversion.solver.solving import search


def anchored(design: Design, prior: Findings, measured: Measured) -> Findings:
    """With the prior of each scale centred on the median of what the spectra, each alone, ask."""
    problem = Problem(design, replace(prior, settled=True), (), np)
    spectra, usable = problem.calibrated(measured)
    if not usable.any():
        return prior
    spectra = spectra[np.flatnonzero(usable)]
    theta = search(problem, spectra, any_scale=True).theta
    model = np.exp(problem.on_search_bands.predict(theta, jacobian=False).log_r.value)
    seen = problem.search_bands @ spectra.reflectance / (problem.search_bands @ spectra.used)
    each = np.ma.median(np.ma.log(np.ma.masked_invalid(seen / model)), axis=1)
    mean = prior.known.mean.copy()
    rows = [prior.known.names.index(name) for name in design.reference.scales]
    mean[rows] += np.ma.median(each, axis=1).filled(0)
    return replace(prior, known=replace(prior.known, mean=mean))


def as_if_typical(problem: Problem, prior: Findings, measured: Measured) -> np.ndarray:
    """The u at which the median spectrum is as bright as typical tissue, at each distance.

    Blur and stray light flatten a spectrum as weak scattering does, and so mislead ``anchored``.
    """
    known, scales = prior.known, problem.design.reference.scales
    excess = np.ma.median(np.ma.log(measured.level / problem.gain.level), axis=2).filled(0)
    rows = [known.names.index(name) for name in scales]
    return np.linalg.lstsq(known.factor[rows], excess[:, 0], rcond=None)[0]
