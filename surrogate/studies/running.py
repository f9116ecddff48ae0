"""Running a study by name, and writing its numbers and its figure."""

from __future__ import annotations

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from mcgpu.config import choice
from mcgpu.storage import require_free, staged
from surrogate.studies import STUDIES
from surrogate.studies.setup import Setup
from surrogate.training.fitting import one_thread

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure


def study(
    name: str,
    campaign: xr.Dataset | str | PathLike[str],
    reference: xr.Dataset | str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    repeats: int = 20,
    steps: int = 4000,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    progress: bool = False,
) -> tuple[pd.DataFrame, Figure]:
    """Run ``"parity"``, ``"size"``, ``"extrapolation"``, ``"alternatives"`` or ``"timing"``.

    Networks train for ``steps`` on ``campaign``. They are tested on ``reference``, which should
    be independent direct runs, or else on a tenth of the campaign. With ``out``, the table and
    the figure are also written there, as ``NAME.csv`` and ``NAME.png``.
    """
    module = import_module(f"surrogate.studies.{choice('study', name, STUDIES)}")
    paths = [Path(out, f"{name}.{suffix}") for suffix in ("csv", "png")] if out else []
    require_free(paths, overwrite)
    setup = Setup(campaign, reference, repeats, steps, seed, device, progress)
    with one_thread():
        table, figure = module.run(setup)
    if paths:
        with staged(paths[0], overwrite) as numbers, staged(paths[1], overwrite) as picture:
            table.to_csv(numbers, index=False, float_format="%.5g")
            figure.savefig(picture, dpi=130)
    return table, figure
