"""The networks' speed and memory, in prediction and in training.

python benchmarks/network.py --device cpu
"""

import argparse
import subprocess
import sys
import time
import timeit
import tracemalloc
from functools import partial

import numpy as np
from timing import row

import mcgpu
import surrogate
from mcgpu.devices import DEVICES, describe, resolve
from surrogate.recipes import SKIN_PROBE


def seconds(call, xp, repeat):
    """The median of warm calls, each waited for."""

    def finished():
        call()
        if xp is not np:
            xp.cuda.Device().synchronize()

    finished()
    return float(np.median(timeit.repeat(finished, number=1, repeat=repeat)))


def points(network, count, xp, dtype=float):
    random = np.random.default_rng(0)
    return [xp.asarray(random.uniform(*ends, count), dtype) for ends in network.bounds.values()]


def prediction(xp, quick):
    network = surrogate.load()
    for count in (1, 1000, 10**6 if quick else 10**7):
        mua, musp, g = points(network, count, xp)
        call = partial(network.predict, mua, musp / (1 - g), g)
        elapsed = seconds(call, xp, 200 if count <= 1000 else 1)
        row(f"predict, {count:,} cases", f"{elapsed * 1e3:,.2f} ms")
    if xp is np:
        tracemalloc.start()
        result = call()
        extra = tracemalloc.get_traced_memory()[1] - result.nbytes
        tracemalloc.stop()
        row(f"  memory beyond its {result.nbytes / 1e6:.0f} MB result", f"{extra / 1e6:.0f} MB")
    count = 20_000 if xp is np else 2_000_000
    for name, model in {"half-space": network, "skin": surrogate.two_layer(SKIN_PROBE)}.items():
        call = partial(model.log_reflectance, *points(model, count, xp, np.float32))
        row(
            f"log R and its derivatives, {name}",
            f"{seconds(call, xp, 9) / count * 1e9:,.1f} ns a case",
        )


def start_up():
    commands = {
        "mcgpu-surrogate --help": ["-m", "surrogate.cli", "--help"],
        "import, load and predict": [
            "-c",
            "import surrogate; surrogate.load().predict(1, 200, .9)",
        ],
    }
    for name, words in commands.items():
        call = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        row(f"{name}, in a new process", f"{seconds(call, np, 1):.2f} s")


def training(device, quick):
    random, probe = np.random.default_rng(0), surrogate.load().probe
    cases = random.uniform([0, 100, 0.8], [10, 350, 1], (5000, 3)).T
    campaign = mcgpu.reflectance(*cases, probe=probe, photons=10**5, device=device)
    train = surrogate.train  # This imports torch, which is not timed.
    for config in ("default", "paper"):
        start = time.perf_counter()
        network = train(campaign, config, device=device, epochs=5 if quick else None)
        steps, elapsed = network.provenance["steps"], time.perf_counter() - start
        figure = f"{elapsed:.1f} s, NMAE {network.accuracy['nmae']:.4f}"
        row(f"train {config}, 5,000 cases, {steps:,} steps", figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=DEVICES, default="auto")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    device, xp = resolve(arguments.device), np
    if device == "cuda":
        import cupy as xp
    print(f"Networks on {describe(device)}")
    prediction(xp, arguments.quick)
    start_up()
    training(device, arguments.quick)


if __name__ == "__main__":
    main()
