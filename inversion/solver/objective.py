"""The cost of a fit, and its linearisation."""

from dataclasses import dataclass

import numpy as np

from inversion.kernels import linalg
from inversion.kernels.lanes import Array
from inversion.solver.model import Model, Prediction, tiles


@dataclass(slots=True)
class Linearised:
    """Each parameter's column of the weighted Jacobian and then the residual, in three parts.

    The inner products of the parts add up to those of the whole problem.
    """

    prediction: Prediction
    weight: Array  # (point, spectrum)
    points: Array  # (parameter + 1, point, spectrum): what the instrument's modes leave
    modes: Array | None  # (parameter + 1, mode, spectrum): their amplitudes, in standard deviations
    priors: Array | None  # (parameter + 1, prior, spectrum)

    def gram(self) -> Array:
        gram = linalg.inner(self.points, self.points)
        for part in (self.modes, self.priors):
            if part is not None:
                gram += linalg.inner(part, part)
        return gram


class Objective:
    """Σ (weight × (log R - data))² over the points of each spectrum, plus the medium's priors.

    ``data`` and ``weight`` are (point, spectrum), where a point is a distance and a wavelength.
    ``modes`` (point, mode) are ways in which the instrument may have shifted since calibration,
    each scaled to one standard deviation. They are linear, so they are solved for at every
    evaluation and never become parameters. ``linear`` compares R itself instead of its logarithm.
    ``columns`` is each spectrum's wavelength, by position, where each is a fit of its own.
    """

    def __init__(
        self,
        model: Model,
        data: Array,
        weight: Array,
        modes: Array | None,
        columns: Array | None,
        linear: bool = False,
    ) -> None:
        self.model, self.data, self.weight = model, data, weight
        self.modes, self.columns, self.linear = modes, columns, linear
        self._priors = [(i, *p.prior) for i, p in enumerate(model.free) if p.prior]
        if modes is not None:
            rows, square = modes.T.astype(float), (weight * weight).astype(float)
            precision = model.xp.stack([(rows * row) @ square for row in rows])
            self._mode_covariance = linalg.inverse(precision + model.xp.eye(len(rows))[..., None])

    def reweighted(self, weight: Array) -> "Objective":
        return Objective(self.model, self.data, weight, self.modes, self.columns, self.linear)

    def gram(self, theta: Array, spectrum: Array) -> Array:
        """Inner products of the Jacobian's columns and the residual; the last is the cost."""
        xp = self.model.xp
        parts = [
            self.linearise(theta[:, tile], spectrum[tile]).gram()
            for tile in tiles(xp, len(spectrum), len(self.data))
        ]
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=2)

    def linearise(self, theta: Array, spectrum: Array, jacobian: bool = True) -> Linearised:
        xp, size = self.model.xp, len(theta) * jacobian
        columns = None if self.columns is None else self.columns[spectrum]
        prediction = self.model.predict(theta, jacobian, columns)
        shape = (*self.model.shape, len(spectrum))
        weight = self.weight.take(spectrum, axis=1)
        slope_weight = weight.reshape(shape)

        points = xp.empty((size + 1, *shape), dtype=np.float32)
        residual = points[size]
        xp.subtract(
            prediction.log_r.value, self.data.take(spectrum, axis=1).reshape(shape), residual
        )
        if self.linear:
            xp.expm1(xp.minimum(residual, 20), residual)
            slope_weight = slope_weight * (1 + residual)
        residual *= weight.reshape(shape)
        for i in range(size):
            xp.multiply(prediction.log_r.slopes[i], slope_weight, points[i])
        points = points.reshape(size + 1, *weight.shape)

        amplitudes = None
        if self.modes is not None:
            overlap = self.modes.T @ (points * weight)
            covariance = self._mode_covariance.take(spectrum, axis=2)
            amplitudes = linalg.inner(overlap, covariance).astype(np.float32)
            explained = (
                self.modes @ amplitudes if amplitudes.shape[1] > 1 else self.modes * amplitudes
            )
            explained *= weight
            points -= explained
        return Linearised(prediction, weight, points, amplitudes, self._prior_rows(theta))

    def _prior_rows(self, theta: Array) -> Array | None:
        if not self._priors:
            return None
        rows = self.model.xp.zeros((len(theta) + 1, len(self._priors), theta.shape[1]))
        for row, (i, mean, sd) in enumerate(self._priors):
            rows[i, row] = 1 / sd
            rows[-1, row] = (theta[i] - mean) / sd
        return rows
