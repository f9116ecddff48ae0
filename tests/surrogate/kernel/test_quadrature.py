import numpy as np
import pytest
from scipy.stats import qmc

import mcgpu
from mcgpu import Beam, InputError, Probe
from surrogate.kernel.quadrature import quadrature


def kernel(r):
    """Steep, and nearly singular at the source, as a real one is."""
    return np.exp(-40 * r) / (r + 0.002)


@pytest.mark.parametrize(
    "probe",
    [
        Probe.fibres([0, 0.02, 0.3], 0.02),
        Probe.fibres([0.08], 0.1, detector_diameter=0.005, layout="six-around-one"),
        Probe.rings([0, 0.1], 0.1),
        Probe.rings([0.03, 0.2], 0.01, source=Beam.gaussian(0.04)),
    ],
)
def test_the_rule_gives_the_mean_over_pairs_of_points_in_source_and_detector(probe):
    a, b, c, d = qmc.Sobol(4, rng=0).random(2**18).T
    spread = -np.log1p(-a) / 2 if probe.source.profile == "gaussian" else a
    source = probe.source.diameter / 2 * np.sqrt(spread) * np.exp(2j * np.pi * b)
    turn, expected = np.exp(2j * np.pi * d), []
    for sdd, inner, outer in zip(probe.sdd, *probe.annuli, strict=True):
        on_ring = np.sqrt(inner**2 + c * (outer**2 - inner**2)) * turn
        point = on_ring if probe.kind == "rings" else sdd + probe.width / 2 * np.sqrt(c) * turn
        expected.append(kernel(abs(point - source)).mean())
    rule = quadrature(probe)
    found = np.add.reduceat(rule.weights * kernel(rule.radii), rule.starts)
    np.testing.assert_allclose(found, expected, rtol=5e-4)


def test_a_profile_scores_the_same_photons_as_rings_do():
    profile = Probe.profile([0.02, 0.03, 0.08], n_above=1.2)
    assert Probe.from_config(profile.to_config()) == profile
    run = {"photons": 10**5, "method": "direct", "progress": False}
    found = mcgpu.reflectance(2, 100, 0.8, probe=profile, **run)
    for i, rings in enumerate([Probe.rings([0.025], 0.01, 1.2), Probe.rings([0.055], 0.05, 1.2)]):
        expected = mcgpu.reflectance(2, 100, 0.8, probe=rings, seed=1, **run)
        noise = np.hypot(found.reflectance_se[0, i], expected.reflectance_se.item())
        assert abs(found.reflectance[0, i] - expected.reflectance.item()) < 3.5 * noise
    with pytest.raises(InputError, match="ascending"):
        Probe.profile([0.2, 0.1])
