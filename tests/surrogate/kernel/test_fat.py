import numpy as np
import pytest
from scipy.special import j0

from surrogate.kernel.fat import log_ratio


@pytest.mark.parametrize("below", [(0.0, 8.0), (3.0, 30.0), (0.5, 20.0)])
def test_the_turned_contour_gives_the_hankel_transform(below):
    """Against Kienle's form on the real axis, damped by a narrow Gaussian source."""
    above, depth, r = (0.5, 20.0), 0.1, np.array([0.1, 0.3, 0.5])
    s = np.arange(0.005, 5000, 0.01)

    def kernel(lower):
        d1, d2 = (1 / (3 * musp + mua) for mua, musp in (above, lower))
        a1, a2 = np.sqrt(s**2 + above[0] / d1), np.sqrt(s**2 + lower[0] / d2)
        t = np.tanh(a1 * depth)
        slope = a1 * (d1 * a1 * t + d2 * a2) / (d1 * a1 + d2 * a2 * t)
        fluence = 1 / (1 + (2 * d1 + 0.5 / sum(above)) * slope)
        return j0(np.outer(r, s)) @ (s * fluence * np.exp(-((s / 1000) ** 2)))

    layers = np.array([above, below])[..., None, None]
    found = log_ratio(*layers, np.array([[depth]]), np.ones((1, 1)), r)[0]
    np.testing.assert_allclose(found, np.log(kernel(below) / kernel(above)), atol=0.003)
