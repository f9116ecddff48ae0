"""Slips in a study file that would otherwise give a confident wrong answer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import inversion
import surrogate
from mcgpu import InputError, Probe
from surrogate.network.files import SHIPPED

PIXELS = np.arange(440, 661)
BASE = {
    "probe": {"rings": {"sdd": [0.2]}},
    "n": 1.33,
    "forward": "diffusion",
    "wavelengths": [450, 650],
    "medium": "homogeneous",
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("s.csv", "nm,signal", 0.25)


def save(name, heading, *values):
    rows = [",".join(map(str, [nm, *values])) for nm in PIXELS]
    Path(name).write_text("\n".join([heading, *rows]), "utf-8")


def read(**changes):
    Path("study.yaml").write_text(yaml.safe_dump(BASE | changes, sort_keys=False))
    return inversion.Study.read("study.yaml")


def refusal(**changes):
    with pytest.raises(InputError) as error:
        read(**changes)
    assert "\n" not in str(error.value)
    return str(error.value)


def fibres(sdd, core, **more):
    return {"fibres": {"sdd": sdd, "core_diameter": core, **more}}


def phantom(properties):
    return {"spectrum": "s.csv", "properties": properties}


@pytest.mark.parametrize(
    ("probe", "meant", "confirmed"),
    [
        (fibres([0.25], 0.2), "0.2 mm", "0.2 cm"),
        (fibres([250], 200), "250 um", "250 cm"),
        (fibres([0.00025], 0.0002), "0.00025 m", "0.00025 cm"),
        (fibres([0.1], 0.02, detector_diameter=0.4), "0.4 mm", "0.4 cm"),
        (fibres([0.1], 0.02, face={"diameter": 6.35}), "6.35 mm", "6.35 cm"),
        ({"rings": {"sdd": [2, 30]}}, "30 mm", "30 cm"),
        ({"rings": {"sdd": 1.4, "width": 0.2}}, "0.2 mm", "0.2 cm"),
        ({"rings": {"sdd": 1, "source": {"profile": "flat", "diameter": 2}}}, "2 mm", "2 cm"),
        # Mending only the length that was questioned must not leave its neighbours wrong.
        (fibres([0.25], "0.2 mm"), "0.25 mm", "0.25 cm"),
        ({"rings": {"sdd": [1, "2 mm"]}}, "1 mm", "1 cm"),
    ],
)
def test_a_probe_that_is_probably_not_in_cm_is_questioned(probe, meant, confirmed):
    message = refusal(probe=probe)
    assert f"`{meant}`" in message
    assert f"`{confirmed}`" in message


def test_a_unit_converts_or_confirms_a_length():
    assert read(probe=fibres(["250 um"], "0.2 mm")).optics.probe == Probe.fibres([0.025], 0.02)
    assert read(probe=fibres([0.25], "0.2 cm")).optics.probe == Probe.fibres([0.25], 0.2)
    assert read(probe=fibres([0], "400 um")).optics.probe == Probe.fibres([0], 0.04)


@pytest.mark.parametrize(
    "samples",
    [
        {"1.4 mm": "near-*.csv", "2400 µm": "far-*.csv"},
        [{"file": "near-*.csv", "sdd": "1.4 mm"}, {"file": "far-*.csv", "sdd": 0.24}],
        {"file": "both.csv", "name": "a"},
    ],
)
def test_the_distances_of_sources_may_have_units(samples):
    save("near-a.csv", "nm,R", 3)
    save("far-a.csv", "nm,R", 1)
    save("both.csv", "nm,2400 µm,1400 um", 1, 3)
    probe = {"rings": {"sdd": [0.14, 0.24]}}
    spectra = read(probe=probe, samples=samples, units="absolute").spectra
    assert spectra["sample"].values.tolist() == ["a"]
    np.testing.assert_allclose(spectra.mean("wavelength"), [[3, 1]])


def test_the_ranges_of_a_forward_model_may_have_units():
    table = {"mua": [0, "2 /mm"], "musp": ["0.5 mm^-1", "4 1/mm"]}
    assert read(forward={"table": table}).optics.options == {"mua": [0, 20], "musp": [5, 40]}
    bounds = {"thickness": ["20 um", "0.2 mm"], "mua_dermis": [0, "1 /mm"]}
    options = read(medium="skin", forward={"network": {"bounds": bounds}}).optics.options
    assert options == {"bounds": {"thickness": [0.002, 0.02], "mua_dermis": [0, 10]}}
    assert "`0.5 /mm`" in refusal(forward={"table": {"musp": [0.5, "4 /mm"]}})


def test_the_thickness_of_skin_may_have_a_unit_and_is_questioned_without():
    for keys in ({"thickness": "80 um"}, {"fixed": {"thickness": "80 um"}}):
        assert read(medium={"skin": keys}, forward="network").medium.fixed["thickness"] == 0.008
    assert "`0.08 mm`" in refusal(medium={"skin": {"thickness": 0.08}}, forward="network")
    assert "`80 um`" in refusal(medium={"skin": {"fixed": {"thickness": 80}}}, forward="network")


def test_a_cuvette_may_have_a_unit_and_is_questioned_without():
    def medium(path):
        ink = {"file": "s.csv", "quantity": "absorbance", "path_length": path}
        return {"homogeneous": {"absorbers": {"ink": ink}}}

    np.testing.assert_allclose(read(medium=medium("5 mm")).medium.spectra["ink"], np.log(10) / 2)
    assert "`10 mm`" in refusal(medium=medium(10))


def test_a_phantoms_coefficients_may_have_units_and_are_questioned_without():
    reference = read(reference=phantom({"mua": "0.01 /mm", "musp": "3 /mm"})).reference
    np.testing.assert_allclose(reference.mua, 0.1)
    np.testing.assert_allclose(reference.musp, 30)
    confirmed = read(reference=phantom({"mua": 0.1, "musp": "3 /cm"})).reference
    np.testing.assert_allclose(confirmed.musp, 3)
    assert refusal(reference=phantom({"mua": 0.01, "musp": 3})) == (
        "musp: 3 means 3 /cm, which is unusually small; "
        "write `3 /mm` if you meant that, or `3 /cm` to confirm it"
    )
    assert "`0.01 /mm`" in refusal(reference=phantom({"mua": 0.01, "musp": "3 /mm"}))


@pytest.mark.parametrize(
    ("heading", "values", "advice"),
    [
        ("nm,mua,musp", (0.01, 3), "`musp (1/mm)`"),
        ("", (0.01, 3), "`musp (1/mm)`"),
        ("nm,mua,mus,g", (0.01, 30, 0.9), "`mus (1/mm)`"),
        ("nm,mua,musp", (10, 3000), "`musp (1/m)`"),
        ("nm,mua,musp (1/mm)", (0.01, 3), "`mua (1/mm)`"),
    ],
)
def test_a_table_of_properties_that_is_probably_not_per_cm_is_questioned(heading, values, advice):
    save("known.csv", heading, *values)
    assert advice in refusal(reference=phantom("known.csv"))


@pytest.mark.parametrize(
    ("heading", "musp"), [("nm,mua,musp (1/cm)", 3), ("nm,mua_per_mm,musp_per_mm", 30)]
)
def test_a_heading_converts_or_confirms_a_coefficient(heading, musp):
    save("known.csv", heading, 0.01, 3)
    np.testing.assert_allclose(read(reference=phantom("known.csv")).reference.musp, musp)


def test_one_dilute_phantom_in_a_series_is_not_questioned():
    save("s.csv", "nm,A,B,C", 1, 2, 3)
    rows = [f"{p},{nm},0.1,{x}" for p, x in {"A": 2, "B": 8, "C": 16}.items() for nm in (400, 700)]
    Path("known.csv").write_text("\n".join(["phantom,nm,mua,musp", *rows]))
    np.testing.assert_allclose(
        read(reference=phantom("known.csv")).reference.musp[:, 0], [2, 8, 16]
    )


@pytest.mark.parametrize("heading", ["", "nm,reflectance", "nm,R (%)", "nm,R (W/cm2)"])
def test_spectra_that_are_not_declared_absolute_need_a_reference(heading):
    save("s.csv", heading, 0.25)
    assert "needs a `reference`" in refusal(samples="s.csv")


@pytest.mark.parametrize(
    ("heading", "units", "expected"),
    [
        ("nm,R", "absolute", 0.25),
        ("nm,R (1/cm²)", None, 0.25),
        ("nm,reflectance_per_cm2", None, 0.25),
        ("wavelength,R\nnm,cm^-2", None, 0.25),
        ("Integration time (ms): 50\nnm,R [cm⁻²]", None, 0.25),
        ("nm,R (1/mm^2)", None, 25),
        ("nm,R (1/mm^2)", "absolute", 25),
    ],
)
def test_the_study_or_the_heading_declares_spectra_absolute(heading, units, expected):
    save("s.csv", heading, 0.25)
    spectra = read(samples="s.csv", units=units).spectra
    np.testing.assert_allclose(spectra, expected)
    assert spectra.attrs["units"] == "1/cm^2"


def test_converted_spectra_are_not_compared_with_a_reference_of_unknown_unit():
    save("mm.csv", "nm,R (1/mm²)", 0.25)
    message = refusal(samples="mm.csv", reference=phantom({"mua": 0.1, "musp": 10}))
    assert "mm.csv (R (1/mm²)) gives reflectance in 1/cm² but s.csv" in message


@pytest.fixture
def stored():
    """The keys of a study on a stored model, by the g that the model is for."""
    network = surrogate.load(SHIPPED / "paper-probe.npz")
    inversion.Table.from_surrogate(network, 0.85, shape=(12, 12)).save("table.zarr")
    narrow = replace(network.space, bounds=network.bounds | {"g": (0.8, 0.85)})
    surrogate.save(replace(network, design=replace(network.design, space=narrow)), "narrow.npz")
    surrogate.save(surrogate.two_layer(network.probe, g=0.75), "kernel.npz")
    forwards = {
        "0.8": {"network": str(Path(__file__).parents[2] / "stored/skin-network.npz")},
        "0.75": {"network": "kernel.npz"},
        "0.85": {"table": "table.zarr"},
        "0.8 to 0.85": {"network": "narrow.npz"},
        "0.8 to 1": {"network-table": str(SHIPPED / "paper-probe.npz")},
    }
    return {g: {"probe": None, "n": None, "forward": forward} for g, forward in forwards.items()}


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("0.8", {"g": 0.95, "medium": "skin"}),
        ("0.8", {"g": 0.95}),
        ("0.8", {"g": "fit"}),
        ("0.75", {"g": 0.8, "medium": "skin"}),
        ("0.85", {"g": 0.9}),
        ("0.85", {"medium": {"per-wavelength": {"g": 0.9}}}),
        ("0.8 to 0.85", {"g": 0.9}),
        ("0.8 to 1", {"g": 0.7}),
    ],
)
def test_a_g_that_a_stored_model_cannot_honour_is_refused(stored, model, changes):
    assert f" {model}, so it cannot honour `g: " in refusal(**stored[model], **changes)


@pytest.mark.parametrize(
    ("model", "changes", "g"),
    [
        ("0.8", {}, 0.8),
        ("0.8", {"g": 0.8, "medium": "skin"}, 0.8),
        ("0.75", {"medium": "skin"}, 0.75),
        ("0.85", {}, 0.85),
        ("0.85", {"g": 0.85}, 0.85),
        ("0.8 to 0.85", {"medium": {"homogeneous": {"scattering": "mie"}}}, 0.85),
        ("0.8 to 1", {}, 0.9),
        ("0.8 to 1", {"g": 0.95}, 0.95),
    ],
)
def test_g_is_the_stored_models_own_unless_another_is_stated(stored, model, changes, g):
    assert read(**stored[model], **changes).optics.g == g


def test_a_network_that_leaves_out_the_default_g_needs_one_stated(stored):
    assert "state `g`" in refusal(**stored["0.8 to 0.85"])
    assert read(**stored["0.8 to 0.85"], g="fit").medium.g == "fit"


def test_no_other_stated_g_is_dropped():
    assert "give one" in refusal(g=0.95, medium={"homogeneous": {"g": 0.8}})
    assert "cannot be fitted for skin" in refusal(g="fit", medium="skin", forward="network")
