import subprocess
import sys

import numpy as np
import pandas as pd

import mcgpu
from inversion.cli import main


def test_the_demo_recovers_its_phantoms_and_leaves_a_study_that_needs_no_torch(tmp_path):
    assert main(["demo", "--out", str(tmp_path), "--quick"]) == 0
    assert not list(tmp_path.glob(".*"))
    validation = mcgpu.load(tmp_path / "validation.zarr")
    assert validation.model.values.tolist() == ["table", "network-table"]
    for name in ("mua", "musp"):
        error = abs(validation[f"{name}_mean"] / validation[f"{name}_true"] - 1)
        assert (error.mean(["reference", "phantom"]) < 0.04).all()
    assert main(["demo", "--out", str(tmp_path), "--quick"]) == 1

    study = tmp_path / "study.yaml"
    study.write_text(
        study.read_text().replace(
            "{table: table.zarr}",
            "{network: network.npz}\nprobe: {rings: {sdd: [0.14, 0.24, 0.34], n_above: 1.452}}",
            1,
        )
    )
    script = """
import sys, mcgpu, inversion.cli
mcgpu.reflectance(1, 100, 0.9, probe=mcgpu.Probe.rings([0.1]), photons=1000)
status = inversion.cli.main(["fit", "study.yaml", "--out", "again", "--plots", "0"])
sys.exit(status or "torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "again/results.csv")["hbo2 (uM)"]
    np.testing.assert_allclose(found, pd.read_csv(tmp_path / "recipes.csv").hbo2_uM, rtol=0.1)
