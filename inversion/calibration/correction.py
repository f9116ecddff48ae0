"""A smooth correction for what a forward model gets wrong about a real probe."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from inversion.kernels.lanes import Array
from mcgpu.dual import ONE, Dual, chain

TERMS = ("x", "y", "x²", "xy", "y²")
_REACH = 1.25  # the polynomial is followed this far, in half-widths of the phantoms' range
_KNOT_SPACING = 12.0  # nm: fine enough for the ripples in a bead's phase function


def features(mua: Dual, musp: Dual, sdd: float) -> tuple[Dual, Dual]:
    """x and y before scaling. Absorption counts once it dims paths ten times ``sdd`` long."""
    return (mua + 0.1 / sdd).log(), musp.log()


def terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([x, y, x * x, x * y, y * y], axis=-1)


@dataclass(frozen=True)
class Form:
    """Which corrections are allowed: how many ``TERMS``, and whether slopes follow wavelength."""

    name: str
    terms: int
    coloured: bool = False

    def basis(self, wavelength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients as (wavelength, term, unknown), and a ridge penalty on each unknown."""
        count, unit = len(wavelength), np.eye(len(TERMS))
        parts = [np.broadcast_to(unit[:, : self.terms], (count, len(TERMS), self.terms))]
        penalty = [1e-3 * count] * self.terms
        if self.coloured:
            knots = int(np.clip(np.ptp(wavelength) / _KNOT_SPACING, 2, np.clip(count // 4, 2, 48)))
            position = (wavelength - wavelength.min()) / (np.ptp(wavelength) or 1) * (knots - 1)
            hats = np.maximum(1 - np.abs(position[:, None] - np.arange(knots)), 0)
            parts += [unit[term][:, None] * hats[:, None] for term in range(2)]
            penalty += [0.05 * count / knots] * (2 * knots)
        return np.concatenate(parts, axis=2), np.array(penalty)


FORMS = (  # from the simplest
    Form("none", 0),
    Form("linear", 2),
    Form("quadratic", 5),
    Form("linear, varying with wavelength", 2, coloured=True),
    Form("quadratic, varying with wavelength", 5, coloured=True),
)


@dataclass(frozen=True)
class Correction:
    """A quadratic in the two ``features``, each scaled to ±1 over the phantoms, added to log R."""

    coefficients: Array  # (term, sdd, wavelength, 1)
    centre: list[float]
    half_width: list[float]
    sdd: float

    def banded(self, mean: Array) -> Correction:
        same = mean.shape[0] == mean.shape[1]
        return self if same else replace(self, coefficients=mean @ self.coefficients)

    def apply(self, log_r: Dual, mua: Dual, musp: Dual, columns: Array | None) -> Dual:
        own = features(Dual(mua.value, {0: ONE}), Dual(musp.value, {0: ONE}), self.sdd)
        x, y = (
            ((feature - centre) * (1 / half)).clip(-_REACH, _REACH)
            for feature, centre, half in zip(own, self.centre, self.half_width, strict=True)
        )
        cx, cy, cxx, cxy, cyy = at_columns(self.coefficients, columns)
        along_x, along_y = cx + cxx * x.value + cxy * y.value, cy + cyy * y.value
        value = log_r.value + along_x * x.value + along_y * y.value
        if not (mua.slopes or musp.slopes):
            return Dual(value, log_r.slopes)
        along_x = (along_x + cxx * x.value) * x.slopes[0]
        along_y = (along_y + cyy * y.value + cxy * x.value) * y.slopes[0]
        return chain(value, (ONE, log_r), (along_x, mua), (along_y, musp))


def at_columns(array: Array, columns: Array | None) -> Array:
    """Where each wavelength is a fit of its own, give each fit its row of (..., wavelength, 1)."""
    return array if columns is None else array.take(columns, axis=-2).swapaxes(-1, -2)
