"""Real instruments' files, against values read from them independently."""

import json

import numpy as np
import pytest

import inversion


@pytest.fixture(scope="module")
def folder(test_data):
    return test_data / "spectrometer-files"


def test_every_file_gives_its_expected_values(folder):
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) == 20
    for name, entry in expected.items():
        scans = list(inversion.read_spectra(folder / name).values())
        if "n_frames" in entry:
            assert scans[0].sizes["time"] == entry["n_frames"]
            scans = [scans[0][0], scans[0][-1]]
        if not name.endswith("ProcSpec"):
            assert len(scans) == len(entry["spectra"]), name
        for scan, spectrum in zip(scans, entry["spectra"], strict=False):
            ends = sorted(
                (spectrum[f"{e}_wavelength_nm"], spectrum[f"{e}_value"]) for e in ("first", "last")
            )
            found = [(scan.wavelength.item(i), scan.item(i)) for i in (0, -1)]
            assert found == ends, name
            assert scan.shape == (spectrum["n_points"],), name
            assert np.isfinite(scan).all() and (np.diff(scan.wavelength) >= 0).all(), name
            assert scan.attrs.get("integration_time_ms") == pytest.approx(
                entry["integration_time_ms"]
            ), name


@pytest.mark.parametrize(
    "name",
    [
        "jaz_reflectance.jaz",
        "avantes_french.ttt",
        "avasoft8.txt",
        "spectrasuite_BB_PF21_4.ProcSpec",
    ],
)
def test_correcting_the_raw_scans_gives_the_vendors_result(folder, name):
    scans = inversion.read_spectra(folder / name).values()
    role = {scan.attrs["role"]: scan.sel(wavelength=slice(450, 650)) for scan in scans}
    ours = 100 * inversion.correct(role["sample"], role["dark"], role["white"])
    assert np.nanmedian(abs(ours / role["processed"] - 1)) < 0.002


def test_a_files_scans_keep_their_names_and_units(folder):
    scans = inversion.read_spectra(folder / "cary_multi.csv")
    assert list(scans)[:3] == ["600LP", "600LP1", "600LP2"]
    assert [scans[name].units for name in ("600LP", "600LP1")] == ["absorbance", "%"]


def test_frames_are_timed_though_the_clock_ticks_in_seconds(folder):
    (frames,) = inversion.read_spectra(folder / "oceanview_timeseries.txt").values()
    np.testing.assert_allclose(np.diff(frames.time), 0.1)


def test_counts_labelled_as_processed_are_known_for_counts(folder):
    scans = inversion.read_spectra(folder / "jcamp_ocean_comma.jdx").values()
    assert [(scan.role, scan.units) for scan in scans] == [
        ("sample", "counts"),
        ("dark", "counts"),
        ("white", "counts"),
    ]
