"""A medium and a forward model together: from parameters to a log spectrum.

Throughout the solver, spectra lie along the last axis, so that array operations run along the
batch on a CPU and neighbouring threads read neighbouring memory on a GPU.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from inversion.calibration.correction import Correction
from inversion.forward.base import Forward, match
from inversion.kernels.lanes import Array
from inversion.media.base import Medium
from mcgpu.dual import ONE, Dual, chain


@dataclass(slots=True)
class Prediction:
    """A model's state for a batch of parameters."""

    values: dict[str, Dual]  # each parameter, (1, spectrum)
    optics: dict[str, Dual]  # (wavelength, spectrum)
    log_r: Dual  # (sdd, wavelength, spectrum)
    slopes: Array  # of the uncorrected log R, (input, sdd, wavelength, spectrum)
    columns: Array | None  # each spectrum's wavelength, by position, if it has only one


class Model:
    """``theta`` is (free parameter, spectrum), and holds logarithms for ``log`` parameters."""

    def __init__(
        self,
        forward: Forward,
        medium: Medium,
        sdd: np.ndarray,
        wavelength: np.ndarray,
        xp: Any,
        correction: Correction | None = None,
    ) -> None:
        self.forward, self._rows = at_distances(forward, sdd)
        self.medium, self.xp, self.correction = medium, xp, correction
        self.sdd, self.shape = sdd, (len(sdd), len(wavelength))
        basis = medium.basis(wavelength)
        self.basis = {name: xp.asarray(x, dtype=np.float32) for name, x in basis.items()}

        self.parameters = medium.parameters(basis, forward)
        self.free = [p for p in self.parameters if p.low < p.high]
        self._fixed = {
            p.name: Dual(xp.full((1, 1), p.low, dtype=np.float32))
            for p in self.parameters
            if p.low == p.high
        }
        limits = [np.log([p.low, p.high]) if p.log else [p.low, p.high] for p in self.free]
        self.low, self.high = xp.asarray(np.array(limits, dtype=float).T[..., None])

    def banded(self, mean: Array) -> Model:
        """The same model on fewer wavelengths, each a row of the averaging matrix ``mean``."""
        model = copy.copy(self)
        model.basis = {name: mean @ x for name, x in self.basis.items()}
        model.shape = self.shape[0], len(mean)
        model.correction = self.correction and self.correction.banded(mean)
        return model

    def values(self, theta: Array, jacobian: bool = True) -> dict[str, Dual]:
        theta = theta.astype(np.float32)
        values = dict(self._fixed)
        for i, p in enumerate(self.free):
            value = Dual(theta[i : i + 1], {i: ONE} if jacobian else {})
            values[p.name] = value.exp() if p.log else value
        return values

    def optics(self, theta: Array) -> dict[str, Dual]:
        """The optical properties alone, without derivatives."""
        return self.medium.optics(self.values(theta, jacobian=False), self.basis, self.forward)

    def predict(
        self, theta: Array, jacobian: bool = True, columns: Array | None = None
    ) -> Prediction:
        values = self.values(theta, jacobian)
        optics = self.medium.optics(values, self.basis, self.forward)
        inputs = [optics[name] for name in self.forward.inputs]
        value, slopes = self.forward.log_reflectance(*(x.value for x in inputs))
        if self._rows is not None:
            value, slopes = value[self._rows], slopes[:, self._rows]
        log_r = chain(value, *zip(slopes, inputs, strict=True))
        named = dict(zip(self.forward.inputs, slopes, strict=True))
        log_r = self.medium.adjust(log_r, values, optics, named)
        if self.correction is not None and (columns is not None or not self.medium.per_wavelength):
            log_r = self.correction.apply(log_r, optics["mua"], optics["musp"], columns)
        return Prediction(values, optics, log_r, slopes, columns)

    def contains(self, optics: dict[str, Dual]) -> Array:
        """Whether the forward model holds, as (wavelength, spectrum)."""
        return self.forward.contains(*(optics[name].value for name in self.forward.inputs))


def at_distances(forward: Forward, sdd: np.ndarray) -> tuple[Forward, list[int] | None]:
    """The model for these distances, and the rows to take from its output if not all."""
    index = match("distance", sdd, np.asarray(forward.sdd), "the forward model")
    if index.tolist() == list(range(len(forward.sdd))):
        return forward, None
    select = getattr(forward, "select", None)
    return (select(index), None) if select else (forward, index.tolist())


def tiles(xp: Any, count: int, points: int) -> list[slice]:
    """Cut ``count`` spectra of ``points`` each into pieces that fit the cache, or fill a GPU."""
    size = max((1 << 16 if xp is np else 1 << 24) // points, 16)
    return [slice(start, start + size) for start in range(0, count, size)]
