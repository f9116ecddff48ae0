"""How the benchmarks time a call or a process, and print a figure."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

MCGPU = [sys.executable, "-c", "import sys, mcgpu.cli; sys.exit(mcgpu.cli.main())"]


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    printed: str


def best_time(work, repeats):
    """The least seconds that a call took, and what the last returned."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_process(command, folder, env=None):
    """Run a command to its end, and exit with what it printed if it fails."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(printed)
    return Finished(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def row(name, figure):
    print(f"{name:58}{figure}", flush=True)
