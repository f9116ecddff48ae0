"""Smooth additions to log R, as functions of the bulk's mua and musp."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from inversion.forward.base import MARGIN, Forward, absorption_limit, lengths, musp_range
from inversion.kernels import spline
from inversion.kernels.lanes import Array, namespace

_NODES = 32, 24  # in mua and in musp


@dataclass(frozen=True)
class Grid:
    """Nodes evenly spaced in log(mua + offset) and in log musp."""

    offset: float
    darkest: float
    musp: tuple[float, float]

    @classmethod
    def over(cls, forward: Forward) -> "Grid":
        """Wherever a fit with this model may go."""
        offset = 0.01 / float(lengths(forward.probe, np.asarray(forward.sdd)).max())
        return cls(offset, MARGIN * absorption_limit(forward), musp_range(forward))

    @cached_property
    def axes(self) -> tuple[spline.Axis, spline.Axis]:
        down, across = (
            (len(x), np.float32(x[0]), np.float32(1 / (x[1] - x[0]))) for x in self._logs
        )
        return down, across

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """mua and musp."""
        mua, musp = np.meshgrid(*map(np.exp, self._logs), indexing="ij")
        return np.maximum(mua - self.offset, 0), musp

    @property
    def _logs(self) -> list[np.ndarray]:
        ranges = (self.offset, self.offset + self.darkest), self.musp
        return [np.log(np.geomspace(*x, count)) for x, count in zip(ranges, _NODES, strict=True)]


def pieces_through(values: np.ndarray) -> np.ndarray:
    """From ``values`` (..., mua, musp) at a grid's nodes, the splines' pieces (..., any)."""
    flat = values.reshape(-1, *values.shape[-2:])
    return spline.polynomials(spline.through(flat)).reshape(*values.shape[:-2], -1)


class Surfaces:
    """The splines on ``grid`` that have these ``pieces`` (..., any)."""

    def __init__(self, grid: Grid, pieces: np.ndarray) -> None:
        self._grid, self._shape = grid, pieces.shape[:-1]
        self._on = cache(lambda xp: xp.asarray(pieces.reshape(-1, pieces.shape[-1])))

    def __call__(self, mua: Array, musp: Array) -> tuple[Array, Array]:
        """Values (..., point...), and slopes along mua and musp (2, ..., point...)."""
        xp, grid = namespace(mua), self._grid
        if mua.shape != musp.shape:
            mua, musp = xp.broadcast_arrays(mua, musp)
        values, slopes = spline.evaluate(self._on(xp), grid.axes, mua + grid.offset, musp)
        shape = *self._shape, *mua.shape
        return values.reshape(shape), slopes.reshape(2, *shape)
