"""The accuracy in the manual."""

import pytest

import inversion


@pytest.fixture(scope="module")
def phantoms(benchmark_script):
    return benchmark_script("phantoms")


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("sdd", [[0.14, 0.24, 0.34], [0.14], [0.24], [0.34]], ids=str)
def test_simulated_series(test_data, phantoms, ring_table, number, sdd):
    series = phantoms.simulated_series(test_data, number, sdd)
    result = phantoms.each_as_reference(series, ring_table, inversion.Homogeneous(), "cpu")
    figures = phantoms.score_simulated(result)
    assert figures["ok"] >= 0.75 and figures["ok but wrong"] <= 0.01
    assert figures["mua held"] + figures["musp held"] >= 2 * 0.9
    if len(sdd) == 3:
        assert figures["mua"] < 0.015 and figures["musp"] < 0.01


def test_measured_series(test_data, phantoms, device):
    series, medium, hb = phantoms.measured_series(test_data)
    table = inversion.Table.for_probe(phantoms.FIBRES)
    single = phantoms.each_as_reference(series, table, medium, device)
    figures = phantoms.score_measured(single.sel(reference=11), series, hb)
    assert figures["Hb"] < 0.12 and figures["musp"] < 0.08
    assert phantoms.score_measured(single, series, hb)["Hb"] < 0.09

    left_out = phantoms.each_left_out(series, table, medium, device)
    figures = phantoms.score_measured(left_out, series, hb)
    assert figures["Hb"] < 0.06 and figures["musp"] < 0.025
    assert min(figures["Hb held"], figures["musp held"]) >= 0.8
    assert max(figures["Hb width"], figures["musp width"]) < 5


def test_one_reference_suffices_with_the_beads_phase_function(test_data, phantoms):
    series, medium, hb = phantoms.measured_series(test_data)
    beads = inversion.Spheres(1.0).phase(550)
    table = inversion.Table.simulate(phantoms.FIBRES, g=beads, photons=500_000, device="cpu")
    result = phantoms.each_as_reference(series, table, medium, "cpu")
    figures = phantoms.score_measured(result, series, hb)
    assert figures["Hb"] < 0.09 and figures["musp"] < 0.05
