"""A stack of plane layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mcgpu.errors import InputError, number
from mcgpu.model.phase import Phase

MAX_LAYERS = 1000
SEMI_INFINITE = 1e8
"""MCML's spelling of an infinite thickness, in cm."""

LIMITS = {
    "n": (0.01, 100.0),
    "mua": (0.0, 1e9),
    "mus": (0.0, 1e9),
    "g": (-1.0, 1.0),
    "thickness": (0.0, math.inf),
}


@dataclass(frozen=True)
class Layer:
    """A plane layer: index ``n``, ``mua`` and ``mus`` in 1/cm, ``thickness`` in cm.

    It scatters by Henyey-Greenstein with anisotropy ``g``, or by a tabulated ``phase``, whose
    mean cosine then becomes ``g``. With ``mua = mus = 0`` it is glass.
    """

    n: float
    mua: float
    mus: float
    g: float
    thickness: float
    phase: Phase | None

    def __init__(
        self,
        n: float,
        mua: float,
        mus: float,
        g: float | None = None,
        thickness: float = math.inf,
        phase: Phase | None = None,
    ) -> None:
        if phase is not None:
            if g not in (None, phase.g):
                raise InputError("a layer takes g or phase, not both")
            g = phase.g
        elif g is None and mus != 0:
            raise InputError("a layer that scatters needs g or phase")
        values = {"n": n, "mua": mua, "mus": mus, "g": g or 0.0, "thickness": thickness}
        for name, value in values.items():
            endless = name == "thickness" and value == math.inf
            object.__setattr__(self, name, value if endless else number(name, value, *LIMITS[name]))
        object.__setattr__(self, "phase", phase)


@dataclass(frozen=True)
class Tissue:
    """Layers from the top down, on a medium of index ``n_below``.

    The medium above belongs to the probe.
    """

    layers: Sequence[Layer]
    n_below: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        object.__setattr__(self, "n_below", number("n_below", self.n_below, *LIMITS["n"]))
        if not 1 <= len(self.layers) <= MAX_LAYERS:
            raise InputError(f"a tissue has 1 to {MAX_LAYERS} layers, not {len(self.layers)}")
