"""How a detector under a uniform face responds to light that leaves at a given distance.

The tissue is the same everywhere along the surface and in every direction. So a photon can
start at the origin, and score the chance that a random starting point and azimuth would have
brought it into the detector. Every photon at the right distance then counts, not only the few
that hit a small fibre.
"""

from functools import lru_cache

import numpy as np

from mcgpu.model.probe import LAYOUTS, Beam, Probe

COLUMNS = 1024
_SHELLS = 128
_GAUSSIAN_REACH = 2.7  # in 1/e² radii; 5e-7 of the power lies beyond


@lru_cache(maxsize=16)
def radial_response(probe: Probe, source: Beam) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each detector's inner and outer radius, and its response in even columns between them."""
    nearest, farthest = probe.annuli
    reach = source.diameter / 2 * (_GAUSSIAN_REACH if source.profile == "gaussian" else 1)
    inner, outer = np.maximum(nearest - reach, 0), farthest + reach
    response = np.empty((len(probe.sdd), COLUMNS))
    for index, distance in enumerate(probe.sdd):
        edges = np.linspace(inner[index], outer[index], COLUMNS + 1)
        if source.profile == "pencil":
            response[index] = _covered(probe, distance, edges)
            continue
        shells = np.linspace(nearest[index], farthest[index], _SHELLS + 1)
        within = _chance_within(source, shells, (edges[1:, None] + edges[:-1, None]) / 2)
        response[index] = np.diff(within) @ _covered(probe, distance, shells)
    return inner, outer, response


def _covered(probe: Probe, distance: float, edges: np.ndarray) -> np.ndarray:
    """The part of each annulus about the source's centre that the detector covers."""
    if probe.kind != "fibres":
        return np.ones(len(edges) - 1)
    area = LAYOUTS[probe.layout] * _lens(edges, probe.width / 2, np.array(distance))
    return np.diff(area) / np.diff(np.pi * edges**2)


def _chance_within(source: Beam, radius: np.ndarray, travelled: np.ndarray) -> np.ndarray:
    """That a photon is within ``radius`` of the source's centre, having ``travelled`` so far."""
    size = source.diameter / 2
    if source.profile == "flat":
        return _lens(radius, size, travelled) / (np.pi * size**2)
    from scipy.special import chndtr

    return chndtr((2 * radius / size) ** 2, 2, (2 * travelled / size) ** 2)


def _lens(a: np.ndarray, b: float, apart: np.ndarray) -> np.ndarray:
    """The area common to discs of radii ``a`` and ``b``."""
    a, apart = np.maximum(a, 1e-12), np.maximum(apart, 1e-12)
    alpha = np.arccos(np.clip((apart**2 + a**2 - b**2) / (2 * apart * a), -1, 1))
    beta = np.arccos(np.clip((apart**2 + b**2 - a**2) / (2 * apart * b), -1, 1))
    return a**2 * (alpha - np.sin(2 * alpha) / 2) + b**2 * (beta - np.sin(2 * beta) / 2)
