"""Spectra in a table: a column for each, a row for each, or a row for each point."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inversion.files.scan import Scans, integration_time_ms, make_scan, named, role_of
from mcgpu.errors import InputError
from mcgpu.tabular import Table
from mcgpu.tabular.headings import split_unit

_WAVELENGTH = re.compile(r"(wave_?lengths?|wellenl\w+|longueur_d_onde|lambda)(_\d+)?|wave|wl|w|nm")
_DISTANCE = ("sdd", "sds", "distance", "separation", "rho")
_LABELS = re.compile(r"(sample|phantom|subject|scan|spectrum)(_?(id|no|name))?|name|id|label")
_SIGNALS = ("signal", "reflectance", "r", "intensity", "counts", "value")
_JAZ = {"D": "dark", "R": "reference", "S": "sample", "P": "processed"}
_OPTICAL = (100, 30_000)  # nm
_MAX_VALUES = 2 * 10**8

Pairs = Iterator[tuple[str, xr.DataArray]]


def scans_in_table(table: Table, column: str | int | None = None) -> Scans:
    """Every scan in a table, or those in one of its columns."""
    axes = [i for i, key in enumerate(table.keys) if _WAVELENGTH.fullmatch(key)]
    across = _with_wavelengths_across(table, axes)
    if across is not None:
        pairs = _by_row(across)
    elif len(axes) > 1:
        pairs = _side_by_side(table, axes)
    else:
        pairs = _by_column(table, axes[0] if axes else _unnamed_axis(table), column)
    scans = named(pairs)
    if column is not None and (across is not None or len(axes) > 1):
        raise InputError(f"{table.source}: choose among its scans, {', '.join(scans)}, not columns")
    if not scans:
        raise InputError(f"{table.source} has wavelengths but no column of values")
    if time := integration_time_ms(table.preamble):
        for scan in scans.values():
            scan.attrs.setdefault("integration_time_ms", time)
    return scans


def _unnamed_axis(table: Table) -> int:
    """The first column of numbers, unless it is a saved index or a count of pixels."""
    for i, key in enumerate(table.keys):
        if table.is_numeric(i) and key not in ("pixel", "pixels", "index"):
            return i
    raise InputError(f"{table.source} has no column of wavelengths")


def _wavelengths(table: Table, column: int, gaps: bool = False) -> np.ndarray:
    values = table.numbers(column, "nm", gaps)
    outside = (values < _OPTICAL[0]) | (values > _OPTICAL[1])
    if outside.any():
        raise InputError(
            f"{table.source}, line {table.lines[outside.argmax()]}: {values[outside][0]:g} is not "
            "a wavelength in nm; head the column `wavelength`, with its unit if that is not nm"
        )
    return values


def _describe(table: Table, column: int) -> tuple[str, dict[str, Any]]:
    """A column's name as a scan, with its units and role."""
    name, units = table.names[column], table.units[column]
    if "".join(table.names) in ("WDRSP", "WSP", "WDSP", "WRSP", "WP", "WS"):
        name = _JAZ[name]
    bare = split_unit(name)[0]
    if re.fullmatch(r"abs(orbance)?", bare, re.I):
        units = "absorbance"
    elif "%" in name + units:
        units = "%"
    elif bare.lower() == "counts":
        units = "counts"
    return name or "value", {"units": units, "role": role_of(bare, units)}


def _side_by_side(table: Table, axes: list[int]) -> Pairs:
    """Scans that each have their own column of wavelengths, as Cary instruments write them."""
    for axis, end in zip(axes, [*axes[1:], len(table.names)], strict=True):
        wavelength = _wavelengths(table, axis, gaps=True)
        used = np.isfinite(wavelength)
        for i in filter(table.is_numeric, range(axis + 1, end)):
            name, attrs = _describe(table, i)
            values = table.numbers(i, gaps=True)[used]
            yield table.groups[axis] or name, make_scan(wavelength[used], values, {}, **attrs)


def _by_column(table: Table, axis: int, column: str | int | None) -> Pairs:
    """Wavelengths down one column: once in a wide table, and once for each scan in a long one."""
    wavelength = _wavelengths(table, axis)
    chosen = table.require(column) if isinstance(column, str) else column
    others = [i for i in range(len(table.names)) if i not in (axis, chosen)]
    labels, coords, used = _identify(table, others, wavelength)
    values = [i for i in others if i not in used and _holds_values(table, i, axis)]
    if chosen is not None:
        values = [chosen]
    elif labels or coords:
        values = [i for i in values if table.keys[i] in _SIGNALS] or values
    for i in values:
        name, attrs = _describe(table, i)
        numbers = table.numbers(i, gaps=True)
        for label, rows in _groups(labels, len(table)):
            axes = {dim: along[rows] for dim, along in coords.items()}
            if coords or labels:
                axes, cube = _cube(table, axes | {"wavelength": wavelength[rows]}, numbers[rows])
                scan = make_scan(axes.pop("wavelength"), cube, axes, **attrs)
            else:
                scan = make_scan(wavelength, numbers, {}, **attrs)
            scan = _with_row_details(scan, table, label, rows)
            yield (f"{label} {name}".strip() if len(values) > 1 else label or name), scan


def _holds_values(table: Table, column: int, axis: int) -> bool:
    counter = table.keys[column] in ("pixel", "index", "integration_time")
    return table.is_numeric(column) and not counter and (column > axis or bool(table.names[column]))


