"""The global search: every spectrum against a table of candidates, as a matrix product."""

import numpy as np

from inversion.kernels.lanes import Array, to_host
from inversion.solver.model import Model, tiles

# R rises and then falls with musp, so a spectrum can fit on either side of the peak. Candidates are
# split by musp into this many basins, and the best of each is refined.
BASINS = 3


class Candidates:
    """Spectra spread evenly over the part of the parameters' box that the forward model covers."""

    def __init__(self, model: Model) -> None:
        xp = self.xp = model.xp
        size = min(64 << len(model.free), 4096)
        theta = xp.asarray(_spread(model, 2 * size))
        optics = model.optics(theta)
        covered = to_host(model.contains(optics).mean(axis=0))
        musp = to_host(xp.broadcast_to(optics["musp"].value.mean(axis=0), covered.shape).copy())
        kept = np.argsort(covered < 0.75, kind="stable")[: size - size % BASINS]
        self.theta = theta[:, xp.asarray(kept[np.argsort(musp[kept], kind="stable")])]

        log_r = model.predict(self.theta, jacobian=False).log_r.value.reshape(-1, len(kept))
        self._centre = log_r.mean(axis=1, keepdims=True)  # keeps single precision accurate
        log_r = log_r - self._centre
        self._terms = xp.concatenate([log_r * log_r, -2 * log_r])

    def best(self, data: Array, weight: Array) -> Array:
        """The best candidate in each basin, as (parameter, basin × spectrum)."""
        xp, count = self.xp, data.shape[1]
        square = weight * weight
        # Σ w² (f - y)² is w²·f² - 2 w²y·f, and a term that every candidate shares.
        terms = xp.concatenate([square, square * (data - self._centre)]).T
        best = xp.empty((count, BASINS), dtype=np.int64)
        for tile in tiles(xp, count, self._terms.shape[1] // 8):
            costs = terms[tile] @ self._terms
            best[tile] = costs.reshape(len(costs), BASINS, -1).argmin(axis=2)
        best += xp.arange(BASINS) * (self.theta.shape[1] // BASINS)
        return self.theta.take(best.T.ravel(), axis=1)


def _spread(model: Model, count: int) -> np.ndarray:
    """Points of a Kronecker sequence, which covers a box evenly in any number of dimensions."""
    size = len(model.free)
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (size + 1))
    unit = (0.5 + ratio ** -np.arange(1.0, size + 1)[:, None] * np.arange(count)) % 1
    for row, parameter in zip(unit, model.free, strict=True):
        if parameter.decades:
            row[:] = 10 ** (parameter.decades * (row - 1))
    low, high = to_host(model.low), to_host(model.high)
    return low + unit * (high - low)
