"""Against the simulated bench, which shares no code with the fit's model of the instrument."""

import json

import numpy as np
import pytest
import xarray as xr

import inversion
import mcgpu

MEDIUM = inversion.Homogeneous()
SPECTROMETER = {"shift": -1.8, "resolution": 8.0, "stray": 0.02, "offset": 0.004}


@pytest.fixture(scope="module")
def bench(benchmark_script):
    return benchmark_script("bench")


@pytest.fixture(scope="module")
def study(bench):
    probe = bench.PROBES["three distances"]
    return lambda seed, **options: bench.study(probe, seed, photons=10**6, **options)


@pytest.fixture(scope="module")
def fitted(study, ring_table):
    spectra, reference, _ = study(0, changes=SPECTROMETER)
    return spectra, reference, inversion.fit(spectra, ring_table, MEDIUM, reference)


def test_the_spectrometer_is_found(fitted):
    found = fitted[2].instrument
    assert found["shift"] == pytest.approx(-1.8, abs=0.05)
    assert found["resolution"] == pytest.approx(8, abs=0.2)
    assert found["stray_light"] == pytest.approx(0.02, abs=0.001)
    assert found["dark_offset"] == pytest.approx(0.004, abs=0.0005)


def test_what_is_stated_is_kept_and_the_rest_is_estimated(fitted, ring_table):
    spectra, reference, _ = fitted
    stated = inversion.Instrument(shift=-1.75)
    result = inversion.fit(spectra, ring_table, MEDIUM, reference, stated)
    assert result.instrument_limits["shift"] == [-1.75] * 3
    assert result.instrument["resolution"] == pytest.approx(8, abs=0.3)


def test_a_recorded_instrument_fits_one_spectrum_as_the_study_did(fitted, ring_table, tmp_path):
    spectra, reference, whole = fitted
    mcgpu.save(whole, tmp_path / "results.zarr")
    record = mcgpu.load(tmp_path / "results.zarr").instrument
    known = inversion.Instrument(**json.loads(json.dumps(record, allow_nan=False)))
    for i in (3, 17):
        alone = inversion.fit(spectra[i], ring_table, MEDIUM, reference, known)
        xr.testing.assert_allclose(alone, whole.isel(sample=i), rtol=1e-3, atol=1e-4)


def test_a_known_instrument_follows_a_new_reference(fitted, ring_table):
    spectra, reference, whole = fitted
    known = inversion.Instrument(**whole.instrument)
    before = inversion.fit(spectra[0], ring_table, MEDIUM, reference, known)
    with pytest.raises(AttributeError, match="cannot be changed"):
        reference.musp = reference.musp * 1.1
    with pytest.raises(ValueError, match="read-only"):
        reference.musp[:] *= 1.1
    denser = inversion.Reference(reference.measured, reference.mua, reference.musp * 1.1)
    after = inversion.fit(spectra[0], ring_table, MEDIUM, denser, known)
    assert (after.musp500 / before.musp500).item() > 1.03


@pytest.mark.parametrize("extra", [None, "vessels", "dye"])
def test_the_bench(bench, study, ring_table, extra):
    studies = [study(seed, count=12, extra=extra) for seed in range(8 if extra else 12)]
    fits = [inversion.fit(x, ring_table, MEDIUM, phantom) for x, phantom, _ in studies]
    figures = bench.score(xr.concat(fits, "study"), xr.concat([x[2] for x in studies], "study"))
    assert figures["ok but wrong"] <= (0.05 if extra else 0.01)
    if not extra:
        assert figures["ok"] > 0.9 and figures["Hb"] < 0.02 and figures["SO2"] < 0.005
        assert min(figures[f"{name} held"] for name in ("Hb", "SO2", "musp")) > 0.85


@pytest.fixture(scope="module")
def single_fibre():
    return inversion.Table.for_probe(mcgpu.Probe.fibres([0], 0.04), 1.4)


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_single_fibre_fits(single_fibre, calibrated):
    values = {"hbo2": [10, 30], "hb": [2, 9], "musp500": [20, 14], "scatter_power": 1}
    truth = inversion.predict(single_fibre, MEDIUM, np.arange(450, 651, 2), **values)
    reference = inversion.Reference(truth.reflectance[0], truth.mua[0], truth.musp[0])
    result = inversion.fit(
        truth.reflectance[1], single_fibre, MEDIUM, reference if calibrated else None, noise=0.003
    )
    assert result.total_haemoglobin.item() == pytest.approx(39, rel=0.01)
    assert result.musp500.item() == pytest.approx(14, rel=0.01)


def test_a_phantom_of_another_index_is_allowed_for(single_fibre):
    nm, values = np.arange(450, 651, 4), {"hb": 5, "musp500": 20, "scatter_power": 1}
    truth = inversion.predict(single_fibre, MEDIUM, nm, hbo2=[10, 20], **values)
    known = truth.mua[0], truth.musp[0]
    run = mcgpu.reflectance(
        known[0].values, 10 * known[1].values, 0.9, 1.33, probe=single_fibre.probe, photons=10**6
    )
    phantom = truth.reflectance[0].copy(data=run.reflectance.values.T)
    stated, unstated = (
        inversion.fit(truth.reflectance[1], single_fibre, MEDIUM, reference, noise=0.01)
        for reference in (inversion.Reference(phantom, *known, n=n) for n in (1.33, None))
    )
    assert stated.musp500.item() == pytest.approx(20, rel=0.04)
    assert unstated.musp500_low < 20 < unstated.musp500_high
    assert abs(unstated.musp500 / 20 - 1) > 0.06
