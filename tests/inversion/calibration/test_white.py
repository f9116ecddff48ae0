import numpy as np
import pytest
import xarray as xr

import inversion
import mcgpu

MEDIUM = inversion.Homogeneous()
SCALES = xr.DataArray([0.03, 40, 2], dims="sdd")


def test_the_scales_are_found_whatever_they_are(ring_table, samples, device):
    spectra, truth = samples(12, noise=0)
    result = inversion.fit(spectra * SCALES, ring_table, MEDIUM, inversion.White(), device=device)
    found = [result.instrument_limits[f"white scale at {x} cm"][1] for x in ring_table.sdd]
    np.testing.assert_allclose(np.exp(found), SCALES, rtol=0.01)
    np.testing.assert_allclose(result.musp500, truth.musp500, rtol=0.01)
    np.testing.assert_allclose(result.total_haemoglobin, truth.hbo2 + truth.hb, rtol=0.01)


def test_imperfect_instruments(benchmark_script, ring_table):
    bench = benchmark_script("bench")
    options = {"count": 8, "photons": 300_000, "white": True}
    results = bench.run(bench.PROBES["three distances"], ring_table, MEDIUM, range(5), **options)
    figures = bench.score(*results)
    assert figures["Hb"] < 0.05 and figures["Hb held"] > 0.75 and figures["ok but wrong"] == 0


def test_without_absorption_the_scattering_is_undetermined(ring_table):
    values = {"hbo2": 0, "hb": 0, "musp500": 20, "scatter_power": 0.3}
    sample = inversion.predict(ring_table, MEDIUM, range(500, 601, 2), [0.14], **values)
    result = inversion.fit(sample.reflectance, ring_table, MEDIUM, inversion.White(), noise=0.01)
    assert result.status != "ok" and result.musp500_low < 20 < result.musp500_high


def test_a_recorded_instrument_takes_the_scale_of_a_new_white(ring_table, samples):
    spectra, truth = samples(10, noise=0.003)
    known = inversion.fit(spectra, ring_table, MEDIUM, inversion.White()).instrument
    later = inversion.fit(spectra[0] * 0.8, ring_table, MEDIUM, inversion.White(), known)
    assert later.musp500.item() == pytest.approx(truth.musp500[0].item(), rel=0.05)


@pytest.mark.parametrize("options", [{"medium": inversion.PerWavelength()}, {"cost": "paper"}])
def test_needs_a_spectral_model_and_the_weighted_cost(ring_table, samples, options):
    options = {"medium": MEDIUM, "reference": inversion.White()} | options
    with pytest.raises(mcgpu.InputError, match="a white's scale needs"):
        inversion.fit(samples(2)[0], ring_table, **options)


@pytest.mark.parametrize("seed", [1000, 1007])
def test_blur_close_to_the_source_is_not_taken_for_weak_scattering(benchmark_script, seed):
    bench = benchmark_script("bench")
    probe = bench.PROBES["0.025 cm"]
    spectra, white, truth = bench.study(probe, seed, photons=10**6, white=True)
    result = inversion.fit(spectra, bench.table(probe), inversion.Homogeneous(), white)
    assert 0.7 < (result.musp500 / truth.musp500).median() < 1.4
