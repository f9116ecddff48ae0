"""A calibration as it is stored, and as the solver uses it."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from inversion.calibration.correction import Correction, at_columns
from inversion.forward.base import Forward, homogeneous_inputs, match
from inversion.kernels.lanes import Array
from mcgpu import storage
from mcgpu.errors import InputError
from mcgpu.model import Probe

if TYPE_CHECKING:
    from inversion.solver.model import Prediction

SHAPES = 3  # smooth ways in which the gain of one distance may change across the spectrum


class Calibration:
    """The gain at each distance and wavelength, a correction, and how far both can be trusted.

    ``calibrate`` makes one. It belongs to one instrument and one forward model.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset

    @property
    def drift(self) -> float:
        """The relative repeatability of the gain."""
        return float(self.dataset.attrs["drift"])

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Calibration:
        return cls(storage.load(path, "calibration"))

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        storage.save(self.dataset, path, overwrite)

    def describe(self) -> str:
        attrs = self.dataset.attrs
        if attrs["phantoms"] == 1:
            return f"1 phantom; assumed drift {self.drift:.1%}"
        return (
            f"{attrs['phantoms']} phantoms; drift {self.drift:.1%}; correction: "
            f"{attrs['correction']}; left-out phantoms predicted to {attrs['left_out_error']:.1%}"
        )

    def __repr__(self) -> str:
        return f"Calibration({self.describe()})"


class Instrument:
    """A calibration, or the lack of one, at the spectra's distances and wavelengths."""

    def __init__(
        self,
        calibration: Calibration | None,
        forward: Forward,
        sdd: np.ndarray,
        wavelength: np.ndarray,
        per_wavelength: bool,
        xp: Any,
    ) -> None:
        self.description = "none: the spectra are absolute"
        self.log_gain: Array | None = None  # (sdd, wavelength, 1)
        self.log_reference: Array = 0.0
        self.modes: Array | None = None  # (point, mode)
        self.correction: Correction | None = None
        self.property_errors: dict[str, float] = {}
        self._mismatch: Array | None = None
        self.unexplained = 0.0  # the relative error that left-out phantoms showed, of no known form
        self._xp = xp
        if calibration is None:
            return

        data, attrs = calibration.dataset, calibration.dataset.attrs
        _check_model(data, forward)
        rows = match("distance", sdd, data.sdd.values, "the calibration")
        columns = match("wavelength", wavelength, data.wavelength.values, "the calibration")

        def on_device(name: str, *order: str) -> Array:
            part = data.variables[name].isel(sdd=rows, wavelength=columns, missing_dims="ignore")
            return xp.asarray(part.transpose(*order, ...).values[..., None], np.float32, order="C")

        self.description = calibration.describe()
        self.log_gain, self._mismatch = on_device("log_gain"), on_device("mismatch")[..., None]
        self._ranges = on_device("log_musp_range"), on_device("log_r_range")
        self.unexplained = attrs["unexplained"]
        self.log_reference = self._ranges[1].mean(axis=0)
        self.property_errors = {x: e for x in ("mua", "musp") if (e := attrs[f"{x}_error"])}
        if attrs["correction"] != "none":
            scaling = attrs["centre"], attrs["half_width"], float(data.sdd.values.mean())
            self.correction = Correction(on_device("correction", "term"), *scaling)

        basis = gain_modes(len(sdd), np.ones(1) if per_wavelength else wavelength)
        if attrs["phantoms"] == 1:  # it drifted too; left-out phantoms have already counted that
            basis["drift"] *= np.sqrt(2)
        modes = np.concatenate([x * attrs[name] for name, x in basis.items()], axis=1)
        if modes.any():
            self.modes = xp.asarray(modes[:, modes.any(axis=0)], dtype=np.float32)

    def mismatch(self, prediction: Prediction) -> list[Array]:
        """Errors in log R that cancel for a sample like the phantoms and grow away from them."""
        if self._mismatch is None:
            return []
        xp, errors = self._xp, []
        now = xp.log(prediction.optics["musp"].value), prediction.log_r.value
        for x, known in zip(now, self._ranges, strict=True):
            low, high = at_columns(known, prediction.columns)
            errors.append(self._mismatch * (x - xp.minimum(xp.maximum(x, low), high)))
        return errors


def gain_modes(distances: int, wavelength: np.ndarray) -> dict[str, np.ndarray]:
    """How the gain may change between measurements, as (point, mode) for each named amplitude.

    "drift" moves everything, "coupling" one distance, and "colour" tilts and bends its spectrum.
    """
    each = np.eye(distances)
    flat = np.ones((len(wavelength), 1))
    across = (wavelength - wavelength.min()) / (np.ptp(wavelength) or 1)
    order = np.arange(1, SHAPES + 1)
    shapes = np.cos(np.pi * order * across[:, None]) / order
    return {
        "drift": np.kron(np.ones((distances, 1)), flat),
        "coupling": np.kron(each, flat) * (distances > 1),
        "colour": np.kron(each, shapes if len(wavelength) > 1 else flat),
    }


def phantom_inputs(forward: Forward, mua: Any, musp: Any, g: Any) -> list[np.ndarray]:
    inputs = homogeneous_inputs(forward, mua, musp, g, np.asarray)
    shape = np.broadcast_shapes(np.shape(mua), np.shape(musp))
    return [np.broadcast_to(inputs[name], shape).astype(np.float32) for name in forward.inputs]


def _check_model(data: xr.Dataset, forward: Forward) -> None:
    """A gain is a ratio to one forward model, and is wrong for any other."""
    attrs = data.attrs
    if Probe.from_config(attrs["probe"]) != forward.probe or attrs["n"] != forward.n:
        raise InputError("the calibration was made for another probe or refractive index")
    rows = match("distance", data.sdd.values, np.asarray(forward.sdd), "the forward model")
    log_r = forward.log_reflectance(*phantom_inputs(forward, *np.array(attrs["check_at"])))[0]
    if np.abs(log_r[rows] - data.check.values).max() > 0.002:
        raise InputError(
            f"the calibration was made with another forward model, {attrs['forward']}: "
            "calibrate again with this one"
        )
