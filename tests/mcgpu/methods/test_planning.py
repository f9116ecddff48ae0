import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcgpu
from mcgpu import Cases, Face, Probe
from mcgpu.methods import binning, plan
from mcgpu.methods.nodes import choose_nodes
from mcgpu.transport.scoring import L_BINS, R_BINS

RINGS = Probe.rings([0.05, 0.1], 0.02, 1.452)


def z_scores(a, b):
    return ((a.reflectance - b.reflectance) / np.hypot(a.reflectance_se, b.reflectance_se)).values


@pytest.mark.parametrize(
    "probe",
    [
        RINGS,
        Probe.fibres([0, 0.03], 0.03, 0.8),
        Probe.rings([0.0, 0.06], 0.04, source=mcgpu.Beam.gaussian(0.03)),
    ],
    ids=["rings", "fibres", "gaussian"],
)
def test_scaled_agrees_with_direct_and_both_are_as_precise_as_plain_photons(probe, device):
    cases = [0, 4, 30, 8, 1], [40, 90, 60, 300, 100], [0.5, 0.62, 0.7, 0.85, 0.77]
    direct, scaled = (
        mcgpu.reflectance(*cases, probe=probe, photons=1e6, method=method, device=device)
        for method in ("direct", "scaled")
    )
    z = z_scores(scaled, direct)
    weight = (direct.reflectance / direct.reflectance_se) ** 2
    assert abs(z).max() < 3.8
    assert abs(np.average(scaled.reflectance / direct.reflectance - 1, weights=weight)) < 0.004
    tissues = [
        mcgpu.Tissue([mcgpu.Layer(1.33, *case, thickness=2)]) for case in zip(*cases, strict=True)
    ]
    plain = np.array([mcgpu.simulate(x, probe, photons=1e5).reflectance_se for x in tissues])
    assert (direct.reflectance_se < 1.03 * plain / 10**0.5).all()
    assert (scaled.reflectance_se < 1.25 * plain / 10**0.5).all()  # from 32 batches, ±13%
    assert (scaled.reflectance_bias > 0).all() and (
        scaled.reflectance_bias < 0.02 * scaled.reflectance
    ).all()


def test_scaled_reaches_g_of_one_and_vanishing_scattering(device):
    mus, g = [100, 100, 300, 100, 100, 1e-5, 0], [0.8, 0.9, 0.99, 0.997, 1, 0.85, 0.9]
    direct, scaled = (
        mcgpu.reflectance(2, mus, g, probe=RINGS, photons=3e5, method=method, device=device)
        for method in ("direct", "scaled")
    )
    assert abs(z_scores(scaled.isel(case=slice(4)), direct.isel(case=slice(4)))).max() < 3.5
    assert (scaled.reflectance[[4, 6]] == 0).all() and (direct.reflectance[[4, 6]] == 0).all()
    assert (scaled.reflectance[5] < 1e-5).all()


def test_the_scaled_standard_error_is_the_spread_over_seeds(device):
    cases = Cases.half_spaces([1, 5, 9, 20, 3], 60, [0.5, 0.55, 0.6, 0.65, 0.7], 1.4)
    plans = [plan(cases, RINGS, 2000, seed=seed, method="scaled") for seed in range(100)]
    value, se, _ = np.array([p.estimate(p.results(device, None)) for p in plans]).swapaxes(0, 1)
    assert (value.var(axis=0) / (se**2).mean(axis=0)).mean() == pytest.approx(1, abs=0.2)


@given(st.floats(-1, 0.97), st.floats(0.02, 2))
def test_nodes_reproduce_a_cubic_and_their_check_bounds_the_error_on_a_smooth_curve(low, span):
    g = np.linspace(low, min(low + span, 1), 57)
    nodes = choose_nodes(g)
    cubic = np.polynomial.Polynomial([1, -2, 3, 5])
    assert (nodes.weight * cubic(nodes.g)[nodes.used]).sum(axis=1) == pytest.approx(cubic(g))
    samples = np.exp(2 * nodes.g)[nodes.used]
    error = abs((nodes.weight * samples).sum(axis=1) - np.exp(2 * g))
    assert (error <= abs((nodes.check * samples).sum(axis=1)) + 1e-12).all()


