import os
import re
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numba import njit

from mcgpu import Cases, Grid, Probe
from mcgpu.transport import JOB, Experiment, cpu, tallies
from mcgpu.transport.records import Uses, Window
from mcgpu.transport.scoring import UNIT

CASES = Cases(1.4, [[1, 0.5]], 100, 0.8, [[0.02, 0.2]])


@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="reads AVX2 or AVX-512 code")
@pytest.mark.parametrize(
    "uses",
    [
        Uses(),
        Uses(histogram=True),
        Uses(depth=True),
        Uses(totals=True, grid=True, paths=True, tabulated=True),
    ],
    ids=lambda uses: uses.name,
)
def test_the_step_is_vectorised_in_float32(uses):
    stride = cpu._stride
    compiled = njit(_nrt=False)(
        lambda pool, n, scene, window, tally: stride(pool, n, scene, window, tally, uses)
    )
    scene = Experiment(CASES, Probe.rings([0.1]), 0).scene
    compiled(np.zeros(1, np.int32), 0, scene, Window(*scene.windows[0]), np.zeros(1, np.int64))
    assembly = compiled.inspect_asm(compiled.signatures[0])
    assert re.search(r"(sqrt|rsqrt|rsqrt14)ps", assembly)
    assert not re.search(r"(sqrt|rsqrt|rsqrt14|div)ss|(mul|add|div|sqrt)[sp]d", assembly)


def test_a_tally_does_not_depend_on_threads_or_on_how_photons_are_cut(device):
    experiment = Experiment(CASES, Probe.rings([0.05]), 3, grid=Grid(0.01, 0.01, 9, 9, 4))
    (whole,) = tallies(experiment, np.array([(0, 0, 200_000)], JOB), device, 1)
    pieces = np.array([(0, 7, 150_000), (0, 0, 7), (0, 0, 0), (0, 150_007, 49_993)], JOB)
    assert whole.any()
    assert (sum(tallies(experiment, pieces, device, 5)) == whole).all()


def test_photons_that_never_scatter_still_let_python_see_an_interrupt(monkeypatch):
    experiment = Experiment(Cases(1.5, [[0]], 0, 0, [[0.1]]), Probe.rings(), 3, totals=True)
    advance, calls = cpu.kernel(experiment.uses), []
    monkeypatch.setattr(cpu, "kernel", lambda uses: lambda *x: calls.append(1) or advance(*x))
    tally = cpu._run(experiment, np.array([(0, 0, 10**6)], JOB)[0], threading.Event())
    assert len(calls) > 4
    assert experiment.totals(tally).sum() / float(UNIT) == pytest.approx(0.96e6, rel=1e-6)


def test_photon_numbers_beyond_32_bits_have_their_own_streams(device):
    experiment = Experiment(CASES, Probe.rings(), 3, totals=True)
    jobs = np.array([(0, 0, 999), (0, 2**32, 999), (0, 2**32 - 5, 5), (0, 2**32 - 5, 1004)], JOB)
    low, high, before, across = tallies(experiment, jobs, device, 1)
    assert (low != high).any()
    assert (before + high == across).all()


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_an_interrupt_stops_an_endless_run(device):
    script = f"""
import mcgpu, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
tissue = mcgpu.Tissue([mcgpu.Layer(1.4, 0, 100, 0.9)])
mcgpu.simulate(tissue, photons=1, device={device!r})
print(flush=True)
mcgpu.simulate(tissue, photons=1e12, device={device!r})
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()
