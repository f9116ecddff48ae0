import numpy as np
import pytest

import inversion
from inversion.solver import solving

MEDIUM = inversion.Homogeneous()
WAVELENGTH = np.linspace(460, 660, 81)


@pytest.fixture
def made(ring_table):
    def make(sdd=None, **values):
        values = {"hbo2": 10, "hb": 0, "musp500": 20, "scatter_power": 1} | values
        return inversion.predict(ring_table, MEDIUM, WAVELENGTH, sdd, **values).reflectance

    return make


def noisy(spectra, noise=0.01):
    return spectra * np.random.default_rng(0).normal(1, noise, spectra.shape)


def test_a_bound_that_is_natures_own_is_an_answer(ring_table, made):
    assert (inversion.fit(made(hbo2=[10, 0]), ring_table, MEDIUM).status == "ok").all()
    flat = noisy(made(scatter_power=[0] * 40))
    assert (inversion.fit(flat, ring_table, MEDIUM).status == "ok").mean() > 0.9


def test_at_bound_names_the_parameter_and_its_limit(ring_table, made):
    result = inversion.fit(made(), ring_table, inversion.Homogeneous(bounds={"hbo2": (0, 8)}))
    assert result.status == "at-bound"
    assert "hbo2 stopped at its upper bound of 8 µM" in result.reason.item()


def test_outside_domain_names_the_wavelength_and_the_limit(ring_table, made):
    beyond = inversion.Homogeneous(fixed={"musp500": 0.85, "scatter_power": 1, "hb": 0})
    result = inversion.fit(made() / 20, ring_table, beyond)
    assert result.status == "outside-domain"
    assert (
        "At 460 nm the fit needs musp = 0.924, and the model covers 1 to 150"
        in result.reason.item()
    )


def test_a_deep_band_of_no_known_absorber_is_a_poor_fit(ring_table, made):
    dip = 1 - 0.3 * np.exp(-(((WAVELENGTH - 620) / 12) ** 2))
    result = inversion.fit(noisy(made(), 0.003) * dip, ring_table, MEDIUM)
    assert result.status == "poor-fit" and "unknown absorber near 6" in result.reason.item()


def test_both_sides_of_the_peak_in_reflectance_are_ambiguous(ring_table, made, perfect):
    flat = inversion.Homogeneous("hbo2", fixed={"scatter_power": 0, "hbo2": 0})
    spectrum = made([0.34], hbo2=0, musp500=5, scatter_power=0)
    result = inversion.fit(spectrum, ring_table, flat, None, perfect, noise=0.01)
    assert result.status == "ambiguous" and result.musp500_low < 5 < 10 < result.musp500_high
    assert "mean musp between" in result.reason.item()


def test_undetermined_names_the_largest_source(ring_table):
    values = {"hbo2": 10, "hb": 3, "musp500": 20, "scatter_power": 1}
    phantom = inversion.predict(ring_table, MEDIUM, WAVELENGTH, **values)
    vague = inversion.Reference(phantom.reflectance, phantom.mua, phantom.musp, musp_error=0.4)
    result = inversion.fit(phantom.reflectance, ring_table, MEDIUM, vague, noise=0.01)
    assert result.status == "undetermined" and "reference musp" in result.reason.item()


def test_running_out_of_iterations_is_reported(ring_table, samples, monkeypatch):
    for name in ("_SEARCH", "_REFINE"):
        monkeypatch.setattr(solving, name, solving.Schedule(1e-6, 1e-30, 3))
    assert "unconverged" in inversion.fit(samples(20)[0], ring_table, MEDIUM).status.values


@pytest.mark.parametrize(
    ("options", "values", "term"),
    [
        ({"packaging": True}, {"vessel_radius": 0.002}, "vessels"),
        ({"absorbers": ["hbo2", "hb", "melanin"]}, {"melanin": 0.001}, "melanin"),
        ({"absorbers": ["hbo2", "hb", "methb"]}, {"methb": 2}, "methaemoglobin"),
        ({"absorbers": ["hbo2", "hb", "bilirubin"]}, {"bilirubin": 5}, "bilirubin"),
    ],
    ids=["vessels", "melanin", "methb", "bilirubin"],
)
def test_a_missing_term_is_named_and_the_limits_span_it(ring_table, options, values, term):
    hbo2 = np.linspace(5, 25, 8)
    values |= {"hbo2": hbo2, "hb": 5, "musp500": 18, "scatter_power": 1.1}
    sample = inversion.predict(ring_table, inversion.Homogeneous(**options), WAVELENGTH, **values)
    result = inversion.fit(sample.reflectance, ring_table, MEDIUM, noise=0.01)
    assert all(term in reason for reason in result.reason.values)
    for name, truth in (("total_haemoglobin", hbo2 + 5), ("musp500", 18)):
        assert ((result[f"{name}_low"] < truth) & (truth < result[f"{name}_high"])).all()


def test_sound_spectra_seldom_raise_a_suspect(ring_table, samples):
    result = inversion.fit(samples(1000)[0], ring_table, MEDIUM, curves=False)
    assert (result.reason == "The model explains the spectrum.").mean() > 0.97
