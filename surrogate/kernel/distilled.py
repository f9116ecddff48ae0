"""One probe's reflectance as a polynomial, which is far quicker than summing the kernel."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from mcgpu.dual import Dual, chain
from surrogate.kernel.domain import DARKEST, RATIOS, Domain, most_absorption
from surrogate.kernel.formula import attenuation
from surrogate.kernel.network import Kernel
from surrogate.kernel.polynomial import Polynomial
from surrogate.kernel.quadrature import quadrature

TOLERANCE = 3e-4
"""In log R: a tenth of the kernel's own error."""
_TERMS = (32, 256, 640, 800, 900, 1100, 1400, 1600)
"""The most terms for 1, 2, … inputs, which sets the time to make the polynomial and to use it."""
_POINTS_A_TERM, _TESTED = 7, 1000


@dataclass(frozen=True, eq=False)
class Distilled:
    """log R as a polynomial in logarithms of the inputs, on a box that hugs the domain."""

    domain: Domain
    polynomial: Polynomial
    misfit: float
    """The RMS difference from the kernel in log R, on other points of the domain."""

    def __call__(self, x: Mapping[str, Dual]) -> Dual:
        """log R ``(sdd, case)``."""
        xp = array_namespace(x[self.domain.inputs[0]].value)
        known, u = _constants(self.domain, next(iter(x.values())).value), []
        for name, offset, low, high in _axes(self.domain, known):
            known[name] = x[name].clip(*_finite_range(name, self.domain))
            span = ((offset + high) / (offset + low)).log()
            u.append(((offset + known[name]) / (offset + low)).log() / span * 2 - 1)
        values, slopes = self.polynomial(xp.stack([each.value for each in u]))
        return chain(values, *zip(xp.unstack(slopes), u, strict=True))


@lru_cache(maxsize=32)
def distil(kernel: Kernel, domain: Domain) -> Distilled:
    """Fit the polynomial. It is the same on every call."""
    random, count = np.random.default_rng(0), len(domain.inputs)
    most = _TERMS[min(count, len(_TERMS)) - 1]
    even = 2 * random.random((count, _POINTS_A_TERM * most), np.float32) - 1
    u = (even + np.sin(np.pi / 2 * even)) / 2  # denser near the ends, where polynomials stray
    x = _inputs_at(domain, u)
    log_r = kernel.log_reflectance(domain, x)
    polynomial = Polynomial.fit(u, log_r, most, TOLERANCE, _weights(domain, x))

    u = 2 * random.random((count, _TESTED), np.float32) - 1
    x = _inputs_at(domain, u)
    errors = (polynomial(u)[0] - kernel.log_reflectance(domain, x))[:, domain.contains(x)]
    misfit = math.sqrt((errors**2).mean()) if errors.size else 0.0
    return Distilled(domain, polynomial, misfit)


def _weights(domain: Domain, x: Mapping[str, np.ndarray]) -> np.ndarray:
    """Less where the tissue is dark or outside the domain, since log R bends most sharply there.

    Else those corners would spread their misfit over the tissues that people measure.
    """
    t = domain.complete(x)
    darkness = (
        attenuation(abs(t["mua"]), t["musp"]) * quadrature(domain.probe).inner.max() / 8
    ) ** 2
    if not domain.homogeneous:
        darkness = darkness + t["mua"] / t["musp"] + (t["mua_epidermis"] * t["thickness"]) ** 2 / 6
    return np.where(domain.contains(x), 1, 0.1) / (1 + darkness)


def _inputs_at(domain: Domain, u: np.ndarray) -> dict[str, np.ndarray]:
    known = _constants(domain, u[0])
    for row, (name, offset, low, high) in zip(u, _axes(domain, known), strict=True):
        span = ((offset + high) / (offset + low)).log()
        known[name] = (offset + low) * (span * ((row + 1) / 2)).exp() - offset
    return {name: known[name].value for name in domain.inputs}


def _constants(domain: Domain, like: Any) -> dict[str, Dual]:
    zero = array_namespace(like).zeros_like(like[:1])
    return {name: Dual(zero + value) for name, value in {"zero": 0, **domain.constants}.items()}


def _finite_range(name: str, domain: Domain) -> tuple[float, float]:
    """Far beyond the domain, where the logarithms still exist."""
    if name == "g":
        return -1.0, 1.0
    return (0.0 if name.startswith("mua") else 1e-3 * domain.ranges[name][0]), 1e6


def _axes(domain: Domain, known: Mapping[str, Dual]) -> Iterator[tuple[str, Dual, Any, Any]]:
    """Each input's name, and the offset and ends of its axis, log(offset + input).

    An axis may depend on earlier inputs, which the caller adds to ``known`` as it goes.
    """
    rule, zero = quadrature(domain.probe), known["zero"]
    for name in sorted(domain.inputs, key=lambda name: (name[:3] == "mua", name != "musp")):
        low, high = domain.ranges[name]
        if name in RATIOS:
            low, high = RATIOS[name]
            yield name, zero, known["musp"] * low, known["musp"] * high
        elif name == "mua_epidermis":
            per_depth = (zero + 1) / known["thickness"]
            yield name, per_depth * 0.08, 0.0, per_depth * DARKEST
        elif name.startswith("mua"):
            musp = known["musp_fat" if name == "mua_fat" else "musp"]
            # Below the offset even the longest paths lose little, and log R is linear in mua.
            reach = musp * float(rule.outer.max()) + 2
            offset = musp * (0.05 if domain.homogeneous else 0.5) / (reach * reach)
            # A smooth top, just above the lesser of the bound and the limit of dim light.
            ratio = (zero + high) / most_absorption(musp, float(rule.inner.max()))
            top = (zero + (high - low)) / ((ratio * ratio * ratio * ratio + 1) * 0.5).sqrt().sqrt()
            yield name, offset, low, top + low
        else:
            yield name, zero - 1.1 if name == "g" else zero, low, high
