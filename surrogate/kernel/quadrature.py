"""A probe as a linear functional of the radial kernel: a weighted sum at a few radii."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcgpu.model import Probe
from mcgpu.model.response import radial_response

_CELLS = 2048
_CORE = 2e-4
"""In cm. r K(r) is level within this radius, in any tissue that the kernel covers."""


class Quadrature(NamedTuple):
    """Reflectance in 1/cm² is the sum of ``weights`` times K, over a detector's ``radii``."""

    radii: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    """Where each detector's radii begin."""
    inner: np.ndarray
    """The least distance from any point of the source to each detector, in cm."""
    outer: np.ndarray
    """The greatest."""


@lru_cache(maxsize=64)
def quadrature(probe: Probe) -> Quadrature:
    """Gauss's rule for each detector's response, so that every weight is positive."""
    inner, outer, response = radial_response(probe, probe.source)
    radii, weights = zip(*map(_rule, inner, outer, response), strict=True)
    counts = np.array([len(r) for r in radii])
    per_area = np.concatenate(weights) / probe.area.repeat(counts)
    return Quadrature(np.concatenate(radii), per_area, counts.cumsum() - counts, inner, outer)


def _rule(inner: float, outer: float, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Radii and weights for ∫ 2π r K(r) response(r) dr, with r K smooth in log(r + core)."""
    core = min(_CORE, outer / 200)
    low, high = math.log(inner + core), math.log(outer + core)
    count = math.ceil(2 + 4 * math.sqrt(high - low) + 2 * (high - low))
    edges = np.linspace(-1, 1, _CELLS + 1)

    def radius(v: np.ndarray) -> np.ndarray:
        return np.exp(low + (v + 1) / 2 * (high - low)) - core

    integral = np.append(0, response.cumsum()) * (outer - inner) / len(response)
    mass = np.diff(np.interp(radius(edges), np.linspace(inner, outer, len(integral)), integral))
    middles = (edges[1:] + edges[:-1]) / 2
    # Golub and Welsch: the nodes are the eigenvalues of v, among the orthonormal polynomials.
    roots = np.sqrt(np.maximum(mass, 0))[:, None]
    basis = np.linalg.qr(roots * np.polynomial.chebyshev.chebvander(middles, count - 1)).Q
    nodes, vectors = np.linalg.eigh(basis.T @ (middles[:, None] * basis))
    return radius(nodes), 2 * np.pi * radius(nodes) * mass.sum() * vectors[0] ** 2
