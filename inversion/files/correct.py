"""From raw counts to a signal in proportion to reflectance."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from mcgpu.errors import InputError

_FULL_SCALES = (4095, 16383, 65535)  # of 12-, 14- and 16-bit converters
_PLATEAU = 3  # adjacent pixels


def correct(
    sample: xr.DataArray,
    dark: xr.DataArray | Sequence[xr.DataArray] = (),
    white: xr.DataArray | None = None,
    saturation: float | None = None,
) -> xr.DataArray:
    """Return (sample − dark) / (white − dark), each divided by its integration time.

    Without ``white`` the result is in counts per ms. ``dark`` may be several scans: those with a
    spectrum's own integration time are averaged, and otherwise the dark level is interpolated
    between times. Saturated pixels, and those where the white is not above the dark, are NaN.
    """
    darks = [dark] if isinstance(dark, xr.DataArray) else list(dark)
    timed = _time(sample) is not None and (white is None or _time(white) is not None)

    def rate(scan: xr.DataArray) -> xr.DataArray:
        net = mask_saturated(scan, saturation)
        if darks:
            net = net - _dark_level(scan, darks)
        return net / scan.attrs["integration_time_ms"] if timed else net

    signal, units = rate(sample), "counts/ms" if timed else sample.attrs.get("units")
    if white is not None:
        lamp = _like(rate(white), sample, "white")
        signal, units = signal / lamp.where(lamp > 0), "1"
    signal = signal.transpose(..., *sample.dims).rename(sample.name)
    signal.attrs = {"role": "processed"} | ({"units": units} if units else {})
    return signal


def mask_saturated(scan: xr.DataArray, level: float | None = None) -> xr.DataArray:
    """Set to NaN the pixels at or above ``level``, which defaults to the one in the scan's file.

    Without either, a spectrum is taken to be clipped where it peaks at a converter's full scale,
    or where adjacent pixels share its maximum.
    """
    level = level or scan.attrs.get("saturation")
    if level:
        return scan.where(scan < level)
    scan = scan.transpose(..., "wavelength")
    if scan.sizes["wavelength"] < _PLATEAU:
        return scan
    peak = np.fmax.reduce(scan.values, axis=-1, keepdims=True)
    top = scan.values == peak
    runs = np.lib.stride_tricks.sliding_window_view(top, _PLATEAU, axis=-1).all(-1)
    flat = (
        runs.any(-1, keepdims=True) & ~top.all(-1, keepdims=True) & (peak > 0.9 * _FULL_SCALES[0])
    )
    return scan.where(~(top & (flat | np.isin(peak, _FULL_SCALES))))


def _time(scan: xr.DataArray) -> float | None:
    return scan.attrs.get("integration_time_ms")


def _dark_level(scan: xr.DataArray, darks: list[xr.DataArray]) -> xr.DataArray:
    """The dark signal at a scan's integration time: an offset, plus a current times that time."""
    time = _time(scan)
    levels = xr.concat([_like(dark, scan, "dark") for dark in darks], "dark")
    times = np.array([_time(dark) or time or 0 for dark in darks])
    matching = np.isclose(times, time or times[0], rtol=1e-3)
    if time is None and not matching.all():
        raise InputError(f"{scan.name} states no integration time, so no dark can be chosen for it")
    if matching.any():
        return levels[matching].mean("dark", skipna=False)
    if np.ptp(times) == 0:
        raise InputError(
            f"{scan.name} was integrated for {time:g} ms but the dark for {times[0]:g} ms; "
            "give a dark with the same time, or darks with two different times"
        )
    spread = times - times.mean()
    weights = 1 / len(times) + (time - times.mean()) * spread / (spread @ spread)
    return (levels * xr.DataArray(weights, dims="dark")).sum("dark", skipna=False)


def _like(other: xr.DataArray, scan: xr.DataArray, what: str) -> xr.DataArray:
    """A dark or white on the pixels and distances of ``scan``, averaged over its own frames."""
    ours, theirs = scan["wavelength"].values, other["wavelength"].values
    if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=0, atol=0.02):
        raise InputError(
            f"the wavelengths of {scan.name} ({_span(ours)}) do not match "
            f"those of the {what} {other.name} ({_span(theirs)})"
        )
    if "sdd" in other.dims:
        try:
            other = other.sel(sdd=scan["sdd"], method="nearest", tolerance=1e-6)
        except KeyError:
            raise InputError(f"the {what} {other.name} lacks a distance of {scan.name}") from None
        other = other.assign_coords(sdd=scan["sdd"])
    frames = [dim for dim in other.dims if dim not in ("sdd", "wavelength")]
    return other.mean(frames, skipna=False).assign_coords(wavelength=scan["wavelength"])


def _span(wavelength: np.ndarray) -> str:
    return f"{len(wavelength)} from {wavelength[0]:g} to {wavelength[-1]:g} nm"
