"""How often the 95% limits of `inversion.fit` hold the truth, on data drawn from its own model.

Each study draws every nuisance parameter from its prior, and each spectrum its own drift, colour,
coupling, error of the forward model and noise. That tests the statistics; bench.py tests the model.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from bench import PIXELS, PROBES, table

import inversion
from inversion.solver.costs import COSTS
from inversion.solver.design import Design
from inversion.solver.problem import Problem

MEDIUM = inversion.Homogeneous()
RANGES = {"hbo2": (3, 35), "hb": (1, 20), "musp500": (10, 28), "scatter_power": (0.7, 1.6)}
QUANTITIES = ("total_haemoglobin", "so2", "musp500")


def draw_nuisance(prior, random):
    """From the prior within its bounds."""
    while True:
        mean = prior.mean + prior.factor @ random.standard_normal(prior.factor.shape[1])
        if ((prior.bounds[0] <= mean) & (mean <= prior.bounds[1])).all():
            return replace(prior, mean=mean)


def study(forward, seed, count, pixels=PIXELS, noise=0.01):
    """Spectra, their reference, and the truth."""
    random, sdd = np.random.default_rng(seed), forward.sdd
    coords = {"sdd": sdd, "wavelength": pixels}
    stated = 0.05 + 10 * inversion.absorption("hbo2", pixels).values, 18 * 500 / pixels
    blank = inversion.Reference(xr.DataArray(np.ones((len(sdd), len(pixels))), coords), *stated)
    calibration = inversion.calibrate(blank, forward)
    design = Design(forward, MEDIUM, calibration, COSTS["weighted"], sdd, pixels)
    prior = design.before_spectra(inversion.Instrument())
    known = draw_nuisance(prior.known, random)
    problem = Problem(design, replace(prior, known=known), (), np)
    spectrometer = problem.spectrometer

    truth = xr.Dataset({x: ("sample", random.uniform(*RANGES[x], count)) for x in RANGES})
    theta = [np.log(truth[p.name]) if p.log else truth[p.name] for p in problem.parameters.free]
    theta = np.array(theta)
    on_nodes = np.exp(problem.on_nodes.predict(theta, False).log_r.value)
    modes = problem.modes(problem.on_bands.predict(theta, False))
    change = (modes * random.standard_normal((len(modes), 1, count))).sum(axis=0)
    change = problem.from_bands @ change.reshape(len(sdd), -1, count)
    phantom = design.reference.predict(known, design.reference.probe(known), spectrometer.nodes)[0]
    light = spectrometer.response @ np.concatenate([phantom, on_nodes], axis=2)
    light[..., 1:] *= np.exp(change)

    level = light.mean(axis=1, keepdims=True) * (1 + known["stray_light"])
    reference_level = level[..., :1] / (1 - known["dark_offset"])
    level = level + known["dark_offset"] * reference_level
    signal = light + spectrometer.added(level, reference_level)
    signal = (signal * random.normal(1, noise, signal.shape)).transpose(2, 0, 1)
    spectra = xr.DataArray(signal, coords, ("sample", *coords))
    total = truth.hbo2 + truth.hb
    truth = truth.assign(total_haemoglobin=total, so2=truth.hbo2 / total)
    return spectra[1:], inversion.Reference(spectra[0], *stated), truth


def coverage(forward, seeds, count=30, **options):
    """The share that is `ok`, and how often the limits of all the fits hold each quantity."""
    rows = []
    for seed in seeds:
        spectra, reference, truth = study(forward, seed, count, **options)
        result = inversion.fit(spectra, forward, MEDIUM, reference, curves=False)
        held = {
            x: (result[f"{x}_low"] <= truth[x]) & (truth[x] <= result[f"{x}_high"])
            for x in QUANTITIES
        }
        rows.append({x: y.mean().item() for x, y in {"ok": result.status == "ok", **held}.items()})
    return pd.DataFrame(rows).agg(["mean", "sem"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instruments", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1000, help="that of the first instrument")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.instruments)
    rows = {name: coverage(table(probe), seeds) for name, probe in PROBES.items()}
    print(pd.concat(rows).to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
