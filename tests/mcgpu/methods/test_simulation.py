import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import mcgpu
from mcgpu import Grid, Layer, Phase, Probe, Tissue, methods

SKIN = Tissue([Layer(1.4, 12, 60, 0.5, 0.01), Layer(1.4, 3, 40, 0.5)])
RINGS = Probe.rings([0.03, 0.08], 0.04)

coefficient = st.just(0.0) | st.floats(0.01, 100)
layers = st.builds(
    Layer, st.floats(1, 2), coefficient, coefficient, st.floats(-1, 1), st.floats(0, 0.2)
)


@given(stack=st.lists(layers, min_size=1, max_size=4), above=st.floats(1, 2), below=st.floats(1, 2))
def test_weight_is_conserved_in_any_stack_and_every_profile_sums_to_its_total(
    device, stack, above, below
):
    grid, probe = Grid(0.03, 0.05, 7, 5, 3), Probe.rings(n_above=above)
    x = mcgpu.simulate(Tissue(stack, below), probe, grid, 20_000, device=device)
    assert x.Rsp + x.Rd + x.A + x.Tt + x.cut_off == pytest.approx(1, abs=2e-5)
    area = 2 * np.pi * x.r * grid.dr
    assert (x.A_rz * area * grid.dz).sum() == pytest.approx(x.A.item(), abs=2e-5)
    assert (x.Rd_r * area).sum() == pytest.approx(x.Rd.item())
    assert (x.Tt_a * 2 * np.pi * np.sin(x.angle) * grid.da).sum() == pytest.approx(x.Tt.item())


def test_a_lone_glass_plate_reflects_as_fresnel_says(device):
    x = mcgpu.simulate(Tissue([Layer(1.5, 0, 0, thickness=1)]), photons=4e6, device=device)
    assert x.Rsp + x.Rd == pytest.approx(2 * 0.04 / 1.04, rel=5e-3)


def test_fluence_in_a_pure_absorber_is_beers_law(device):
    tissue = Tissue([Layer(1, 5, 0, thickness=0.1), Layer(1, 2, 0)])
    fluence = mcgpu.simulate(tissue, None, Grid(0.05, 1, 5, 2), 4e6, device=device).fluence_z.values
    optical = np.array([0, 0.25, 0.5, 0.6, 0.7])
    assert fluence[:4] == pytest.approx(np.diff(np.exp(-optical)) / -np.diff(optical), rel=5e-3)
    assert np.isnan(fluence[4])


def test_very_weak_absorption_is_still_measured(device):
    """To first order a slab absorbs in proportion to mua, here far below float32's step."""
    weak, weaker = (
        mcgpu.simulate(
            Tissue([Layer(1.4, mua, 100, 0.9, 0.1)]), None, Grid(1, 1, 1, 1), 1e5, device=device
        )
        for mua in (1e-3, 1e-6)
    )
    assert pytest.approx(weak.A.item(), rel=2e-3) == weaker.A * 1000
    assert weaker.A_z.item() * 1000 == pytest.approx(weak.A.item(), rel=2e-3)


def test_a_half_space_without_absorption_ends_and_reports_what_it_cut_off(device):
    x = mcgpu.simulate(Tissue([Layer(1.4, 0, 100, 0.9)]), photons=1500, device=device)
    assert 0 < x.cut_off < 0.01
    assert x.Rsp + x.Rd + x.cut_off == pytest.approx(1, abs=1e-6)


def test_light_that_scatters_straight_ahead_and_is_never_absorbed_goes_through(device):
    x = mcgpu.simulate(Tissue([Layer(1.5, 0, 100, 1)]), photons=1000, device=device)
    assert (x.Tt, x.cut_off) == pytest.approx((0.96, 0), abs=1e-6)


def test_the_spread_over_seeds_is_the_standard_error_and_falls_as_root_n(device):
    grid, errors = Grid(0.02, 0.02, 3, 3, 2), []
    for photons in (500, 8000):
        runs = [
            mcgpu.simulate(SKIN, RINGS, grid, photons, seed, device, paths=True)
            for seed in range(150)
        ]
        for name in ("reflectance", "Rd", "A_rz", "Rd_r", "path_length", "reflectance_derivative"):
            values, se = (np.array([run[name + s] for run in runs]) for s in ("", "_se"))
            assert np.mean(values.var(axis=0) / (se**2).mean(axis=0)) == pytest.approx(1, abs=0.3)
        errors.append(np.mean([run.reflectance_se for run in runs]))
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.03)


