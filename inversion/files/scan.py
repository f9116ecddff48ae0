"""A scan: a DataArray along ascending wavelength, with what its file says about it."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from mcgpu.errors import InputError
from mcgpu.tabular.headings import conversion

Scans = dict[str, xr.DataArray]

COORDINATE_UNITS = {"wavelength": "nm", "sdd": "cm", "time": "s"}

_ROLES = {
    "dark": r"dark( spectrum)?|background",
    "white": r"white( reference)?|ref|reference( spectrum)?",
    "sample": r"sample|scope|raw",
    "processed": r"processed|reflect(ance|ion)|transmi(ttance|ssion)|abs(orbance)?|%[tr]",
}
_INTEGRATION = re.compile(
    r"(?:int[eé\ufffd]gr|exposure)[^:;=\t\d]*[:;=,\t]\s*(\d[\d.,]*(?:e[-+]?\d+)?)\s*([a-zμµ]*)"
    r"|\btime:(\d+)(ms)\b",
    re.I,
)


def make_scan(
    wavelength: np.ndarray, values: np.ndarray, leading: dict[str, np.ndarray], **attrs: Any
) -> xr.DataArray:
    """Label ``values`` of shape (*leading, wavelength). Unknown attributes are left out."""
    order = np.argsort(wavelength, kind="stable")
    coords = {
        name: (name, axis, {"units": COORDINATE_UNITS.get(name, "1")})
        for name, axis in {**leading, "wavelength": wavelength[order]}.items()
    }
    known = {name: value for name, value in attrs.items() if value}
    return xr.DataArray(values[..., order], coords, list(coords), attrs=known)


def named(pairs: Iterable[tuple[str, xr.DataArray]]) -> Scans:
    """A dict that keeps every scan, numbering any names that repeat."""
    scans: Scans = {}
    repeats: dict[str, int] = {}
    for name, scan in pairs:
        unique = name
        while unique in scans:
            repeats[name] = repeats.get(name, 1) + 1
            unique = f"{name} ({repeats[name]})"
        scans[unique] = scan.rename(unique)
    return scans


def role_of(name: str, units: str = "") -> str | None:
    """Sample, dark, white or processed, if a scan's name or its units say so."""
    for role, pattern in _ROLES.items():
        if re.fullmatch(pattern, name.strip(), re.I):
            return role
    return "processed" if "%" in units or units.lower() == "absorbance" else None


def integration_time_ms(header: Iterable[str]) -> float | None:
    """The integration time that an instrument's header states; milliseconds if it has no unit."""
    for line in header:
        if match := _INTEGRATION.search(line):
            bracketed = re.findall(r"[(\[](\w+)[)\]]", match[0])
            factors = [conversion(unit, "ms") for unit in [*bracketed, match[2] or "ms"]]
            try:
                value = float((match[1] or match[3]).rstrip(",").replace(",", "."))
            except ValueError:
                raise InputError(f"cannot read the integration time in {line!r}") from None
            return value * next(filter(None, factors), 1.0)
    return None
