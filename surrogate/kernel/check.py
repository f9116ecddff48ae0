"""The kernel's error, on direct runs of random real probes and tissues that it never saw."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcgpu.model import Beam, Probe
from mcgpu.progress import Progress
from surrogate.kernel.campaigns import TISSUES, describe, spread_over
from surrogate.kernel.domain import HALF_SPACE, RATIOS, SKIN, Domain, gamma_range
from surrogate.kernel.formula import FAT
from surrogate.kernel.model import KernelModel
from surrogate.kernel.network import Kernel
from surrogate.network.accuracy import measure
from surrogate.network.examples import Examples
from surrogate.recipes import photons_for

Run = dict[str, Any]
"""A ``probe``, the ``tissue``'s properties, and the ``reflectance`` with its standard error."""

COUNTS = {"half-space": 120, "skin": 60, "fat": 60}
PRECISION = {"half-space": 0.004, "skin": 0.006, "fat": 0.006}
"""The standard error that a run aims for, if ``STEPS`` allow."""
STEPS = 1.2e9
RESOLVED = 0.015
"""Values that stay noisier than this would only blur the figures."""


def direct_runs(path: Path, effort: float = 1, device: str = "auto") -> list[Run]:
    """The check's runs. Each is added to the file as it ends, and is not repeated."""
    from mcgpu.campaign.description import Campaign
    from mcgpu.methods import plan

    runs = read_runs(path) if path.exists() else []
    cases = list(_cases(min(effort, 1)))
    with Progress("Checking by direct runs", total=len(cases)) as meter:
        for seed, (kind, probe, tissue) in list(enumerate(cases, 10**6))[len(runs) :]:
            config = describe(probe, {k: np.array([v]) for k, v in tissue.items()}, seed)
            limit, aim = photons_for(config, effort * STEPS), PRECISION[kind] / math.sqrt(effort)
            case = Campaign.read(config, photons=limit).cases
            work = plan(case, probe, limit, aim, seed, "direct", device)
            result = work.combine(work.results(device, None))
            run: Run = {"probe": probe.to_config(), "tissue": tissue}
            for name in ("reflectance", "reflectance_se"):
                run[name] = [float(f"{value:.5g}") for value in result[name].values[0]]
            runs.append(run)
            scratch = path.with_suffix(".partial")
            scratch.write_text("".join(f"{json.dumps(run)}\n" for run in runs))
            scratch.replace(path)
            meter.reach(len(runs), len(cases))
    return runs


def read_runs(path: Path) -> list[Run]:
    """What ``direct_runs`` wrote."""
    return [json.loads(line) for line in path.read_text().splitlines()]


def compare(kernel: Kernel, runs: list[Run], exact: bool = True) -> dict[str, np.ndarray]:
    """Columns with a row for each distance of each run, among them the ``predicted`` value."""
    rows = []
    for number, run in enumerate(runs):
        probe, x = Probe.from_config(run["probe"]), run["tissue"]
        domain, point = _domain(probe, x)
        log_r = KernelModel(kernel, domain, not exact).log_reflectance(*point)[0][:, 0]
        columns = probe.sdd, np.exp(log_r), run["reflectance"], run["reflectance_se"]
        rows += [(number, domain.tissue, probe.kind, *row) for row in zip(*columns, strict=True)]
    names = "run", "tissue", "probe", "sdd", "predicted", "reflectance", "se"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def figures(columns: dict[str, np.ndarray], chosen: np.ndarray) -> dict[str, Any]:
    """``accuracy.measure`` of some of the rows, each as a part of its own value."""
    scale = columns["predicted"][chosen]
    r, se = (columns[name][None, chosen] / scale for name in ("reflectance", "se"))
    found = measure(np.ones_like(r), Examples({}, r, se, 0 * r), RESOLVED)
    found = {name: value for name, value in found.items() if not name.startswith("nmae")}
    return found | {"cases": len(set(columns["run"][chosen])), "independent": True}


