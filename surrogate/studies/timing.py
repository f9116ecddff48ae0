"""The time for each prediction, against a direct Monte Carlo run of the same case."""

import timeit
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import mcgpu
from surrogate.studies.figures import COLOURS
from surrogate.studies.setup import Setup

BATCHES = (1, 10, 100, 1000, 10**4, 10**5)
SIMULATED, PHOTONS = 8, 10**6
MONTE_CARLO = "direct Monte Carlo, 10⁶ photons"


def run(setup: Setup) -> tuple[pd.DataFrame, Figure]:
    rows = []
    for name, network in setup.both().items():
        for cases in BATCHES:
            x: Any = {key: np.resize(values, cases) for key, values in setup.test.x.items()}
            times = timeit.repeat(partial(network.predict, **x), number=1, repeat=9)
            rows.append(
                {"model": name, "device": "cpu", "cases": cases, "seconds": np.median(times)}
            )
    table = pd.DataFrame([*rows, _monte_carlo(setup)])
    table["seconds_per_case"] = table.seconds / table.cases
    table["speed_up"] = table.seconds_per_case.iloc[-1] / table.seconds_per_case

    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    for (name, part), colour in zip(table[:-1].groupby("model", sort=False), COLOURS, strict=True):
        axes.loglog(part.cases, part.seconds_per_case, "o-", color=colour, label=name)
    simulation = table.iloc[-1]
    label = f"{MONTE_CARLO}, {simulation.device}"
    axes.axhline(simulation.seconds_per_case, color="black", linestyle="--", label=label)
    axes.set(xlabel="cases in one call", ylabel="time for each case (s)")
    axes.legend(loc="center right")
    return table, figure


def _monte_carlo(setup: Setup) -> dict[str, object]:
    cases = setup.test[:SIMULATED]
    mua, musp, g = cases.x.values()
    simulate = partial(
        mcgpu.reflectance,
        *(mua, musp / np.maximum(1 - g, 1e-12), g, setup.space.layers[0]["n"]),
        probe=setup.space.probe,
        method="direct",
        device=setup.device,
    )
    device = simulate(photons=100).attrs["device"]  # This compiles, which is not timed.
    seconds = timeit.timeit(partial(simulate, photons=PHOTONS), number=1)
    return {"model": MONTE_CARLO, "device": device, "cases": len(cases), "seconds": seconds}