def _identify(
    table: Table, columns: list[int], wavelength: np.ndarray
) -> tuple[list[list[str]], dict[str, np.ndarray], set[int]]:
    """The columns that tell a long table's scans apart: labels, coordinates, and their indices."""
    distinct, counts = np.unique(wavelength, return_counts=True)
    repeats = len(distinct) < 0.9 * len(wavelength)  # spliced spectra repeat a few
    coords, labels, used = {}, [], set()
    identity = pd.factorize(wavelength)[0]

    def refined(cells: Any) -> np.ndarray:
        return pd.factorize(identity * len(table) + pd.factorize(np.asarray(cells))[0])[0]

    if (distance := table.find(*_DISTANCE)) is not None:
        coords["sdd"] = table.numbers(distance, "cm")
        identity, used = refined(coords["sdd"]), {distance}

    def rank(i: int) -> tuple[bool, bool, bool]:
        return not _LABELS.fullmatch(table.keys[i]), table.keys[i] != "time", table.is_numeric(i)

    for i in sorted(set(columns) - used, key=rank):
        is_label = bool(_LABELS.fullmatch(table.keys[i]))
        if not is_label and (not repeats or identity.max() + 1 == len(table)):
            continue
        cells = table.text(i)
        if len(set(cells)) > counts.max():
            continue
        if table.keys[i] == "time":
            coords = {"time": _seconds(table, i), **coords}
        elif is_label or refined(cells).max() > identity.max():
            labels.append(cells)
        else:
            continue
        identity, used = refined(cells), used | {i}
    if repeats and identity.max() + 1 < len(table):
        line = table.lines[int(pd.Series(identity).duplicated().argmax())]
        raise InputError(
            f"{table.source}, line {line} repeats a wavelength, and no column tells the scans apart"
        )
    return labels, coords, used


def _groups(labels: list[list[str]], length: int) -> list[tuple[str, np.ndarray]]:
    """Each distinct label, in order of appearance, with its rows."""
    names = [" ".join(cells) for cells in zip(*labels, strict=True)] or [""] * length
    rows = pd.Series(names).groupby(np.array(names), sort=False).indices
    return [(name, rows[name]) for name in dict.fromkeys(names)]


def _cube(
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


def _with_row_details(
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


def _heading_wavelengths(cells: list[str]) -> np.ndarray | None:
    """The wavelengths that end a row of headings, if it ends with a run of them."""
    found = []
    for cell in reversed(cells):
        match = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?) ?(nm)?", cell)
        if (
            not match
            or not _OPTICAL[0] <= (value := float(match[1].replace(",", "."))) <= _OPTICAL[1]
        ):
            break
        found.append(value)
    steps = np.diff(found)
    return np.array(found[::-1]) if len(found) > 4 and (all(steps > 0) or all(steps < 0)) else None


def _with_wavelengths_across(table: Table, axes: list[int]) -> Table | None:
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


def _by_row(table: Table) -> Pairs:
    """A spectrum in each row, after cells that give its name, time or distance."""
    wavelength = _heading_wavelengths(table.names)
    assert wavelength is not None
    leading = len(table.names) - len(wavelength)
    columns = range(leading, len(table.names))
    values = np.stack([table.numbers(i, gaps=True) for i in columns], axis=1)
    coords, labels = {}, []
    for i in range(leading):
        if table.keys[i] in _DISTANCE:
            coords["sdd"] = table.numbers(i, "cm")
        elif table.keys[i] in ("time", "t", "timestamp") or _is_timestamp(table.row(0)[i]):
            coords = {"time": _seconds(table, i), **coords}
        elif table.keys[i] != "integration_time" and (
            table.names[i] or leading == 1 or not table.is_numeric(i)
        ):
            labels.append(table.text(i))
    if "time" in coords and "sdd" not in coords and not labels:
        coords["time"] = _untied(coords["time"])
    for label, rows in _groups(labels, len(table)):
        axes = {dim: along[rows] for dim, along in coords.items()}
        if not axes and not label and len(rows) > 1:
            axes = {"frame": np.arange(len(rows))}
        if axes and len(set(zip(*axes.values(), strict=True))) == len(rows):
            axes, cube = _cube(table, axes, values[rows])
            scans = [make_scan(wavelength, cube, axes)]
        else:
            each = [{"sdd": coords["sdd"][[row]]} if "sdd" in axes else {} for row in rows]
            scans = [
                make_scan(wavelength, values[[row]] if sdd else values[row], sdd)
                for row, sdd in zip(rows, each, strict=True)
            ]
        for scan in scans:
            yield label or "value", _with_row_details(scan, table, label, rows)


def _is_timestamp(cell: str) -> bool:
    return bool(re.fullmatch(r"(\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d.*", cell))


def _seconds(table: Table, column: int) -> np.ndarray:
    """A column of times: numbers, or ISO timestamps counted from the first."""
    if table.is_numeric(column):
        return table.numbers(column, "s")
    cells = [cell if "-" in cell[:5] else f"2000-01-01 {cell}" for cell in table.text(column)]
    stamps = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if stamps.hasnans:
        line = table.lines[int(stamps.isna().argmax())]
        raise InputError(f"{table.source}, line {line}: write times as seconds or in ISO 8601")
    return (stamps - stamps[0]).total_seconds().to_numpy()


def _untied(seconds: np.ndarray) -> np.ndarray:
    """Spread frames evenly over the recording where the clock is too coarse to separate them."""
    coarse = np.diff(seconds).min(initial=1) == 0 and seconds[-1] > seconds[0]
    return np.linspace(seconds[0], seconds[-1], len(seconds)) if coarse else seconds
