"""Spectra in a table: a column for each, a row for each, or a row for each point."""

import re
from typing import Any

import numpy as np
import pandas as pd

from inversion.files.across import by_row, with_wavelengths_across
from inversion.files.rows import (
    DISTANCE,
    OPTICAL,
    Pairs,
    groups,
    on_grid,
    seconds,
    with_row_details,
)
from inversion.files.scan import Scans, integration_time_ms, make_scan, named, role_of
from mcgpu.errors import InputError
from mcgpu.tabular import Table
from mcgpu.tabular.headings import split_unit

_WAVELENGTH = re.compile(r"(wave_?lengths?|wellenl\w+|longueur_d_onde|lambda)(_\d+)?|wave|wl|w|nm")
_LABELS = re.compile(r"(sample|phantom|subject|scan|spectrum)(_?(id|no|name))?|name|id|label")
_SIGNALS = ("signal", "reflectance", "r", "intensity", "counts", "value")
_JAZ = {"D": "dark", "R": "reference", "S": "sample", "P": "processed"}


def scans_in_table(table: Table, column: str | int | None = None) -> Scans:
    """Every scan in a table, or those in one of its columns."""
    axes = [i for i, key in enumerate(table.keys) if _WAVELENGTH.fullmatch(key)]
    across = with_wavelengths_across(table, axes)
    if across is not None:
        pairs = by_row(across)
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
    outside = (values < OPTICAL[0]) | (values > OPTICAL[1])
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
    elif re.search(r"\d ?%", name):  # a concentration, as in "Intralipid 2%"
        units = ""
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
    labels, coords, used = _identify(table, others, axis, wavelength)
    values = [i for i in others if i not in used and _holds_values(table, i, axis)]
    if chosen is not None:
        values = [chosen]
    elif labels or coords:
        values = [i for i in values if table.keys[i] in _SIGNALS] or values
    for i in values:
        name, attrs = _describe(table, i)
        numbers = table.numbers(i, gaps=True)
        for label, rows in groups(labels, len(table)):
            if len(rows) == 1 and label:
                raise InputError(
                    f"{table.source}, line {table.lines[rows[0]]} is the only row of {label!r}, "
                    "which is therefore no spectrum"
                )
            axes = {dim: along[rows] for dim, along in coords.items()}
            if coords or labels:
                axes, cube = on_grid(table, axes | {"wavelength": wavelength[rows]}, numbers[rows])
                scan = make_scan(axes.pop("wavelength"), cube, axes, **attrs)
            else:
                scan = make_scan(wavelength, numbers, {}, **attrs)
            scan = with_row_details(scan, table, label, rows)
            yield (f"{label} {name}".strip() if len(values) > 1 else label or name), scan


def _holds_values(table: Table, column: int, axis: int) -> bool:
    counter = table.keys[column] in ("pixel", "index", "integration_time")
    return table.is_numeric(column) and not counter and (column > axis or bool(table.names[column]))


def _identify(
    table: Table, columns: list[int], axis: int, wavelength: np.ndarray
) -> tuple[list[list[str]], dict[str, np.ndarray], set[int]]:
    """The columns that tell a long table's scans apart: labels, coordinates, and their indices."""
    distinct, counts = np.unique(wavelength, return_counts=True)
    repeats = len(distinct) < 0.9 * len(wavelength)  # spliced spectra repeat a few
    restarts = min((np.diff(wavelength) < 0).sum(), (np.diff(wavelength) > 0).sum())
    coords: dict[str, np.ndarray] = {}
    labels: list[list[str]] = []
    used = set()
    identity = pd.factorize(wavelength)[0]

    def refined(cells: Any) -> np.ndarray:
        return pd.factorize(identity * len(table) + pd.factorize(np.asarray(cells))[0])[0]

    if (distance := table.find(*DISTANCE)) is not None:
        coords["sdd"] = table.numbers(distance, "cm")
        identity, used = refined(coords["sdd"]), {distance}

    def rank(i: int) -> tuple[bool, bool, bool]:
        return not _LABELS.fullmatch(table.keys[i]), table.keys[i] != "time", table.is_numeric(i)

    for i in sorted(set(columns) - used, key=rank):
        is_label = bool(_LABELS.fullmatch(table.keys[i])) and (i < axis or not table.is_numeric(i))
        resolved = not repeats or identity.max() + 1 == len(table)
        if resolved and not is_label and (labels or coords or not restarts):
            continue
        cells = table.text(i)
        if table.is_numeric(i) and len(set(cells)) > max(counts.max(), restarts + 1):
            continue
        if table.keys[i] == "time":
            coords = {"time": seconds(table, i), **coords}
        elif (
            is_label or refined(cells).max() > identity.max() or len(set(cells)) == restarts + 1 > 1
        ):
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
