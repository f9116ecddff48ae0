"""Weights for spectra whose noise is given, and for those whose noise must be estimated."""

from typing import Any

import numpy as np

from inversion.kernels.lanes import Array, namespace

NOMINAL = 0.01  # the relative noise assumed until it has been estimated
_LEAST = 1e-4  # single precision cannot resolve much less


def bands(wavelengths: int, count: int) -> np.ndarray:
    """A (band, wavelength) matrix of ones and zeros that sums neighbouring wavelengths."""
    count = max(min(count, wavelengths), 1)
    band = np.arange(wavelengths) * count // wavelengths
    return (band == np.arange(count)[:, None]).astype(np.float32)


def from_signal(signal: Array, sd: Array) -> Array:
    """Signal over noise, for arrays (sdd, wavelength, spectrum).

    It is smoothed, or points that noise has raised would weigh more and bias the fit upward.
    """
    xp = namespace(signal)
    ratio = signal / sd
    ratio = xp.where(xp.isfinite(ratio) & (ratio > 0), xp.minimum(ratio, 1 / _LEAST), 0)
    smooth = ratio.copy()
    smooth[:, 2:-2] += ratio[:, 1:-3] + ratio[:, 3:-1] + (ratio[:, :-4] + ratio[:, 4:]) / 2
    smooth[:, 2:-2] /= 4
    # Three standard deviations is as far as noise moves the ratio; the rest is real.
    return xp.where(ratio > 0, xp.maximum(xp.clip(smooth, ratio - 3, ratio + 3), 0), 0)


def from_roughness(data: Array, used: Array) -> Array:
    """One weight for each distance, from the third differences of the spectrum itself."""
    xp = namespace(data)
    rough = xp.abs(xp.diff(data, 3, axis=1))
    counted = used[:, 3:] & used[:, 2:-1] & used[:, 1:-2] & used[:, :-3]
    mean = (rough * counted).sum(axis=1, keepdims=True) / xp.maximum(counted.sum(1)[:, None], 1)
    sd = xp.where(counted.sum(1)[:, None] >= 8, mean * np.sqrt(np.pi / 2 / 20), NOMINAL)
    return (used / xp.maximum(sd, 10 * _LEAST)).astype(np.float32)


class Estimator:
    """Noise from a fit's residual: one level, unless it clearly varies with distance or colour."""

    def __init__(self, wavelengths: int, xp: Any) -> None:
        segments = bands(wavelengths, min(wavelengths // 8, 8))
        centres = segments @ np.arange(wavelengths) / segments.sum(axis=1)
        spread = [np.interp(np.arange(wavelengths), centres, row) for row in np.eye(len(centres))]
        self._segments = xp.asarray(segments)
        self._spread = xp.asarray(np.transpose(spread), dtype=np.float32)

    def weights(self, residual: Array, used: Array) -> tuple[Array, Array]:
        """New weights (sdd, wavelength, spectrum), and which spectra's are uneven."""
        xp = namespace(residual)
        total, count = self._segments @ (residual * residual), self._segments @ used
        pooled = total.sum(axis=(0, 1)) / count.sum(axis=(0, 1)) + _LEAST**2
        # A segment that is nearly all masked says little, and leans on the pooled level.
        lean = xp.maximum(6 - count, 0)
        local = (total + lean * pooled) / (count + lean) + _LEAST**2

        # Bartlett's statistic is χ² if the noise is even; ask for five standard deviations more.
        log_ratio = xp.log(local / pooled)
        groups = count.shape[0] * count.shape[1]
        uneven = -(count * log_ratio).sum(axis=(0, 1)) > groups + 5 * (2 * groups) ** 0.5
        weight = used / xp.sqrt(pooled)
        if uneven.any():
            weight *= xp.exp(self._spread @ (log_ratio * uneven * np.float32(-0.5)))
        return weight, uneven


def discounted(bands: Array, residual: Array, weight: Array) -> Array:
    """Lower the weights as far as neighbouring wavelengths share their errors.

    Such errors do not average away, and a fit that thought so would bend the instrument's modes
    and the medium's priors to follow them.
    """
    xp = namespace(residual)
    shared = band_variance(bands, residual * weight, weight, 0)
    return weight / xp.sqrt(xp.maximum(shared / 1.5, 1))  # noise alone seldom passes 1.5


def band_variance(bands: Array, residual: Array, weight: Array, unknowns: int) -> Array:
    """The variance of a weighted point that would explain the residual's means over bands."""
    xp = namespace(residual)
    precision = bands @ (weight * weight)
    square = (bands @ (residual * weight)) ** 2 / xp.maximum(precision, 1e-30)
    freedom = xp.maximum((precision > 0).sum(axis=(0, 1)) - unknowns, 1)
    return square.sum(axis=(0, 1)) / freedom.astype(np.float32)