def accuracy(kernel: Kernel, runs: list[Run]) -> dict[str, Any]:
    """The figures for each kind of tissue."""
    columns = compare(kernel, runs)
    return {kind: figures(columns, columns["tissue"] == kind) for kind in TISSUES}


def _domain(probe: Probe, tissue: dict[str, float]) -> tuple[Domain, list[np.ndarray]]:
    """As ``half_space`` or ``two_layer`` gives it, and the tissue's inputs."""
    x = {"mua_dermis" if k == "mua" and "thickness" in tissue else k: v for k, v in tissue.items()}
    fixed = ("g", "gamma", "n") if "thickness" in x else ("gamma", "n")
    settings = tuple((name, x.pop(name)) for name in fixed)
    return Domain(probe, tuple(x), settings), [np.array([value]) for value in x.values()]


def _cases(share: float) -> Iterator[tuple[str, Probe, dict[str, float]]]:
    """Each probe is drawn first, and then tissues until one lies in its domain."""
    for index, (kind, count) in enumerate(COUNTS.items()):
        random = np.random.default_rng([2023, index])
        for _ in range(math.ceil(count * share)):
            probe = _probe(random, nearest=0.05 if kind == "fat" else 0.01)
            while True:
                tissue = _tissue(random, kind)
                domain, point = _domain(probe, tissue)
                if domain.contains(dict(zip(domain.inputs, point, strict=True)))[0]:
                    yield kind, probe, tissue
                    break


def _probe(random: np.random.Generator, nearest: float) -> Probe:
    """Fibres or rings, at three distances of up to 4 cm. A fifth have a detector at the source."""

    def draw(low: float, high: float) -> float:
        return float(f"{spread_over(random.random(1), (low, high))[0]:.3g}")

    size, first = draw(0.005, 0.1), draw(nearest, 1.3)
    first = 0 if random.random() < 0.2 else max(first, size)
    step = max(size, first * draw(0.3, 1))
    sdd = [round(first + step * i, 4) for i in range(3)]
    if random.random() < 0.6:
        layout = str(random.choice(["linear", "six-around-one"]))
        detector = size if random.random() < 0.7 else max(round(size / 2, 4), 0.005)
        na = round(random.uniform(0.1, 0.5), 2)
        return Probe.fibres(sdd, size, na, detector_diameter=detector, layout=layout)
    beam = Beam(), Beam.flat(size), Beam.gaussian(size)
    n_above = float(random.choice([1.0, 1.0, 1.452, 1.52]))
    return Probe.rings(sdd, size, n_above, beam[random.integers(3)])


def _tissue(random: np.random.Generator, kind: str) -> dict[str, float]:
    """Even in the logarithm of each coefficient and length, and in n, g and gamma themselves."""

    def draw(ends: tuple[float, float], offset: float = 0) -> float:
        return float(spread_over(random.random(1), ends, offset)[0])

    g = random.uniform(*HALF_SPACE["g"])
    least, most = gamma_range(g)
    gamma = random.uniform(max(least, HALF_SPACE["gamma"][0]), min(most, HALF_SPACE["gamma"][1]))
    x = {"n": random.uniform(1.33, 1.55), "g": g, "gamma": gamma}
    if kind == "half-space":
        x |= {"mua": draw(HALF_SPACE["mua"], 0.02), "musp": draw(HALF_SPACE["musp"])}
    else:
        x |= {
            "mua": draw(SKIN["mua_dermis"], 0.05),
            "mua_epidermis": draw(SKIN["mua_epidermis"], 1),
        }
        x |= {name: draw(SKIN[name]) for name in ("musp", "thickness")}
        x["musp_epidermis"] = x["musp"] * draw(RATIOS["musp_epidermis"])
    if kind == "fat":
        fat = draw(SKIN["mua_fat"], 0.05), x["musp"] * draw(RATIOS["musp_fat"])
        x |= zip(FAT, (*fat, draw(SKIN["depth_fat"])), strict=True)
    return {name: float(f"{value:.4g}") for name, value in x.items()}
