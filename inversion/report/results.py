"""A folder of results, whose files appear together or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

import xarray as xr

from inversion.report.summary import scores, write_csv, write_curves_csv, write_validation_csv
from mcgpu import storage
from mcgpu.errors import InputError

RESULTS = ("results.zarr", "results.csv", "report.html", "curves.csv")
VALIDATION = ("validation.zarr", "validation.csv", "fits.png", "recovery.png")
_MAX_CURVE_ROWS = 200_000


def write_results(
    result: xr.Dataset,
    folder: str | PathLike[str],
    measured: xr.DataArray | None = None,
    *,
    title: str = "Fit",
    plots: int = 16,
    overwrite: bool = False,
) -> None:
    """Write results.zarr, results.csv, report.html and, up to 200,000 rows, curves.csv.

    ``measured`` are the spectra that were fitted, unless the result holds them already.
    The report draws at most ``plots`` fits.
    """
    from inversion.report.page import render

    if measured is not None:
        result = result.assign(measured=measured)
    if "measured" not in result:
        raise InputError("the report needs the spectra that were fitted, as `measured`")
    curves = result["status"].size * result.sizes["wavelength"] <= _MAX_CURVE_ROWS
    require_free(folder, RESULTS, overwrite)
    with outputs(folder, RESULTS if curves else RESULTS[:3], overwrite) as (
        store,
        table,
        page,
        *rest,
    ):
        storage.save(result, store)
        write_csv(result, table)
        page.write_text(render(result, title, plots), "utf-8")
        if curves:
            write_curves_csv(result, *rest)
    if not curves:
        Path(folder, "curves.csv").unlink(missing_ok=True)


def write_validation(
    validation: xr.Dataset, measured: xr.DataArray, folder: str | PathLike[str], overwrite: bool
) -> str:
    """Write the outcome of ``every_reference`` with its two figures, and return its scores."""
    from matplotlib.figure import Figure

    from inversion.report.figures import plot_phantom_fits, plot_recovery

    with outputs(folder, VALIDATION, overwrite) as (store, table, fits, recovery):
        storage.save(validation.assign_attrs(storage.provenance("validation")), store)
        write_validation_csv(validation, table)
        plot_phantom_fits(validation, measured, Figure()).savefig(fits, dpi=130)
        plot_recovery(validation, Figure()).savefig(recovery, dpi=130)
    return scores(validation)


def require_free(folder: str | PathLike[str], names: Sequence[str], overwrite: bool) -> None:
    """Refuse, before any work is done, to replace earlier results unasked."""
    storage.require_free([Path(folder, name) for name in names], overwrite)


@contextmanager
def outputs(
    folder: str | PathLike[str], names: Sequence[str], overwrite: bool
) -> Iterator[list[Path]]:
    """Yield a scratch path for each name; on success they all move into ``folder``."""
    with ExitStack() as stack:
        yield [stack.enter_context(storage.staged(Path(folder, n), overwrite)) for n in names]
