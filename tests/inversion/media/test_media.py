import numpy as np
import pandas as pd
import pytest
import xarray as xr

import inversion
import mcgpu
import surrogate
from inversion.forward.base import at_distances
from inversion.solver.planning import model_at

WAVELENGTH = np.linspace(470, 900, 12)
PROBE = mcgpu.Probe.rings(sdd=[0.04, 0.08, 0.14, 0.24], width=0.02, n_above=1.452)


def test_a_milligram_of_oxyhaemoglobin_a_millilitre_absorbs_1_983_per_cm():
    assert inversion.absorption("hbo2", 576).item() * 1e6 / 64_500 == pytest.approx(1.983, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "file", "column", "scale", "tolerance"),
    [
        ("hbo2", "hemoglobin_prahl", 1, np.log(10) * 1e-6, 1e-6),
        ("hb", "hemoglobin_prahl", 2, np.log(10) * 1e-6, 1e-6),
        ("water", "water_segelstein", 1, 1, 0.01),
        ("lipid", "lipid_van_veen", 1, 1, 1e-4),
    ],
)
def test_absorbers_match_other_copies(test_data, name, file, column, scale, tolerance):
    table = pd.read_csv(test_data / "chromophores" / f"{file}.csv").values
    table = table[(table[:, 0] >= 450) & (table[:, 0] <= 1000)]
    ours = inversion.absorption(name, table[:, 0])
    np.testing.assert_allclose(ours, table[:, column] * scale, rtol=tolerance)


def test_beads_match_an_independent_mie_code(test_data):
    spectra = pd.read_csv(test_data / "phantoms-simulated/set1_spectra.csv").iloc[:101]
    mus, g = inversion.Spheres(1.0).scattering(spectra.wavelength_nm)
    np.testing.assert_allclose(mus * 0.004751, spectra.mus_true_per_cm, rtol=5e-4)
    np.testing.assert_allclose(g, spectra.g_true, atol=2e-5)


def test_small_spheres_scatter_as_rayleigh_says():
    mus, g = inversion.Spheres(0.01, index=1.6).scattering(589.3)
    m, x = 1.6 / 1.3334, np.pi * 0.01 * 1.3334 / 0.5893
    assert mus == pytest.approx(4 * x**4 * ((m**2 - 1) / (m**2 + 2)) ** 2 / 1e-6, rel=5e-3)
    assert abs(g) < 0.01
    beads = inversion.Spheres(1.0)
    assert beads.phase(550).g == pytest.approx(beads.scattering(550)[1].item(), abs=1e-3)


def test_skin_absorbs_as_its_formulas_say():
    network = surrogate.two_layer(PROBE, n=1.4, g=0.8)
    values = {"so2": 0.6, "blood_fraction": 0.02, "vessel_radius": 0.002}
    values |= {"background_sloping": 0, "background_steep": 0}
    sample = inversion.predict(network, inversion.Skin(), [576], background=0.1, **values)
    blood = np.log(10) * (0.6 * 55_540 + 0.4 * 40_092) * 150 / 64_500
    expected = 0.1 + 0.02 * (1 - np.exp(-2 * blood * 0.002)) / (2 * 0.002)
    assert sample.mua.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "medium",
    [
        inversion.Homogeneous(["hbo2", "hb", "water", "lipid", "melanin"], packaging=True),
        inversion.Homogeneous("hb", inversion.Spheres((0.9, 1.0))),
        inversion.Homogeneous(scattering="rayleigh-mie", packaging=True, bounds={"so2": (0, 1)}),
        inversion.Skin(water=True, lipid=True, fat=True),
        inversion.Skin(absorbers=["collagen"], epidermal_absorbers=["beta_carotene"]),
    ],
    ids=repr,
)
def test_derivatives_match_finite_differences(medium):
    network = at_distances(surrogate.two_layer(PROBE, n=1.4, g=0.8), np.array([0.08]))
    model = model_at(network, medium, WAVELENGTH)
    box = model.parameters
    span = box.high - box.low
    theta = box.low + span * np.array([[0.55 if p.log else 0.11] for p in box.free])
    at = model.predict(theta)
    log_r, inside = at.log_r, model.contains(at.optics)[:, 0]
    assert inside.sum() > 3
    for i, parameter in enumerate(box.free):
        step = 2e-3 * span * (np.arange(len(span)) == i)[:, None]
        above, below = (model.predict(theta + sign * step).log_r.value for sign in (1, -1))
        np.testing.assert_allclose(
            (log_r.slopes[i] * step[i])[:, inside],
            (above - below)[:, inside] / 2,
            0.01,
            1e-5,
            err_msg=parameter.name,
        )


def own(values, wavelength=(400, 1000)):
    return {"ink": xr.DataArray(values, {"wavelength": list(wavelength)})}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"absorbers": ["hb02"]}, "did you mean 'hbo2'"),
        ({"absorbers": []}, "absorbers must"),
        ({"absorbers": {"ink": [1, 2]}}, "DataArray"),
        ({"absorbers": {"so2": "hb"}}, "cannot be called"),
        ({"absorbers": own([1, 2], (500, 600))}, "known from 500 to 600 nm, not at 470"),
        ({"absorbers": own([1, np.nan])}, "no value"),
        ({"absorbers": own([1, -1])}, "positive"),
        ({"scattering": "powerlaw"}, "did you mean 'power-law'"),
        ({"scattering": {"spheres": {"diametre": 1}}}, "did you mean 'diameter'"),
        ({"scattering": {"spheres": {"diameter": 1000}}}, "µm"),
        ({"absorbers": "water", "packaging": True}, "packaging needs"),
        ({"g": "fit"}, "needs a forward model that takes it"),
        ({"g": 1.5}, "g must be"),
        ({"bounds": {"musp50": (1, 2)}}, "did you mean 'musp500'"),
        ({"bounds": {"hb": (5, 1)}}, "high bound of hb"),
        ({"fixed": {"hb": -1}}, "hb must be at least 0"),
    ],
)
def test_refuses_bad_media(options, cause):
    with pytest.raises(mcgpu.InputError, match=cause):
        model_at(inversion.Diffusion(PROBE), inversion.Homogeneous(**options), WAVELENGTH)


def test_a_wavelength_outside_a_table_is_an_error():
    with pytest.raises(mcgpu.InputError, match="lipid is known from 450 to 1600 nm, not at 440"):
        inversion.absorption("lipid", [440, 500])
