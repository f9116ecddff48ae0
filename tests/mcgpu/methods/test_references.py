"""Against MCML, PyXOpto, adding-doubling and an independent code, case by case."""

import json

import numpy as np
import pandas as pd
import pytest

import mcgpu

LAYERED = """van_de_hulst giovanelli three_layer glass_sandwich negative_g pure_absorber
high_ambient mismatched_layers""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def read(test_data):
    folder = test_data / "mcml-reference"
    return lambda name: (
        pd.read_csv(folder / name)
        if name.endswith("csv")
        else json.loads((folder / name).read_text())
    )


def simulate(case, photons, device):
    tissue = mcgpu.Tissue(
        [mcgpu.Layer(*layer.values()) for layer in case["layers"]], case["n_below"]
    )
    grid = mcgpu.Grid(*(case[name] for name in ("dz", "dr", "nz", "nr", "na")))
    probe = mcgpu.Probe.rings(n_above=case["n_above"])
    return mcgpu.simulate(tissue, probe, grid, photons, device=device)


def check_totals(result, name, read):
    for row in read("totals.csv").query("case == @name").itertuples():
        quantity, _, layer = row.quantity.partition("ayer")
        chosen = result.isel(layer=int(layer) - 1) if layer else result
        ours, se = float(chosen[quantity]), float(chosen.get(f"{quantity}_se", 0))
        slack = 0.005 * row.mean * (row.program == "mcml") + 2e-6
        assert abs(ours - row.mean) <= 4 * np.hypot(se, row.se) + slack, row
    for row in read("adding_doubling.csv").query("case == @name").itertuples():
        slack = 3e-4 if result.g.max() >= 0.95 else 3e-5
        assert abs(result.Rsp + result.Rd - row.R_total) < 4 * result.Rd_se + slack
        assert abs(result.Tt - row.T_total) < 4 * result.Tt_se + slack


@pytest.mark.parametrize("name", LAYERED)
def test_layered_totals_and_profiles(name, read, device):
    result = simulate(read("cases.json")[name], 4e6, device)
    check_totals(result, name, read)
    for file, slack in (("profiles_mcml_xoshiro.csv", 1e-4), ("profiles_mcml.csv", 0.03)):
        rows = read(file).query("case == @name and repeats_nonzero == 20 and se < 0.1 * mean")
        ours = np.array(
            [
                [result[q + s].values[i] for s in ("", "_se")]
                for q, i in rows[["quantity", "bin"]].values
            ]
        )
        gap = np.maximum(abs(ours[:, 0] - rows["mean"]) - slack * rows["mean"], 0)
        z = gap / np.hypot(ours[:, 1], rows["se"])
        assert z.max() < 4.5
        assert (z**2).mean() < 1.5


def test_half_space_totals(read, device):
    for name, case in read("cases.json").items():
        if name not in LAYERED:
            check_totals(simulate(case, case["photons_per_repeat"] * 2, device), name, read)


@pytest.mark.parametrize("method, photons", [("direct", 3e5), ("scaled", 1e5)])
@pytest.mark.parametrize("file", ["sdd_pyxopto.csv", "paper_preset.csv"])
def test_reflectance_at_the_papers_distances(file, method, photons, read, device):
    pieces = []
    for (n_above, n), rows in read(file).groupby(["n_above", "n"]):
        probe, cases = mcgpu.Probe.rings(rows.sdd[:11], 0.02, n_above), rows[::11]
        result = mcgpu.reflectance(
            cases.mua,
            cases.mus,
            cases.g,
            n,
            probe=probe,
            photons=photons,
            method=method,
            device=device,
        )
        ours, se = result.reflectance.values.ravel(), result.reflectance_se.values.ravel()
        pieces.append(rows.assign(ours=ours, error=np.hypot(se, rows.R_se)))
    rows = pd.concat(pieces).query("error < 0.2 * R")
    chi2 = (((rows.ours - rows.R) / rows.error) ** 2).mean()
    bias = np.average(rows.ours / rows.R - 1, weights=(rows.R / rows.error) ** 2)
    print(f"{file} {method}: {len(rows)} values, reduced chi2 {chi2:.2f}, bias {bias:+.3%}")
    assert len(rows) > 0.9 * len(read(file))
    assert chi2 < 1.5
    assert abs(bias) < 0.003


@pytest.mark.parametrize("file, slack", [("sdd_mcml.csv", 0.03), ("sdd_mcml_xoshiro.csv", 0)])
def test_reflectance_beside_mcml(file, slack, read, device):
    for (n_above, n), rows in read(file).groupby(["n_above", "n"]):
        probe, cases = mcgpu.Probe.rings(rows.sdd[:11], 0.02, n_above), rows[::11]
        result = mcgpu.reflectance(
            cases.mua, cases.mus, cases.g, n, probe=probe, photons=3e5, device=device
        )
        ours, se = result.reflectance.values.ravel(), result.reflectance_se.values.ravel()
        agrees = abs(ours - rows.R) < 4 * np.hypot(se, rows.R_se) + slack * rows.R
        assert agrees[rows.R_se < 0.1 * rows.R].all()
