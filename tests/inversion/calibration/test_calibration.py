import numpy as np
import pytest
import xarray as xr

import inversion
import mcgpu

MEDIUM = inversion.Homogeneous()


def instrument(spectra, drift=0.0, seed=1):
    """Spectra through a ragged gain that drifts between measurements."""
    random = np.random.default_rng(seed)
    gain = random.uniform(100, 900, spectra.shape[1:])
    return spectra * gain * (1 + drift * random.standard_normal((len(spectra), 1, 1)))


def first(count, measured, truth, **options):
    return inversion.Reference(measured[:count], truth.mua[:count], truth.musp[:count], **options)


def error(result, truth):
    return abs(result.musp500 / truth.musp500 - 1).mean().item()


@pytest.mark.parametrize("cost", ["weighted", "paper"])
def test_one_phantom_removes_any_gain(ring_table, samples, device, cost):
    spectra, truth = samples(20, noise=0)
    measured = instrument(spectra)
    reference = inversion.Reference(measured[0], truth.mua[0], truth.musp[0])
    part = measured[:, [2, 0], 5:-5]
    result = inversion.fit(part, ring_table, MEDIUM, reference, device=device, cost=cost)
    assert error(result, truth) < 1e-4
    np.testing.assert_allclose(result.fitted, part, rtol=1e-3)


@pytest.mark.parametrize("cost", ["weighted", "paper"])
def test_limits_allow_for_drift(ring_table, samples, cost):
    spectra, truth = samples(400, noise=0.002, sdd=[0.34])
    reference = first(1, instrument(truth.reflectance), truth, drift=0.03)
    result = inversion.fit(instrument(spectra, 0.03), ring_table, MEDIUM, reference, cost=cost)
    held = (result.musp500_low <= truth.musp500) & (truth.musp500 <= result.musp500_high)
    assert held.mean() > 0.92


def test_several_phantoms_measure_the_drift_and_invent_no_correction(ring_table, samples):
    spectra, truth = samples(60, noise=0.005)
    calibration = inversion.calibrate(first(60, instrument(spectra, 0.03), truth), ring_table)
    assert calibration.drift == pytest.approx(0.03, rel=0.25)
    assert calibration.dataset.attrs["correction"] == "none"


@pytest.mark.parametrize("medium", [MEDIUM, inversion.PerWavelength()], ids=repr)
def test_several_phantoms_correct_a_wrong_model(ring_table, samples, perfect, device, medium):
    spectra, truth = samples(40, noise=0.003)
    slope = (0.1 + 0.05 * np.sin(spectra.wavelength / 15)) * 0.14 / spectra.sdd
    measured = instrument(spectra * (truth.musp / 20) ** slope, 0.002)
    fits = [
        inversion.fit(measured[15:], ring_table, medium, reference, perfect, device=device)
        for reference in (first(n, measured, truth, mua_error=0, musp_error=0) for n in (1, 15))
    ]
    one, several = (abs(x.musp / truth.musp[15:] - 1).median().item() for x in fits)
    assert several < 0.012 and several < one / 3
    assert "varying with wavelength" in fits[1].calibration


def test_repeats_measure_the_drift(samples):
    truth = samples(1)[1]
    gains = np.random.default_rng(0).normal(1, 0.04, 500)
    repeats = truth.reflectance[0] * xr.DataArray(gains, dims="repeat")
    reference = inversion.Reference(repeats, truth.mua[0], truth.musp[0])
    assert reference.drift == pytest.approx(gains.std(ddof=1) / gains.mean(), rel=0.005)


@pytest.mark.parametrize(
    ("factor", "slip"), [(1 / 2.303, "base-10"), (0.1, "in 1/mm"), (10, "from 1/mm twice")]
)
def test_a_slip_in_the_unit_of_absorption_is_named(ring_table, samples, factor, slip):
    spectra, truth = samples(8, sdd=[0.14])
    reference = inversion.Reference(instrument(spectra, 0.02), truth.mua * factor, truth.musp)
    with pytest.raises(mcgpu.InputError, match=slip):
        inversion.calibrate(reference, ring_table)


