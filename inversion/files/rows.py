"""Rows of a table, gathered into scans by their labels, distances and times."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from inversion.files.scan import role_of
from mcgpu.errors import InputError
from mcgpu.tabular import Table

DISTANCE = ("sdd", "sds", "distance", "separation", "rho")
OPTICAL = (100, 30_000)  # nm
_MAX_VALUES = 2 * 10**8
Pairs = Iterator[tuple[str, xr.DataArray]]


def groups(labels: list[list[str]], length: int) -> list[tuple[str, np.ndarray]]:
    """Each distinct label, in order of appearance, with its rows."""
    names = [" ".join(cells) for cells in zip(*labels, strict=True)] or [""] * length
    rows = pd.Series(names).groupby(np.array(names), sort=False).indices
    return [(name, rows[name]) for name in dict.fromkeys(names)]


def on_grid(
    table: Table, coords: dict[str, np.ndarray], values: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Arrange rows on the grid of their coordinates, with NaN where a row is absent."""
    found = {dim: np.unique(along, return_inverse=True) for dim, along in coords.items()}
    shape = tuple(len(axis) for axis, _ in found.values())
    if np.prod(shape + values.shape[1:], dtype=float) > _MAX_VALUES:
        raise InputError(f"{table.source}: its {' and '.join(coords)} values do not form a grid")
    cube = np.full(shape + values.shape[1:], np.nan)
    cube[tuple(index for _, index in found.values())] = values
    return {dim: axis for dim, (axis, _) in found.items()}, cube


def with_row_details(
    scan: xr.DataArray, table: Table, label: str, rows: np.ndarray
) -> xr.DataArray:
    """Add the role that a scan's label gives, and the integration time in its rows."""
    if role := role_of(label):
        scan.attrs["role"] = role
    if (column := table.find("integration_time")) is not None:
        times = np.unique(table.numbers(column, "ms")[rows])
        if len(times) > 1:
            raise InputError(
                f"{table.source}: the scan {label!r} has several integration times; "
                "save each distance or exposure in a file of its own"
            )
        scan.attrs["integration_time_ms"] = float(times[0])
    return scan


def seconds(table: Table, column: int) -> np.ndarray:
    """A column of times: numbers, or ISO timestamps counted from the first."""
    if table.is_numeric(column):
        return table.numbers(column, "s")
    cells = [cell if "-" in cell[:5] else f"2000-01-01 {cell}" for cell in table.text(column)]
    stamps = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if stamps.hasnans:
        line = table.lines[int(stamps.isna().argmax())]
        raise InputError(f"{table.source}, line {line}: write times as seconds or in ISO 8601")
    return (stamps - stamps[0]).total_seconds().to_numpy()
