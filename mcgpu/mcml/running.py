"""``mcgpu run``: every run of an input file, each to its own output."""

from __future__ import annotations

import os
import secrets
import time
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mcgpu import devices
from mcgpu.errors import InputError, whole
from mcgpu.mcml.inputs import read_mci
from mcgpu.mcml.outputs import check_replaceable, write
from mcgpu.storage import save
from mcgpu.variables import to_dataset


def run_mci(
    path: str | PathLike[str],
    photons: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    zarr: bool = False,
) -> None:
    """Check every run, then simulate each and write its output, and a ``.zarr`` if asked.

    Without a ``seed``, a fresh one is drawn, so that separate processes are independent.
    """
    runs = read_mci(path)
    if photons is not None:
        runs = [replace(run, photons=whole("photons", photons, 1)) for run in runs]
    seeds = run_seeds(secrets.randbits(53) if seed is None else whole("seed", seed), len(runs))
    where = devices.describe(device, threads)
    for run in runs:
        _check_output(Path(run.output))

    from mcgpu.methods import simulation, statistics

    statistics.checked(max(run.photons for run in runs), None, seeds[0])
    print(f"{len(runs)} run{'s' * (len(runs) > 1)} on {where}", flush=True)
    for run, own_seed in zip(runs, seeds, strict=True):
        began = time.perf_counter()
        with tqdm(
            desc=run.output,
            total=run.photons,
            unit=" photons",
            unit_scale=True,
            leave=False,
            disable=None,
        ) as bar:
            values, attrs = simulation.run(
                *(run.tissue, run.probe, run.grid, run.photons, own_seed, device, threads),
                progress=lambda done: bar.update(done - bar.n),
            )
        seconds = time.perf_counter() - began
        write(run, values, attrs, seconds)
        if zarr:
            dataset = to_dataset(values, run.tissue, run.probe, run.grid, attrs)
            save(dataset, f"{run.output.removesuffix('.mco')}.zarr", overwrite=True)
        totals = ", ".join(f"{name} {values[name]:.5f}" for name in ("Rsp", "Rd", "A", "Tt"))
        if values["cut_off"] > 0:
            totals += f", cut off {values['cut_off']:.1e}"
        print(
            f"{run.output}: {totals} ({run.photons:,} photons, seed {own_seed}, {seconds:.2f} s)",
            flush=True,
        )


def run_seeds(seed: int, count: int) -> list[int]:
    """``seed`` for the first run, then hashes of it, so that nearby seeds share no run."""
    later = np.random.SeedSequence(seed).generate_state(count - 1, np.uint64) >> np.uint64(11)
    return [seed, *later.tolist()]


def _check_output(path: Path) -> None:
    """Find out now, and not after the simulation, that its result could not be kept."""
    check_replaceable(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a folder that you may write to")
