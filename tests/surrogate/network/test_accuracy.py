import numpy as np
import pytest

from surrogate.network.accuracy import measure, model_error, nmae
from surrogate.network.examples import Examples


def test_nmae_scales_each_distance_to_the_unit_interval():
    reference = np.array([[1.0, 2, 3], [10, 30, 50]])
    predicted = reference + [[0.2, 0, 0], [0, 0, -8]]
    assert nmae(predicted, reference) == pytest.approx((0.1 + 0.2) / 3)


@pytest.mark.parametrize("error", [0, 0.005, 0.01])
def test_a_models_error_is_told_from_the_references_noise(error):
    random = np.random.default_rng(0)
    exact = random.uniform(1, 2, (11, 5000))
    noisy = exact * random.normal(1, 0.01, exact.shape)
    reference = Examples({}, noisy, 0.01 * exact, 0 * exact)
    figures = measure(exact * random.normal(1, error, exact.shape), reference)
    assert figures["rms_of_noise"] == pytest.approx(0.01, rel=0.01)
    assert figures["beyond_noise"] ** 2 == pytest.approx(
        error**2, abs=3 * figures["detectable"] ** 2
    )
    assert figures["nmae"] / figures["nmae_of_noise"] == pytest.approx(
        np.hypot(1, error / 0.01), 0.01
    )
    assert model_error({**figures, "independent": True}) == pytest.approx(error, abs=0.0015)
    assert model_error({**figures, "independent": False}) >= 0.0099
