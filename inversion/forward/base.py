"""What the solver asks of a forward model."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

import numpy as np

from mcgpu.errors import InputError
from mcgpu.model import Probe

Array = Any
T = TypeVar("T")


class Forward(Protocol):
    """Tables, networks and diffusion theory all have this shape.

    The methods take one float32 array for each name in ``inputs``. The arrays broadcast together,
    and are all NumPy or all CuPy. A model whose domain or cost depends on the distances in use
    may also offer ``select(index)``, which returns the model for those distances alone.
    """

    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def sdd(self) -> np.ndarray: ...

    @property
    def probe(self) -> Probe: ...

    @property
    def n(self) -> float: ...

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """The box around the domain."""

    @property
    def error(self) -> float:
        """The relative RMS error of R inside the domain."""

    def contains(self, *x: Array) -> Array:
        """Whether the model holds at each point."""

    def log_reflectance(self, *x: Array) -> tuple[Array, Array]:
        """log R as (sdd, ...) and its derivatives as (input, sdd, ...), finite everywhere."""


def homogeneous_inputs(forward: Forward, mua: T, musp: T, g: T, constant: Any) -> dict[str, T]:
    """The inputs that make ``forward`` a uniform half-space; ``constant`` wraps a number.

    Two equal layers are one, wherever their boundary lies.
    """
    inputs = {"mua": mua, "mua_epidermis": mua, "mua_dermis": mua, "musp": musp, "g": g}
    if "thickness" in forward.inputs:
        inputs["thickness"] = constant(float(np.sqrt(np.prod(forward.bounds["thickness"]))))
    unknown = [name for name in forward.inputs if name not in inputs]
    if unknown:
        raise InputError(f"the forward model takes {unknown[0]!r}, which no medium supplies")
    return inputs


def absorption_limit(forward: Forward) -> float:
    """The highest mua of the bulk that the model covers, in 1/cm."""
    return forward.bounds["mua" if "mua" in forward.bounds else "mua_dermis"][1]


def match(name: str, wanted: np.ndarray, known: np.ndarray, owner: str) -> np.ndarray:
    """The index in ascending or descending ``known`` of each ``wanted`` distance or wavelength."""
    order = np.argsort(known)
    ascending = known[order]
    index = order[np.searchsorted((ascending[1:] + ascending[:-1]) / 2, wanted)]
    missing = ~(np.abs(known[index] - wanted) <= 1e-6 * np.abs(wanted))
    if missing.any():
        has = ", ".join(f"{x:g}" for x in ascending)
        if len(known) > 12:
            has = f"{len(known)} from {ascending[0]:g} to {ascending[-1]:g}"
        raise InputError(
            f"mismatched {name}s: {wanted[missing][0]:g} is not among those of {owner} ({has})"
        )
    return index
