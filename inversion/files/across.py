"""Tables with a spectrum in each row, such as time series."""

import re

import numpy as np

from inversion.files.rows import (
    DISTANCE,
    OPTICAL,
    Pairs,
    groups,
    on_grid,
    seconds,
    with_row_details,
)
from inversion.files.scan import make_scan
from mcgpu.tabular import Table


def _heading_wavelengths(cells: list[str]) -> np.ndarray | None:
    """The wavelengths that end a row of headings, if it ends with a run of them."""
    found = []
    for cell in reversed(cells):
        match = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?) ?(nm)?", cell)
        if (
            not match
            or not OPTICAL[0] <= (value := float(match[1].replace(",", "."))) <= OPTICAL[1]
        ):
            break
        found.append(value)
    steps = np.diff(found)
    return np.array(found[::-1]) if len(found) > 4 and (all(steps > 0) or all(steps < 0)) else None


def with_wavelengths_across(table: Table, axes: list[int]) -> Table | None:
    """The table headed by its wavelengths, if they run along a row."""
    if any(table.is_numeric(i) for i in axes):
        return None
    if _heading_wavelengths(table.names) is not None:
        return table
    if len(table) < 2 or _heading_wavelengths(table.row(0)) is None:
        return None
    if table.is_numeric(0) and _heading_wavelengths(table.text(0)) is not None:
        return None
    return table.headed_by_first_row()


def by_row(table: Table) -> Pairs:
    """A spectrum in each row, after cells that give its name, time or distance."""
    wavelength = _heading_wavelengths(table.names)
    assert wavelength is not None
    leading = len(table.names) - len(wavelength)
    columns = range(leading, len(table.names))
    values = np.stack([table.numbers(i, gaps=True) for i in columns], axis=1)
    coords, labels = {}, []
    for i in range(leading):
        if table.keys[i] in DISTANCE:
            coords["sdd"] = table.numbers(i, "cm")
        elif table.keys[i] in ("time", "t", "timestamp") or _is_timestamp(table.row(0)[i]):
            coords = {"time": seconds(table, i), **coords}
        elif table.keys[i] != "integration_time" and (
            table.names[i] or leading == 1 or not table.is_numeric(i)
        ):
            labels.append(table.text(i))
    if "time" in coords and "sdd" not in coords and not labels:
        coords["time"] = _untied(coords["time"])
    for label, rows in groups(labels, len(table)):
        axes = {dim: along[rows] for dim, along in coords.items()}
        if not axes and not label and len(rows) > 1:
            axes = {"frame": np.arange(len(rows))}
        if axes and len(set(zip(*axes.values(), strict=True))) == len(rows):
            axes, cube = on_grid(table, axes, values[rows])
            scans = [make_scan(wavelength, cube, axes)]
        else:
            each = [{"sdd": coords["sdd"][[row]]} if "sdd" in axes else {} for row in rows]
            scans = [
                make_scan(wavelength, values[[row]] if sdd else values[row], sdd)
                for row, sdd in zip(rows, each, strict=True)
            ]
        for scan in scans:
            yield label or "value", with_row_details(scan, table, label, rows)


def _is_timestamp(cell: str) -> bool:
    return bool(re.fullmatch(r"(\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d.*", cell))


def _untied(times: np.ndarray) -> np.ndarray:
    """Spread frames evenly over the recording where the clock is too coarse to separate them."""
    coarse = np.diff(times).min(initial=1) == 0 and times[-1] > times[0]
    return np.linspace(times[0], times[-1], len(times)) if coarse else times
