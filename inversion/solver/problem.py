"""One batch of spectra, from calibrated data to the best parameters and their nearest rival."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from inversion.calibration.gain import Instrument
from inversion.forward.base import Forward
from inversion.kernels.lanes import Array
from inversion.media.base import Medium
from inversion.solver import noise
from inversion.solver.levenberg import Schedule, minimise
from inversion.solver.model import Model, tiles
from inversion.solver.objective import Objective
from inversion.solver.search import Candidates
from mcgpu.errors import InputError

_BANDS = 16
_ON_BANDS = Schedule(damping=1e-4, tolerance=0.02, iterations=20)
_IN_FULL = Schedule(damping=1e-6, tolerance=2e-3, iterations=100)
_DISTINCT = 0.1  # minima whose log musp differs by less are one minimum
_CONTENDER = 50  # a rival is refined if, on the bands, it costs less than this many points more


@dataclass(slots=True)
class Solution:
    objective: Objective
    theta: Array
    converged: Array
    rival: Array  # the parameters of the best other minimum,
    margin: Array  # and how much more it costs; infinite if there is none


class Problem:
    """Everything that spectra with the same distances and wavelengths share."""

    def __init__(
        self,
        forward: Forward,
        medium: Medium,
        sdd: np.ndarray,
        wavelength: np.ndarray,
        instrument: Instrument,
        paper: bool,
        xp: Any,
    ) -> None:
        self.instrument, self.paper, self.xp = instrument, paper, xp
        self.model = Model(forward, medium, sdd, wavelength, xp, instrument.correction)
        # Parameters with priors need no data.
        self.unknowns = sum(p.prior is None for p in self.model.free)
        if (points := len(sdd) * len(wavelength)) <= self.unknowns:
            raise InputError(
                "mua and musp at each wavelength need three or more distances"
                if medium.per_wavelength
                else f"{self.unknowns} parameters need more than {points} points"
            )
        self.modes = None if paper else instrument.modes
        self.bands = xp.asarray(noise.bands(len(wavelength), max(_BANDS, 3 * self.unknowns)))
        self._band_mean = self.bands / self.bands.sum(axis=1, keepdims=True)
        self._banded = self.model.banded(self._band_mean)
        self.candidates = Candidates(self._banded)
        self._noise = noise.Estimator(len(wavelength), xp)

    def solve(
        self, data: Array, weight: Array, noise_known: bool, columns: Array | None
    ) -> Solution:
        """Fit calibrated log spectra (sdd, wavelength, spectrum); a weight of 0 masks a point."""
        xp, count = self.xp, data.shape[2]
        everyone = xp.arange(count)
        theta, rival, contested = self._search(data, weight, columns)

        objective = Objective(
            self.model, _flat(data), _flat(weight), self.modes, columns, self.paper
        )
        if not self.paper and columns is None:
            if len(contested):  # the noise must be judged from the better of the two
                first, second = (objective.gram(x[:, contested], contested) for x in (theta, rival))
                swap = contested[second[-1, -1] < first[-1, -1]]
                theta[:, swap], rival[:, swap] = rival[:, swap], theta[:, swap]
            weight, uneven = self._weights(objective, theta, everyone, noise_known)
            objective = objective.reweighted(weight)
            if uneven.any():  # the first estimate came from a fit that the noisiest points had led
                redo = xp.flatnonzero(uneven)
                theta[:, redo] = minimise(objective, theta[:, redo], redo, _ON_BANDS).theta
                weight[:, redo] = self._weights(objective, theta[:, redo], redo, noise_known)[0]
                objective = objective.reweighted(weight)

        starts = xp.concatenate([theta, rival[:, contested]], axis=1)
        found = minimise(objective, starts, xp.concatenate([everyone, contested]), _IN_FULL)
        other = everyone.copy()
        other[contested] = count + xp.arange(len(contested))
        overtaken = found.cost[other] < found.cost[:count]
        best, other = xp.where(overtaken, other, everyone), xp.where(overtaken, everyone, other)
        theta, rival = found.theta[:, best], found.theta[:, other]
        distinct = _distinct(self._place(theta), self._place(rival))
        margin = xp.where(distinct, found.cost[other] - found.cost[best], np.inf)
        return Solution(objective, theta, found.converged[best], rival, margin)

    def _search(
        self, data: Array, weight: Array, columns: Array | None
    ) -> tuple[Array, Array, Array]:
        """On a few bands: the best minimum, the next best, and the spectra where they are close."""
        xp, count = self.xp, data.shape[2]
        square = weight * weight
        total = self.bands @ square
        mean = self.bands @ (square * data) / xp.maximum(total, 1e-30)
        data, weight = _flat(mean), _flat(xp.sqrt(total))
        modes = self.modes
        if modes is not None:
            modes = _flat(self._band_mean @ modes.reshape(*self.model.shape, -1))

        everyone, basins = xp.arange(count), self.candidates.basins
        starts = self.candidates.best(data, weight)
        objective = Objective(self._banded, data, weight, modes, columns)
        found = minimise(objective, starts, xp.tile(everyone, basins), _ON_BANDS)

        cost = xp.where(xp.isfinite(found.cost), found.cost, 1e300).reshape(basins, count)
        best = cost.argmin(axis=0)
        place = self._place(found.theta).reshape(-1, basins, count)
        others = xp.where(_distinct(place, place[:, best, everyone][:, None]), cost, np.inf)
        rival, least = others.argmin(axis=0), cost[best, everyone]
        per_point = xp.maximum(least / max(len(data) - self.unknowns, 1), 1)
        contested = xp.flatnonzero(others.min(axis=0) - least < _CONTENDER * per_point)
        return *(found.theta[:, basin * count + everyone] for basin in (best, rival)), contested

    def _weights(
        self, objective: Objective, theta: Array, spectrum: Array, noise_known: bool
    ) -> tuple[Array, Array]:
        """Weights (point, spectrum) from the residual at ``theta``, and whose noise is uneven."""
        xp, shape = self.xp, (*self.model.shape, -1)
        weights = xp.empty((len(objective.data), len(spectrum)), dtype=np.float32)
        uneven = xp.zeros(len(spectrum), dtype=bool)
        for tile in tiles(xp, len(spectrum), len(objective.data)):
            at = objective.linearise(theta[:, tile], spectrum[tile], jacobian=False)
            weight = at.weight.reshape(shape)
            residual = at.points[-1].reshape(shape) / xp.maximum(weight, 1e-30)
            if not noise_known:
                weight, uneven[tile] = self._noise.weights(residual, xp.sign(weight))
            weights[:, tile] = _flat(noise.discounted(self.bands, residual, weight))
        return weights, uneven

    def _place(self, theta: Array) -> Array:
        """What tells minima apart: log musp, and any parameter that has basins of its own."""
        musp = self._banded.optics(theta)["musp"].value.mean(axis=0)
        rippled = [2 * x for x, p in zip(theta, self.model.free, strict=True) if p.basins > 1]
        return self.xp.stack([self.xp.broadcast_to(self.xp.log(musp), theta.shape[1:]), *rippled])


def _distinct(place: Array, other: Array) -> Array:
    return (abs(place - other) > _DISTINCT).any(axis=0)


def _flat(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])