@given(st.floats(1, 30), st.floats(0.5, 12))
def test_binning_integrates_steep_densities_within_its_bound(musp, steepness):
    edges = 2 ** (-6 + np.arange(10 * R_BINS + 1) / R_BINS)
    counts = -np.diff(np.exp(-steepness * edges / (0.1 * musp)))
    weights = binning.RadialWeights(RINGS)(np.array([musp]), -6, slice(0, len(counts)))[0]
    exact = -np.diff(np.exp(-steepness * np.array([[0.04, 0.06], [0.09, 0.11]]) / 0.1))[:, 0]
    assert weights @ counts == pytest.approx(exact, rel=binning.ERROR)

    # Paths whose density is the first-passage law, whose Laplace transform is exp(-√(4 a)).
    from scipy.special import erfc

    counts = np.diff(erfc(2 ** (-(-8 + np.arange(20 * L_BINS + 1) / L_BINS) / 2)))
    along = binning.attenuation(np.array([steepness**2 / 4]), -8, len(counts))[0]
    assert along @ counts == pytest.approx(np.exp(-steepness), rel=binning.ERROR)


def test_reweighting_by_each_layers_mua_agrees_with_direct(device):
    mua, mus = [[1, 9], [30, 2], [8, 4], [3, 3], [9, 9]], [[60, 40]] * 3 + [[30, 80]] * 2
    cases = Cases([1.5, 1.4], mua, mus, 0.5, [0.01, np.inf])
    shared, direct = plan(cases, RINGS, 2e6), plan(cases, RINGS, 2e6, seed=1, method="direct")
    assert shared.method == "reweighted" and len(shared.counts) == 2
    a, b = (p.combine(p.results(device, None)) for p in (shared, direct))
    assert (a.reflectance_se < 0.005 * a.reflectance).all()
    assert abs(z_scores(a, b)).max() < 3.3


def test_the_users_g_is_used(device):
    """Similarity holds at 0.5 cm, and only for equal reduced scattering."""
    result = mcgpu.reflectance(
        0.5,
        [100, 50, 100],
        [0.9, 0.8, 0.8],
        probe=Probe.rings([0.5], 0.1),
        photons=2e5,
        device=device,
    )
    first, similar, different = result.reflectance.values[:, 0]
    assert similar == pytest.approx(first, rel=0.03)
    assert different < 0.8 * first


@pytest.mark.parametrize("method", ["direct", "reweighted", "scaled"])
def test_a_result_does_not_depend_on_how_the_work_is_cut(method, device):
    cases = Cases.half_spaces([1, 2, 3, 4], [80, 80, 50, 20], [0.8, 0.8, 0.6, 0.6], 1.33)
    work = plan(cases, RINGS, 20_000, method=method)
    whole = work.combine(work.results(device, 1))
    copy = pickle.loads(pickle.dumps(work))
    pieces = [(task, copy.run(task, device, 3)) for task in copy.tasks(work.steps / 11)]
    assert len(pieces) > 10
    assert work.combine(reversed(pieces)).identical(whole)
    missing = np.isnan(work.combine(pieces[1:]).reflectance).any("sdd")
    assert list(np.flatnonzero(missing)) == list(work.needed(pieces[0][0]))
    assert not missing.all()


@pytest.mark.parametrize("method", ["direct", "scaled"])
def test_a_target_error_sets_the_photons(method, device):
    result = mcgpu.reflectance(
        [1, 20], 80, 0.8, probe=RINGS, rel_error=0.01, method=method, device=device
    )
    least = 0.008 if method == "direct" else 0.006  # The scaled pilot is rougher, and aims lower.
    assert least < (result.reflectance_se / result.reflectance).median() < 0.0105


def test_auto_takes_the_cheapest_method_that_applies():
    many = Cases.half_spaces(np.linspace(1, 9, 50), np.linspace(50, 200, 50), 0.9, 1.33)
    steel = Probe.fibres([0.05], 0.02, face=Face(0.3))
    assert plan(many, RINGS).method == "scaled"
    assert plan(many[:1], RINGS).method == "direct"
    assert plan(many, steel).method == "direct"
    assert plan(many.replace(mus=100), steel).method == "reweighted"
    with pytest.raises(mcgpu.InputError, match="face of finite size"):
        plan(many, steel, method="scaled")
