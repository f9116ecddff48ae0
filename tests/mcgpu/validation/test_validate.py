import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mcgpu
from mcgpu.validation import PHOTONS, compare, reference, validate


def test_every_shipped_value_agrees(device, capsys):
    assert validate(device, photons=10**6)
    printed = capsys.readouterr().out
    assert "adding-doubling" in printed and "Giovanelli" in printed and device in printed


@pytest.mark.parametrize("column", range(4), ids=["n", "mua", "mus", "g"])
def test_a_one_percent_error_in_a_coefficient_is_caught(column):
    case = reference()["cases"]["three layer"]
    for layer in case["layers"]:
        layer[column] *= 1.01
    assert not all(row.agrees for row in compare("", case, photons=PHOTONS, device="cpu"))


def test_a_wrong_fresnel_branch_is_caught_despite_a_warm_compilation_cache(tmp_path):
    case = reference()["cases"]["Giovanelli"]
    assert all(row.agrees for row in compare("", case, photons=10**5, device="cpu"))
    shutil.copytree(Path(mcgpu.__file__).parent, tmp_path / "mcgpu")
    physics = tmp_path / "mcgpu/transport/physics.py"
    total_reflection = "if square > float32(0) else ONE"
    assert total_reflection in physics.read_text("utf-8")
    wrong = physics.read_text("utf-8").replace(total_reflection, total_reflection + " - ONE")
    physics.write_text(wrong, "utf-8")
    script = "from mcgpu.validation import validate; validate('cpu', photons=10**4)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    line = next(x for x in done.stdout.decode().splitlines() if x.startswith("Giovanelli"))
    assert line.endswith("DISAGREES")
