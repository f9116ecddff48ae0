"""The accuracy of `inversion.fit` on the phantom series in the folder that MCGPU_TEST_DATA names.

Errors are mean relative errors. "held" is how often the 95% limits hold the truth, and "width" is
their mean half-width over the RMS error.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import inversion
import mcgpu

RINGS = mcgpu.Probe.rings(sdd=[0.14, 0.24, 0.34], width=0.02, n_above=1.452)
FIBRES = mcgpu.Probe.fibres(sdd=[0.025], core_diameter=0.02, na=0.22, n_fibre=1.452)
WHITE = inversion.White()


def read(path, *index):
    table = pd.read_csv(path).rename(columns={"sdd_cm": "sdd", "wavelength_nm": "wavelength"})
    return table.set_index(list(index)).to_xarray()


def simulated_series(folder, number, sdd):
    data = read(
        folder / f"phantoms-simulated/set{number}_spectra.csv", "phantom", "sdd", "wavelength"
    )
    musp = data.mus_true_per_cm * (1 - data.g_true)
    return inversion.Reference(data.signal.sel(sdd=sdd), data.mua_true_per_cm, musp)


def measured_series(folder):
    """The phantoms, their medium and their haemoglobin in mg/mL."""
    folder = folder / "phantoms-measured"
    data = read(folder / "spectra.csv", "phantom", "wavelength").sel(wavelength=slice(400, 685))
    stock = read(folder / "hb_stock_absorption.csv", "wavelength").mua_per_cm_per_mg_per_ml
    series = inversion.Reference(data.reflectance, data.mua_true_per_cm, data.musp_true_per_cm)
    hb = read(folder / "phantoms.csv", "phantom").hb_mg_per_ml
    return series, inversion.Homogeneous({"stock": stock}), hb


def each_as_reference(series, table, medium, device):
    result = inversion.every_reference(series, {"table": table}, medium, "weighted", device=device)
    return result.isel(model=0)


def each_left_out(series, table, medium, device):
    everyone = np.arange(len(series))
    others = (series.select(everyone[everyone != i]) for i in everyone)
    fits = [
        inversion.fit(spectrum, table, medium, rest, device=device)
        for spectrum, rest in zip(series.measured, others, strict=True)
    ]
    return xr.concat(fits, "phantom")


def score(result, name, truth):
    """Relative errors (NaN where there is nothing to find), and the limits' held and width."""
    value, low, high = (result[name + side] for side in ("", "_low", "_high"))
    error = (value / truth - 1).where(truth > 1e-3)
    held = ((low <= truth) & (truth <= high)).sum() / value.count()
    width = ((high - low) / 2 / truth).where(error.notnull()).mean() / np.sqrt((error**2).mean())
    return abs(error), held.item(), width.item()


def score_simulated(result):
    mua, musp = (score(result, f"{x}_mean", result[f"{x}_true"]) for x in ("mua", "musp"))
    ok, fits = result.status == "ok", result.musp_mean.count().item()
    wrong = ok & ((mua[0] > 0.2) | (musp[0] > 0.2))
    figures = {"ok": ok.sum().item() / fits, "ok but wrong": wrong.sum().item() / fits}
    for name, (error, held, width) in (("mua", mua), ("musp", musp)):
        figures |= {name: error.mean().item(), f"{name} held": held, f"{name} width": width}
    return figures


def score_measured(result, series, hb):
    """The error in musp is that at each wavelength, and its limits are those of the mean."""
    truth = series.measured.copy(data=series.musp)
    error, held, width = score(result.isel(absorber=0), "concentration", hb)
    figures = {"ok": ((result.status == "ok").sum() / result.musp_mean.count()).item()}
    figures |= {"Hb": error.mean("phantom").median().item(), "Hb held": held, "Hb width": width}
    _, held, width = score(result, "musp_mean", truth.mean("wavelength"))
    error = abs(result.musp / truth - 1).mean(["phantom", "wavelength"]).median().item()
    return figures | {"musp": error, "musp held": held, "musp width": width}


def show(rows):
    table = pd.DataFrame(rows).T
    styles = {name: ("{:.1f}" if "width" in name else "{:.1%}").format for name in table}
    print(table.to_string(formatters=styles), end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--quick", action="store_true", help="a noisier table for the beads")
    arguments = parser.parse_args()
    if not os.environ.get("MCGPU_TEST_DATA"):
        print("skipped: MCGPU_TEST_DATA is not set")
        return
    folder, device = Path(os.environ["MCGPU_TEST_DATA"]), arguments.device
    options = {"device": device, "photons": 500_000 if arguments.quick else None}

    table, rows = inversion.Table.for_probe(RINGS), {}
    for sdd in (list(RINGS.sdd), *([x] for x in RINGS.sdd)):
        for number in (1, 2):
            series = simulated_series(folder, number, sdd)
            result = each_as_reference(series, table, inversion.Homogeneous(), device)
            rows[f"simulated set {number}, {sdd} cm"] = score_simulated(result)
    show(rows)

    (series, medium, hb), rows = measured_series(folder), {}
    tables = {
        "g 0.9": inversion.Table.for_probe(FIBRES),
        "1 µm beads": inversion.Table.simulate(
            FIBRES, g=inversion.Spheres(1.0).phase(550), **options
        ),
    }
    for phase, table in tables.items():
        single = each_as_reference(series, table, medium, device)
        for label, result in (
            ("reference 11", single.sel(reference=11)),
            ("median over references", single),
            ("each left out", each_left_out(series, table, medium, device)),
            ("none: as ratios to a white", inversion.fit(series.measured, table, medium, WHITE)),
        ):
            rows[f"measured, {phase}, {label}"] = score_measured(result, series, hb)
    show(rows)


if __name__ == "__main__":
    main()
