import numpy as np
import pytest
import xarray as xr

import mcgpu
from mcgpu import InputError, Layer, Probe, Tissue

RINGS = Probe.rings([0.03, 0.08], width=0.04)
NM = [500.0, 550.0, 600.0]
TOP = {"n": 1.5, "mua": [30, 20, 10], "mus": 60, "g": 0.5, "thickness": 0.01}
BULK = {"n": 1.4, "mua": [8, 12, 3], "musp": [30, 25, 20], "g": 0.5}


def spectrum(layers, wavelength=NM, **options):
    options = {"photons": 10**4, "threads": 1, "device": "cpu", **options}
    return mcgpu.spectrum(layers, options.pop("probe", RINGS), wavelength, **options)


def along(values, wavelength=NM, unit="nm", **attrs):
    coords = {"wavelength": ("wavelength", wavelength, {"units": unit})}
    return xr.DataArray(values, coords, "wavelength", attrs=attrs)


def test_each_wavelength_agrees_with_a_simulation_of_its_tissue(device):
    glass = Layer(1.6, 0, 0, thickness=0.005)
    slab = BULK | {"thickness": 0.05}
    found = spectrum([glass, TOP, slab], n_below=1.2, photons=3 * 10**5, device=device)
    assert found.reflectance.dims == ("sdd", "wavelength")
    assert found.reflectance.units == found.reflectance_se.units == "1/cm^2"
    for i in range(len(NM)):
        layers = [{k: v[i] if np.ndim(v) else v for k, v in x.items()} for x in (TOP, slab)]
        tissue = Tissue([glass, *(Layer(**x) for x in layers)], n_below=1.2)
        alone = mcgpu.simulate(tissue, RINGS, photons=3 * 10**5, seed=9, threads=1)
        error = np.hypot(alone.reflectance_se, found.reflectance_se[:, i])
        assert (abs(found.reflectance[:, i] - alone.reflectance) < 4 * error).all()


def test_wavelengths_share_photons_where_they_can():
    nm = np.linspace(500, 600, 200)
    bulk = BULK | {"mua": nm / 100, "musp": 1e4 / nm}
    assert spectrum([bulk], nm).method == "scaled"
    assert spectrum([TOP, BULK | {"musp": 20}]).method == "reweighted"
    assert spectrum([TOP, BULK]).method == "direct"


def test_dataarrays_are_matched_by_wavelength_and_converted_by_their_units():
    musp = along([1, 2.0, 2.5, 3], [0.7, 0.6, 0.55, 0.5], "µm", units="1/mm")
    mua = along(BULK["mua"])
    formula = 60 + 0 * mua.wavelength
    top = TOP | {"thickness": "100 um", "mus": formula.assign_attrs(units="nm")}
    labelled = spectrum([top, BULK | {"mua": mua, "musp": musp}], None)
    assert labelled.identical(spectrum([TOP, BULK]))
    assert labelled.musp[1].values.tolist() == BULK["musp"]


def test_the_default_is_an_error_of_one_percent(tmp_path):
    found = spectrum([TOP, BULK], photons=None)
    error = (found.reflectance_se / found.reflectance).median("sdd")
    assert error.values == pytest.approx(0.0095, abs=0.001)
    mcgpu.save(found, tmp_path / "spectrum.zarr")
    assert mcgpu.load(tmp_path / "spectrum.zarr").identical(found)


def test_too_few_photons_give_a_warning():
    with pytest.warns(UserWarning, match="3 of 6 points, the first at 2 cm and 500 nm"):
        spectrum([TOP, BULK], probe=Probe.rings([0.03, 2]))
    with pytest.warns(UserWarning, match="10,000 photons reached a relative error of 0.0"):
        spectrum([TOP, BULK], rel_error=1e-3)


@pytest.mark.parametrize(
    "layers, wavelength, cause",
    [
        (BULK, NM, "layers must be a list"),
        ([3], NM, "layer 1 must be a dict or a Layer"),
        ([BULK], None, "give `wavelength`"),
        ([BULK], [500, 500, 600], "given twice"),
        ([BULK], [500, np.nan, 600], "wavelength must be a finite number"),
        ([BULK], [500, 600], "layer 1: mua must be one number, or one for each of 2"),
        ([BULK, BULK], NM, "layer 1: it lies on another layer"),
        ([TOP, BULK | {"mua": [1, np.nan, 1]}], NM, "layer 2: mua has no value at 550 nm"),
        ([TOP, BULK | {"mua": -1}], NM, "layer 2: mua must be at least 0"),
        ([BULK | {"mus": 1}], NM, "either mus or musp"),
        ([BULK | {"thicknes": 1}], NM, "did you mean 'thickness'"),
        ([BULK | {"mua": along([1, 2, 3], [500, 551, 600])}], NM, "no value at 550 nm; interp"),
        ([BULK | {"mua": along([1, 2, 3], units="%")}], NM, "cannot be converted to 1/cm"),
        ([BULK | {"mua": xr.DataArray([1, 2, 3])}], NM, "along `wavelength` alone"),
    ],
)
def test_bad_input_is_named(layers, wavelength, cause):
    with pytest.raises(InputError, match=cause):
        spectrum(layers, wavelength)


def test_gamma_reaches_its_layer_at_each_wavelength():
    gamma = [1.5, 1.9, 2.3]
    bulk = {"n": 1.4, "mua": 5, "mus": 50, "g": 0.8}
    found = spectrum([bulk | {"gamma": gamma}])
    cases = {"probe": RINGS, "gamma": gamma, "photons": 10**4, "device": "cpu"}
    expected = mcgpu.reflectance(5, 50, 0.8, 1.4, **cases)
    np.testing.assert_array_equal(found.reflectance.T, expected.reflectance)
    layered = spectrum([Layer(1.5, 9, 60, 0.8, 0.01, gamma=2), Layer(**bulk)])
    np.testing.assert_array_equal(layered.gamma, [[2] * 3, [np.nan] * 3])
    assert "gamma" not in spectrum([Layer(**bulk)])
    with pytest.raises(InputError, match="layer 1: at g = 0.8, gamma must be"):
        spectrum([bulk | {"gamma": [1.5, 1.9, 3]}])
