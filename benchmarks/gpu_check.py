"""Run the GPU tests, the validation and the GPU benchmarks, and write them down with the card.

It installs nothing. Any step that fails makes it exit with 1.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from mcgpu.devices import describe
from mcgpu.errors import run_command

ROOT = Path(__file__).parent.parent
MCGPU = [sys.executable, "-c", "import sys, mcgpu.cli; sys.exit(mcgpu.cli.main())"]


def steps():
    python, on_gpu = sys.executable, ["--device", "cuda"]
    workers = str(min(os.cpu_count(), 8))
    yield "tests", [python, "-m", "pytest", "-q", "-m", "gpu", "--numprocesses", workers]
    yield "validate", [*MCGPU, "validate", *on_gpu]
    if sanitizer := shutil.which("compute-sanitizer"):
        script = ROOT / "benchmarks/every_kernel.py"
        yield "sanitizer", [sanitizer, "--error-exitcode", "1", python, script]
    yield "transport", [python, "benchmarks/transport.py", *on_gpu]
    for name in ("campaign", "network", "fitting"):
        yield name, [python, f"benchmarks/{name}.py", *on_gpu]


def check(out, only):
    card = describe("cuda")
    out.mkdir(parents=True, exist_ok=True)
    failed = []
    with (out / "results.txt").open("w", encoding="utf-8") as log:
        for name, command in steps():
            if only and name not in only:
                continue
            start = time.perf_counter()
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
            verdict = "FAILED" if done.returncode else "passed"
            heading = f"== {name} on {card}: {verdict} in {time.perf_counter() - start:.0f} s"
            for stream in (log, sys.stdout):
                errors = done.stderr if done.returncode else ""
                print(heading, done.stdout + errors, sep="\n", file=stream, flush=True)
            failed += [name] if done.returncode else []
    print(f"Failed: {', '.join(failed)}" if failed else f"All passed on {card}.")
    return int(bool(failed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="gpu-check", help="where results.txt goes")
    parser.add_argument("--only", nargs="+", choices=[name for name, _ in steps()])
    options = parser.parse_args()
    sys.exit(run_command("gpu-check", lambda: check(options.out, options.only)))