def test_is_saved_and_reused_for_its_own_probe_only(ring_table, samples, tmp_path):
    spectra, truth = samples(8)
    measured = instrument(spectra * truth.musp**0.1)
    measured[0, 0, 3] = measured[:6, 1, 7] = np.nan
    reference = first(6, measured, truth)
    inversion.calibrate(reference, ring_table).save(tmp_path / "calibration.zarr")
    loaded = inversion.Calibration.load(tmp_path / "calibration.zarr")
    results = [inversion.fit(measured[6:], ring_table, MEDIUM, x) for x in (reference, loaded)]
    xr.testing.assert_identical(*results)
    assert (results[0].status == "ok").all()
    with pytest.raises(mcgpu.InputError, match="another forward model"):
        inversion.fit(measured, inversion.Diffusion(ring_table.probe), MEDIUM, loaded)
    with pytest.raises(mcgpu.InputError, match="another probe or refractive index"):
        inversion.fit(measured, inversion.Diffusion(ring_table.probe, 1.4), MEDIUM, loaded)


def test_outlives_its_model_but_not_its_medium(ring_table, samples):
    def table(scale=1.0, **attrs):
        data = ring_table.dataset
        return inversion.Table(data.assign(spline=data.spline * scale).assign_attrs(attrs))

    spectra, truth = samples(8)
    measured = instrument(spectra)
    reference = first(6, measured, truth)
    calibration = inversion.calibrate(reference, ring_table)
    kept, fresh = (
        inversion.fit(measured[6:], table(1.005), MEDIUM, x) for x in (calibration, reference)
    )
    for name in ("total_haemoglobin", "musp500", "musp500_high"):
        np.testing.assert_allclose(kept[name], fresh[name], rtol=0.002)
    for other, cause in ((table(g=0.8), "for g = 0.9 where"), (table(1.2), "differs from")):
        with pytest.raises(mcgpu.InputError, match=cause):
            inversion.fit(measured, other, MEDIUM, calibration)


def test_known_properties_follow_their_labels(samples):
    spectra, truth = (x.assign_coords(sample=list("abc")) for x in samples(3))
    coarse = truth.musp.isel(sample=[2, 0, 1], wavelength=slice(None, None, -4))
    np.testing.assert_allclose(
        inversion.Reference(spectra, 0.1, coarse).musp, truth.musp, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda y: {"mua": -1}, "mua must be finite and not negative"),
        (lambda y: {"musp": np.nan}, "musp must be finite"),
        (lambda y: {"musp": np.ones(7)}, "at 81 wavelengths"),
        (lambda y: {"musp": y[0, :9]}, "musp is known from 460 to 480 nm"),
        (lambda y: {"musp": 200}, "outside the forward model's domain at 460 nm"),
        (lambda y: {"measured": y * 0}, "missing, zero or negative"),
        (lambda y: {"measured": y[:2]}, "mismatched distances: 0.34"),
        (lambda y: {"measured": y.assign_coords(wavelength=y.wavelength + 0.5)}, "mismatched wave"),
        (lambda y: {"drift": -0.1}, "drift"),
    ],
)
def test_refuses_a_bad_reference(ring_table, samples, change, cause):
    spectrum = samples(1)[0][0]
    with pytest.raises(mcgpu.InputError, match=cause):
        reference = inversion.Reference(
            **{"measured": spectrum, "mua": 1, "musp": 20} | change(spectrum)
        )
        inversion.fit(spectrum, ring_table, MEDIUM, reference)


def test_ed_is_the_papers_distance(ring_table, samples):
    spectra, truth = samples(4)
    result = inversion.every_reference(first(4, spectra, truth), {"table": ring_table}, MEDIUM)
    estimates = result.musp_mean.values[0]
    assert np.isnan(np.diag(estimates)).all() and result.status[0, 1, 1] == "not-fitted"
    miss = np.nanmean(estimates, axis=0) - truth.musp.mean("wavelength").values
    assert result.ed_musp.item() == pytest.approx(np.linalg.norm(miss), rel=1e-3)
    assert result.ed_musp < 0.5
