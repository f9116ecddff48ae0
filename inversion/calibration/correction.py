"""A smooth correction for what a forward model gets wrong about a real probe."""

from dataclasses import dataclass

import numpy as np

from inversion.kernels.lanes import Array
from inversion.media.dual import ONE, Dual, chain

TERMS = ("x", "y", "x²", "xy", "y²")
_REACH = 1.25  # the polynomial is followed this far, in half-widths of the phantoms' range


def features(mua: Dual, musp: Dual, sdd: float) -> tuple[Dual, Dual]:
    """Logarithms of the properties; absorption counts once it dims paths a few ``sdd`` long."""
    return (mua + 0.1 / sdd).log(), musp.log()


def terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = np.clip(x, -_REACH, _REACH), np.clip(y, -_REACH, _REACH)
    return np.stack([x, y, x * x, x * y, y * y], axis=-1)


@dataclass(frozen=True)
class Correction:
    """A quadratic in the two ``features``, each scaled to ±1 over the phantoms, added to log R."""

    coefficients: Array  # (term, sdd, 1, 1)
    centre: tuple[float, float]
    half_width: tuple[float, float]
    sdd: float

    def apply(self, log_r: Dual, mua: Dual, musp: Dual) -> Dual:
        x, y = (
            ((feature - centre) * (1 / half)).clip(-_REACH, _REACH)
            for feature, centre, half in zip(
                features(Dual(mua.value, {0: ONE}), Dual(musp.value, {0: ONE}), self.sdd),
                self.centre,
                self.half_width,
                strict=True,
            )
        )
        cx, cy, cxx, cxy, cyy = self.coefficients
        along_x, along_y = cx + cxx * x.value + cxy * y.value, cy + cyy * y.value
        value = log_r.value + along_x * x.value + along_y * y.value
        along_x = (along_x + cxx * x.value) * x.partials[0]
        along_y = (along_y + cyy * y.value + cxy * x.value) * y.partials[0]
        return chain(value, (ONE, log_r), (along_x, mua), (along_y, musp))
