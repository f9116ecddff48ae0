"""JCAMP-DX files with uncompressed data, in one block or several linked ones."""

import re
from collections.abc import Iterator

import numpy as np
import xarray as xr

from inversion.files.scan import Scans, make_scan, named, role_of
from mcgpu.errors import InputError
from mcgpu.tabular.headings import conversion

_Block = dict[str, list[str]]


def read_jcamp(lines: list[str], source: str) -> Scans:
    """One scan for each block that holds data."""
    try:
        scans = named(_scan(block) for block in _blocks(lines))
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    if not scans:
        raise InputError(f"{source} has no XYDATA or XYPOINTS")
    # SpectraSuite writes the sample's raw counts under "processed", and labels all three as %.
    if {"processed", "dark", "reference"} <= set(scans) and scans["processed"].median() > 200:
        scans["processed"].attrs["role"] = "sample"
    for scan in scans.values():
        if scan.attrs.get("role") in ("sample", "dark", "white"):
            scan.attrs["units"] = "counts"
    return scans


def _blocks(lines: list[str]) -> Iterator[_Block]:
    """Each block, as the lines that belong to each of its labels."""
    block: _Block = {}
    label = ""
    for line in [*lines, "##END="]:
        line = line.partition("$$")[0].strip()
        if line.startswith("##"):
            label, _, value = line[2:].partition("=")
            label = re.sub(r"[ _/-]", "", label).upper().replace("XYPOINTS", "XYDATA")
            if label in ("TITLE", "END"):
                if "XYDATA" in block:
                    yield block
                block = {}
            block[label] = [value.strip()]
        elif line and block:
            block[label].append(line)


def _scan(block: _Block) -> tuple[str, xr.DataArray]:
    def text(label: str) -> str:
        return block.get(label, [""])[0]

    def number(label: str, default: float) -> float:
        return float(text(label).replace(",", ".") or default)

    rows = [_numbers(line, "," in text("FIRSTX") + text("LASTX")) for line in block["XYDATA"][1:]]
    if "++" in text("XYDATA"):
        y = np.array([value for row in rows for value in row[1:]])
        x = np.linspace(number("FIRSTX", np.nan), number("LASTX", np.nan), len(y))
    else:
        values = np.array([value for row in rows for value in row])
        x, y = values[::2] * number("XFACTOR", 1), values[1::2]
    if not len(x) == len(y) == number("NPOINTS", len(y)) or not np.isfinite(x).all():
        raise ValueError(f"NPOINTS is {text('NPOINTS')}, but {len(y)} values could be placed")
    factor = conversion(text("XUNITS") or "nm", "nm")
    if factor is None and text("XUNITS").upper() != "1/CM":
        raise ValueError(f"XUNITS is {text('XUNITS')!r}, which is not a wavelength")
    title = text("SAMPLEDESCRIPTION") or text("TITLE") or "value"
    name = re.sub(r"(?i)^(processed|dark|reference) spectrum$", lambda m: m[1].lower(), title)
    units = "%" if "%" in text("YUNITS") else text("YUNITS").lower()
    return name, make_scan(
        x * factor if factor else 1e7 / x,
        y * number("YFACTOR", 1),
        {},
        role=role_of(name, units) or role_of(units),
        units=units,
    )


def _numbers(line: str, decimal_comma: bool) -> list[float]:
    if decimal_comma:
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    cells = re.split(r"[\s,;]+|(?<=\d)(?=[-+])", line.strip(",; "))
    try:
        return [np.nan if cell == "?" else float(cell) for cell in cells]
    except ValueError:
        raise ValueError(f"cannot read {line[:30]!r}; export JCAMP-DX uncompressed") from None
