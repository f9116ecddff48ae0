"""Time pmcx on a stack of layers, by its kernel's own timer.

    python run_pmcx.py LAYERS GRID SECONDS

The first two are JSON, as in ``transport.CASES``. Voxels are cubes of dz, and light that leaves
300 by 300 columns is dropped, which favours pmcx. Its wheel has no machine code for recent cards,
so the driver compiles it on first use, which is slow and is not timed.
"""

import json
import sys

import numpy as np
import pmcx


def run(layers, grid, photons):
    dz, _, nz, _, _ = grid
    floors = np.cumsum([layer[4] for layer in layers])
    centres = (np.arange(min(nz, round(min(floors[-1], 1e8) / dz))) + 0.5) * dz
    labels = (1 + np.searchsorted(floors, centres)).astype(np.uint8)
    return pmcx.run(
        nphoton=photons,
        vol=np.tile(labels, (300, 300, 1)),
        unitinmm=10 * dz,
        prop=[[0, 0, 1, 1]] + [[a / 10, s / 10, g, n] for n, a, s, g, _ in layers],
        srcpos=[150, 150, 0],
        srcdir=[0, 0, 1],
        issrcfrom0=1,
        isreflect=1,
        minenergy=1e-4,
        tstart=0,
        tend=1e-6,
        tstep=1e-6,
    )["stat"]


def speed(layers, grid, seconds):
    photons = 10_000
    while (taken := run(layers, grid, photons)["runtime"] / 1000) < seconds / 2:
        photons = round(photons * min(seconds / max(taken, 1e-3), 100))
    return photons / taken


if __name__ == "__main__":
    print(f"photons/s: {speed(*map(json.loads, sys.argv[1:]))}\n")