def test_a_seed_repeats_on_any_number_of_threads(device):
    one, three, other = (
        mcgpu.simulate(SKIN, RINGS, Grid(0.02, 0.02, 3, 3), 50_000, seed, device, threads)
        for seed, threads in ((5, 1), (5, 3), (6, 3))
    )
    assert one.equals(three)
    assert not one.equals(other)
    assert all("units" in variable.attrs for variable in one.variables.values())


def test_the_derivative_by_each_layers_mua_is_the_finite_difference(device):
    x = mcgpu.simulate(SKIN, RINGS, photons=8e6, device=device, paths=True)
    assert x.path_length.values == pytest.approx(-(x.reflectance_derivative / x.reflectance).values)
    for layer, change in enumerate([(3, 0), (0, 0.7)]):
        mua = np.array([12, 3]) + np.outer([-1, 1], change)
        cases = mcgpu.Cases(1.4, mua, [60, 40], 0.5, [0.01, np.inf])
        plan = methods.plan(cases, RINGS, 1e7, method="direct")
        low, high = np.log(plan.combine(plan.results(device, None)).reflectance.values)
        expected = (low - high) / (2 * max(change))
        assert x.path_length.values[:, layer] == pytest.approx(expected, rel=0.015)


def test_the_mean_path_of_single_scattering_is_exact(device):
    """A photon scattered once at depth z leaves at r after z + √(z² + r²)."""
    mua, r = 10, 0.05

    def moment(power):
        def weight(z):
            return (
                (z + np.hypot(z, r)) ** power
                * np.exp(-mua * (z + np.hypot(z, r)))
                * z
                / np.hypot(z, r) ** 3
            )

        return quad(weight, 0, 3)[0]

    x = mcgpu.simulate(
        Tissue([Layer(1, mua, 0.02, 0)]),
        Probe.rings([r], 0.005),
        photons=2e7,
        device=device,
        paths=True,
    )
    assert x.reflectance.item() == pytest.approx(0.02 / (4 * np.pi) * moment(0), rel=0.01)
    assert x.path_length.item() == pytest.approx(moment(1) / moment(0), rel=0.006)


def test_a_target_error_is_met_without_much_to_spare(device):
    x = mcgpu.simulate(SKIN, RINGS, rel_error=0.005, device=device)
    assert 0.004 < (x.reflectance_se / x.reflectance).max() <= 0.005
    with pytest.warns(UserWarning, match="relative error"):
        assert mcgpu.simulate(SKIN, photons=1e5, rel_error=1e-5, device=device).photons == 10**5


def henyey_greenstein(g):
    angle = np.linspace(0, 180, 3601)
    return Phase.tabulated(angle, (1 + g * g - 2 * g * np.cos(np.radians(angle))) ** -1.5)


def test_tabulated_henyey_greenstein_gives_the_three_layer_values(device):
    """Adding-doubling gives R 0.262233 and T 0.096050. The middle layer stays analytic."""
    tissue = Tissue(
        [
            Layer(1.37, 1, 100, thickness=0.1, phase=henyey_greenstein(0.9)),
            Layer(1.37, 1, 10, 0, 0.1),
            Layer(1.37, 2, 10, thickness=0.2, phase=henyey_greenstein(0.7)),
        ]
    )
    x = mcgpu.simulate(tissue, photons=3e6, device=device)
    assert x.g.values == pytest.approx([0.9, 0, 0.7], abs=2e-5)
    assert x.Rsp + x.Rd == pytest.approx(0.262233, abs=4 * x.Rd_se.item())
    assert x.Tt == pytest.approx(0.096050, abs=4 * x.Tt_se.item())


def test_a_faint_slab_of_mie_spheres_shows_their_phase_function(device):
    """Light scattered once leaves a deep absorber with radiance p(θ) cos / (1 + cos)."""
    import miepython

    phase, size = Phase.mie(0.4, 500, 1.6, 1.33), np.pi * 400 * 1.33 / 500
    assert phase.g == pytest.approx(miepython.efficiencies_mx(1.6 / 1.33, size)[3], abs=1e-4)
    tissue = Tissue([Layer(1, 1, 2e-4, phase=phase)])
    x = mcgpu.simulate(tissue, None, Grid(1, 1, 1, 1, 30), 2e7, device=device)
    cos = np.cos(x.angle.values)
    p = miepython.i_unpolarized(1.6 / 1.33, size, -cos, norm="one")
    ratio = (x.Rd_a / (2e-4 * p * cos / (1 + cos)))[2:-2]
    assert ratio.mean() == pytest.approx(1, abs=0.008)
    assert ratio.std() < 0.03
