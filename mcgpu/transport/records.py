"""The data that compiled code works on, with one layout for both targets."""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np


def _record(**names_by_type: str) -> np.dtype:
    fields = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(fields, align=True)


PHOTON = _record(
    f4="""x y z ux uy uz mfp g top bottom fade spare weight path deepest
          absorb dose deposit bend quantile  floor power scale""",
    u4="s0 s1 s2 s3  layer run cell  job slot first_low first_high",
    i4="left granted age deadline  phase  waits alive next stop",
)
"""A photon packet. Every field is four bytes, so that the CPU can hold each in a row.

``mfp`` to ``bottom``, ``absorb``, ``floor`` to ``scale`` and ``phase`` are copies from its layer.
``fade`` is -log2 of its weight when it was last attended to, and it has since made ``granted -
left`` collisions. ``spare`` is optical depth that it has drawn but not yet flown. ``deepest`` is
the greatest z of its collisions and interfaces so far. ``dose`` is what its next collision will
deposit. ``s0`` to ``s3`` are its random stream. ``job`` to ``first_high``, and ``waits`` to
``stop``, belong to the schedulers.
"""

LAYER = _record(
    f4="top bottom mut mfp g absorb decay lifetime ratio_up ratio_down floor power scale",
    i4="phase",
)
"""``absorb`` is mua / mut, ``decay`` is -log2 of the albedo and ``lifetime`` its inverse. The
ratios are this layer's index over its neighbours'. ``phase`` is a row of ``Scene.phases``, or -1.
``floor`` to ``scale`` describe a Gegenbauer phase function, and are 0 without one.
"""

RUN = _record(u8="key0 key1", f4="fade refraction horizon", u4="layer patience variant variants")
"""One tissue. Photons start at the top of ``layer`` with ``fade``, and ``refraction`` is the
index above over that layer's. ``horizon`` is the longest path wanted, in cm. ``patience`` is the
number of steps after which a photon is cut off or put to roulette. ``variants`` rows of
``Scene.extra_mua``, from ``variant`` on, are other absorptions to score.
"""

JOB = _record(i8="run first count")
"""The photons of a run numbered from ``first``, scored into a tally of their own."""

DETECTOR = _record(f4="inner outer scale", u4="number")
"""Responds between two radii, with ``scale`` columns of ``Scene.response`` a cm. They are sorted
by radius and end in one at infinity; ``Scene.first_detector`` says where to start looking.
"""

CORE = _record(f4="x y radius2", i4="detector")

SETUP = _record(
    f4="""spread cone accept nearest2 farthest2  per_zone  per_dz per_dr per_da
          last_z last_r last_a  face_x face_radius2 mirror ratio_outside  first_r""",
    u4="gaussian  nz nr na  absorbed_at exits_at detectors_at  quantities  bins_r bins_l",
)
"""What all runs share. ``spread`` is the source's radius and ``cone`` its 1 - cos θ; ``accept``
is the least cos θ collected. Fields ending in ``_at`` are offsets into a tally.
"""

Setup = namedtuple("Setup", SETUP.names)  # type: ignore[misc, arg-type]
"""``SETUP`` passed by value, which puts it in a GPU's constant memory."""


class Scene(NamedTuple):
    """Everything that the kernels read."""

    setup: Any
    runs: Any
    layers: Any
    detectors: Any
    first_detector: Any
    response: Any
    cores: Any
    phases: Any
    extra_mua: Any
    depths: Any


class Uses(NamedTuple):
    """The features that a kernel is compiled with. One that is off costs nothing."""

    totals: bool = False
    grid: bool = False
    paths: bool = False
    variants: bool = False
    histogram: bool = False
    face: bool = False
    tabulated: bool = False
    gamma: bool = False
    depth: bool = False

    @property
    def name(self) -> str:
        return "_".join(name for name, used in self._asdict().items() if used) or "plain"


def lasting_fields(uses: Uses) -> list[str]:
    """The fields of ``PHOTON`` whose values must last from one step to the next."""
    optional = {
        "weight": uses.totals,
        "path": uses.paths or uses.variants or uses.histogram,
        "deepest": uses.depth,
        "absorb dose": uses.grid,
        "quantile phase": uses.tabulated,
        "floor power scale": uses.gamma,
        "spare deposit cell bend slot waits": False,
    }
    unused = " ".join(names for names, used in optional.items() if not used).split()
    return [name for name in PHOTON.names or () if name not in unused]
