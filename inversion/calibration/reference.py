"""Measured phantoms of known optical properties."""

from typing import Any

import numpy as np
import xarray as xr

from inversion.forward.base import match
from inversion.media.absorbers import require_range
from mcgpu.errors import InputError, number


class Reference:
    """One phantom, or several along a leading dimension, measured as the samples are.

    ``measured`` is (phantom, sdd, wavelength), where the first two may be left out. ``mua`` and
    ``musp`` (1/cm) and ``g`` are numbers, arrays or DataArrays that broadcast to (phantom,
    wavelength); DataArrays on other wavelengths are interpolated. ``drift`` is the relative
    repeatability of the gain from one measurement to the next, which several phantoms measure.
    """

    def __init__(
        self, measured: xr.DataArray, mua: Any, musp: Any, drift: float = 0.01, g: Any = 0.9
    ) -> None:
        leading = check_spectra("the reference", measured)
        if len(leading) > 1:
            raise InputError(f"the reference has more than one dimension of phantoms: {leading}")
        self.dim = leading[0] if leading else "phantom"
        if not leading:
            measured = measured.drop_vars(self.dim, errors="ignore").expand_dims(self.dim)
        self.measured = measured.transpose(self.dim, ..., "wavelength").astype(float).compute()
        self.drift = number("drift", drift, 0, 1)
        self.mua, self.musp, self.g = (
            self._on_grid(name, x) for name, x in (("mua", mua), ("musp", musp), ("g", g))
        )
        for name, fine, rule in (
            ("mua", np.isfinite(self.mua) & (self.mua >= 0), "finite and not negative"),
            ("musp", np.isfinite(self.musp) & (self.musp > 0), "finite and positive"),
            ("g", np.abs(self.g) < 1, "between -1 and 1"),
        ):
            if not fine.all():
                value = getattr(self, name)[~fine][0]
                raise InputError(f"the reference's {name} must be {rule}, not {value:g}")

    def __len__(self) -> int:
        return len(self.measured)

    def select(self, index: Any) -> "Reference":
        """The phantoms at these positions."""
        index = np.atleast_1d(index)
        mua, musp, g = self.mua[index], self.musp[index], self.g[index]
        return Reference(self.measured[index], mua, musp, self.drift, g)

    def at(self, sdd: np.ndarray | None, wavelength: np.ndarray) -> "Reference":
        """The part that spectra at these distances and wavelengths need."""
        index = match("wavelength", wavelength, self.measured.wavelength.values, "the reference")
        measured = self.measured.isel(wavelength=index)
        if sdd is not None and "sdd" in measured.dims and "sdd" in measured.coords:
            measured = measured.isel(
                sdd=match("distance", sdd, measured.sdd.values, "the reference")
            )
        mua, musp, g = (x[:, index] for x in (self.mua, self.musp, self.g))
        return Reference(measured, mua, musp, self.drift, g)

    def _on_grid(self, name: str, known: Any) -> np.ndarray:
        """(phantom, wavelength)."""
        wavelength = self.measured.wavelength.values
        shape = len(self), len(wavelength)
        try:
            if isinstance(known, xr.DataArray):
                known = self._labelled(f"the reference's {name}", known, wavelength)
            return np.array(np.broadcast_to(np.asarray(known, dtype=float), shape))
        except InputError:
            raise
        except (ValueError, TypeError):
            raise InputError(
                f"the reference's {name} must be numbers for {shape[0]} phantom(s) at "
                f"{shape[1]} wavelengths, not of shape {np.shape(known)}"
            ) from None

    def _labelled(self, name: str, known: xr.DataArray, wavelength: np.ndarray) -> np.ndarray:
        if self.dim in known.indexes and self.dim in self.measured.indexes:
            absent = self.measured.indexes[self.dim].difference(known.indexes[self.dim])
            if len(absent):
                raise InputError(f"{name} is not given for {self.dim} {absent[0]!r}")
            known = known.sel({self.dim: self.measured[self.dim].values})
        if "sdd" in known.dims and (known == known.isel(sdd=0)).all():
            known = known.isel(sdd=0)
        if "wavelength" not in known.dims:
            return known.values[..., None]
        known = known.transpose(..., "wavelength")
        if "wavelength" not in known.coords or np.array_equal(known.wavelength, wavelength):
            return known.values
        known = known.sortby("wavelength")
        grid = known.wavelength.values
        require_range(name, wavelength, grid[0], grid[-1])
        return np.apply_along_axis(lambda y: np.interp(wavelength, grid, y), -1, known.values)


def check_spectra(name: str, spectra: Any) -> list[Any]:
    """Refuse what is not a DataArray of spectra, and return its leading dimensions."""
    if not isinstance(spectra, xr.DataArray):
        raise InputError(f"{name} must be a DataArray, not a {type(spectra).__name__}")
    if "wavelength" not in spectra.dims or "wavelength" not in spectra.coords:
        raise InputError(f"{name} must have a dimension `wavelength` with coordinates in nm")
    if spectra.dtype.kind not in "fiu" or not spectra.size:
        raise InputError(f"{name} must hold numbers, and holds none")
    wavelength = spectra.coords.variables["wavelength"].values
    if wavelength.dtype.kind not in "fiu" or not (np.isfinite(wavelength) & (wavelength > 0)).all():
        raise InputError(f"the wavelengths of {name} must be positive numbers")
    if len(np.unique(wavelength)) < len(wavelength):
        raise InputError(f"a wavelength of {name} is given twice")
    return [dim for dim in spectra.dims if dim not in ("sdd", "wavelength")]


def distances(name: str, spectra: xr.DataArray, known: np.ndarray) -> np.ndarray:
    """The distances of spectra, which need not name them if they are all the model's."""
    if "sdd" in spectra.coords:
        sdd = spectra.coords.variables["sdd"]
        if sdd.dims not in ((), ("sdd",)) or sdd.dtype.kind not in "fiu":
            raise InputError(f"`sdd` of {name} must be a dimension of distances in cm")
        return np.atleast_1d(sdd.values).astype(float)
    if spectra.sizes.get("sdd", 1) != len(known):
        listed = ", ".join(f"{x:g}" for x in known)
        raise InputError(f"give {name} an `sdd` coordinate: the forward model has {listed} cm")
    return np.asarray(known, dtype=float)
