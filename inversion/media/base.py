"""What the solver asks of a medium."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inversion.forward.base import Forward
from inversion.kernels.lanes import Array
from mcgpu.config import check_keys
from mcgpu.dual import Dual
from mcgpu.errors import InputError, number

Basis = Mapping[str, Array]  # fixed spectra, each of shape (wavelength, any)
Values = Mapping[str, Dual]  # of shape (1, spectrum), or (wavelength, spectrum)


@dataclass(frozen=True)
class Quantity:
    """Something that a fit reports. Its limits are symmetric in the logarithm if ``log``."""

    name: str
    long_name: str
    units: str
    low: float = 0.0
    high: float = math.inf
    log: bool = False
    # For a curve: the relative standard deviation of what its formula cannot follow.
    ripple: float = 0.0


@dataclass(frozen=True)
class Parameter(Quantity):
    """A quantity that is fitted between ``low`` and ``high``, or fixed if they are equal."""

    # Whether ending on the low and the high bound is an answer rather than a problem.
    soft: tuple[bool, bool] = (False, False)
    # The search spreads its candidates over this many decades below ``high``; 0 is evenly.
    decades: float = 0.0
    # The search starts in this many parts of the range, if the cost has a minimum in each.
    basins: int = 1
    # What is known beforehand, as a mean and a standard deviation (of the logarithm, if ``log``).
    prior: tuple[float, float] | None = None
    # A standard deviation added to the result's, for what the medium leaves out.
    error: float = 0.0


class Medium(ABC):
    """A few parameters that set the forward model's inputs at every wavelength."""

    absorbers: tuple[str, ...] = ()  # the quantities reported together as `concentration`
    per_wavelength = False  # whether each wavelength is a fit of its own
    ripple = 0.0  # of musp

    def __init__(self, bounds: Mapping[str, Any] | None, fixed: Mapping[str, float] | None) -> None:
        self.bounds = {} if bounds is None else bounds
        self.fixed = {} if fixed is None else fixed

    @abstractmethod
    def basis(self, wavelength: np.ndarray) -> dict[str, np.ndarray]:
        """The fixed spectra that ``optics`` combines. The solver may average them over bands."""

    @abstractmethod
    def default_parameters(self, basis: Basis, forward: Forward) -> list[Parameter]:
        """The parameters, with bounds that reach just past the forward model's domain."""

    @abstractmethod
    def optics(self, p: Values, basis: Basis, forward: Forward) -> dict[str, Dual]:
        """The forward model's inputs, and "mua" and "musp" of the bulk."""

    def adjust(self, log_r: Dual, p: Values, optics: Values, slopes: Mapping[str, Array]) -> Dual:
        """Add to log R what the forward model's inputs cannot express; ``slopes`` are its own."""
        return log_r

    def derived(self, p: Values, basis: Basis) -> dict[Quantity, Dual]:
        """Quantities to report beside the parameters."""
        return {}

    def curves(self) -> list[Quantity]:
        """The entries of ``optics`` to report at each wavelength."""
        return [
            Quantity("mua", "absorption coefficient", "1/cm"),
            Quantity(
                "musp", "reduced scattering coefficient", "1/cm", log=True, ripple=self.ripple
            ),
        ]

    def complete(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Translate the values by which users describe a sample into those of the parameters."""
        return dict(values)

    def parameters(self, basis: Basis, forward: Forward) -> list[Parameter]:
        """The default parameters, with the user's bounds and fixed values."""
        parameters = {p.name: p for p in self.default_parameters(basis, forward)}
        for name, limits in check_keys(self.bounds, parameters, "bounds").items():
            if np.shape(limits) != (2,):
                raise InputError(f"bounds: {name} must be [low, high], not {limits!r}")
            old = parameters[name]
            low = _allowed(old, f"the low bound of {name}", limits[0])
            high = number(f"the high bound of {name}", limits[1], low, above=True)
            soft = (old.soft[0] and low <= old.low, old.soft[1] and high >= old.high)
            parameters[name] = replace(old, low=low, high=high, soft=soft)
        for name, given in check_keys(self.fixed, parameters, "fixed").items():
            value = _allowed(parameters[name], name, given)
            parameters[name] = replace(parameters[name], low=value, high=value)
        if all(p.low == p.high for p in parameters.values()):
            raise InputError("every parameter is fixed, so there is nothing to fit")
        return list(parameters.values())


def _allowed(parameter: Parameter, name: str, value: Any) -> float:
    signed = parameter.name.endswith("_power")
    return number(name, value, -math.inf if signed else 0, above=parameter.log)
