"""What touches the tissue: a source, detectors, and the face between them.

A length is a number of cm, or text that states its unit, such as ``"250 um"``.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mcgpu.config import build, check_keys, choice
from mcgpu.errors import InputError, number
from mcgpu.model.tissue import LIMITS
from mcgpu.units import length

MAX_DETECTORS = 1000
LAYOUTS = {"linear": 1, "six-around-one": 6}
"""How many detector fibres each layout has at each distance."""


@dataclass(frozen=True)
class Beam:
    """A collimated beam at normal incidence.

    ``diameter`` is in cm, or is text such as ``"0.4 mm"``. A Gaussian's is at 1/e².
    """

    profile: str = "pencil"
    diameter: float = 0.0

    def __post_init__(self) -> None:
        choice("beam profile", self.profile, ("pencil", "flat", "gaussian"))
        object.__setattr__(self, "diameter", length("diameter", self.diameter, 0))
        if (self.profile == "pencil") != (self.diameter == 0):
            raise InputError("a flat or Gaussian beam needs a diameter, and a pencil beam has none")

    @classmethod
    def flat(cls, diameter: float | str) -> Beam:
        return cls("flat", length("diameter", diameter))

    @classmethod
    def gaussian(cls, diameter: float | str) -> Beam:
        return cls("gaussian", length("diameter", diameter))


@dataclass(frozen=True)
class Face:
    """A round ferrule of ``diameter`` cm, centred on the fibres that it holds.

    Between the cores it is a mirror of the given ``reflectivity`` (polished steel is near 0.6).
    Beyond it lies a medium of index ``n_outside``: air, or a window. The diameter may be text
    with a unit, such as ``"3 mm"``.
    """

    diameter: float
    reflectivity: float = 0.6
    n_outside: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "diameter", length("diameter", self.diameter, 0))
        limits = {"reflectivity": (0, 1), "n_outside": LIMITS["n"]}
        for name, (low, high) in limits.items():
            object.__setattr__(self, name, number(name, getattr(self, name), low, high))


@dataclass(frozen=True)
class Probe:
    """A source, and a detector at each distance ``sdd``. Make one with ``rings`` or ``fibres``."""

    kind: str
    sdd: tuple[float, ...]
    width: float
    """Of each annulus, or of each detector fibre's core, in cm."""
    n_above: float
    source: Beam
    na: float | None = None
    layout: str = "linear"
    face: Face | None = None
    edges: tuple[float, ...] = ()
    """The radii between the annuli of a ``profile``, in cm."""

    @classmethod
    def rings(
        cls,
        sdd: Sequence[float | str] = (),
        width: float | str = 0.02,
        n_above: float = 1.0,
        source: Beam | None = None,
    ) -> Probe:
        """A beam (a pencil by default), and annuli of ``width`` cm that collect at every angle.

        The tissue lies under a medium of index ``n_above``. ``sdd``, in cm, may be empty when
        only totals or a grid are wanted. Any length may be text with a unit, such as ``"1.4 mm"``.
        """
        width = length("width", width, 0, above=True)
        n_above = number("n_above", n_above, *LIMITS["n"])
        return cls(
            "rings", _distances(sdd), width, n_above, _part(Beam, source, "source") or Beam()
        )

    @classmethod
    def fibres(
        cls,
        sdd: Sequence[float | str],
        core_diameter: float | str,
        na: float = 0.22,
        n_fibre: float = 1.452,
        face: Face | None = None,
        detector_diameter: float | str | None = None,
        layout: str = "linear",
    ) -> Probe:
        """A source fibre, and detector fibres whose centres are ``sdd`` cm from its own.

        A fibre launches uniformly over its core and over the cone of its ``na``, and collects
        within that cone. Detector cores are ``detector_diameter`` cm across, by default the
        source's ``core_diameter``. ``layout`` is ``"linear"`` or ``"six-around-one"``.
        ``face=None`` is a uniform face of the fibre's index. Any length may be text with a unit,
        such as ``"250 um"``.
        """
        core = length("core_diameter", core_diameter, 0, above=True)
        width = core if detector_diameter is None else detector_diameter
        n_fibre = number("n_fibre", n_fibre, *LIMITS["n"])
        probe = cls(
            "fibres",
            _distances(sdd),
            length("detector_diameter", width, 0, above=True),
            n_fibre,
            Beam.flat(core),
            number("na", na, 0, n_fibre, above=True),
            choice("layout", layout, LAYOUTS),
            _part(Face, face, "face"),
        )
        if not probe.sdd:
            raise InputError("a fibre probe needs at least one distance in sdd")
        probe._check_face()
        return probe

    @classmethod
    def profile(
        cls, edges: Sequence[float | str], n_above: float = 1.0, na: float | None = None
    ) -> Probe:
        """A point source, and touching annuli of any widths: the radial profile itself.

        Parameters
        ----------
        edges : sequence
            Ascending radii in cm, one more than there are annuli. ``sdd`` holds their middles.
        n_above : float
            The index of the medium above the tissue.
        na : float, optional
            Light is launched and collected within this cone, as by fibres. Without it, the source
            is a pencil beam and every angle is collected.
        """
        radii = np.array(_distances(edges))
        if len(radii) < 2 or (np.diff(radii) <= 0).any():
            raise InputError("edges must be two or more radii, in ascending order")
        n_above = number("n_above", n_above, *LIMITS["n"])
        return cls(
            "profile",
            tuple(((radii[1:] + radii[:-1]) / 2).tolist()),
            float(np.diff(radii).max()),
            n_above,
            Beam(),
            None if na is None else number("na", na, 0, n_above, above=True),
            edges=tuple(radii.tolist()),
        )

    @classmethod
    def from_config(cls, config: Any) -> Probe:
        """From ``{"rings": {...}}`` or ``{"fibres": {...}}``, as in a YAML file."""
        if len(check_keys(config, ("rings", "fibres", "profile"), "probe")) != 1:
            raise InputError("probe: give either `rings` or `fibres`")
        ((kind, arguments),) = config.items()
        return build(getattr(cls, kind), arguments, f"probe.{kind}")

    def to_config(self) -> dict[str, Any]:
        """Plain data from which ``from_config`` makes an equal probe."""
        if self.kind == "profile":
            return {self.kind: {"edges": list(self.edges), "n_above": self.n_above, "na": self.na}}
        arguments: dict[str, Any] = {"sdd": list(self.sdd)}
        if self.kind == "rings":
            arguments.update(width=self.width, n_above=self.n_above, source=asdict(self.source))
        else:
            arguments.update(
                core_diameter=self.source.diameter,
                na=self.na,
                n_fibre=self.n_above,
                face=self.face and asdict(self.face),
                detector_diameter=self.width,
                layout=self.layout,
            )
        return {self.kind: arguments}

    @property
    def annuli(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest radius of each detector, from the source's centre, in cm."""
        if self.edges:
            return np.array(self.edges[:-1]), np.array(self.edges[1:])
        sdd, half = np.array(self.sdd), self.width / 2
        return np.maximum(sdd - half, 0), sdd + half

    @property
    def area(self) -> np.ndarray:
        """The collecting area at each distance, in cm²."""
        if self.kind == "fibres":
            return np.full(len(self.sdd), LAYOUTS[self.layout] * np.pi * (self.width / 2) ** 2)
        inner, outer = self.annuli
        return np.pi * (outer**2 - inner**2)

    @property
    def cores(self) -> np.ndarray:
        """Each fibre as (x, y, radius, detector), with the source, detector -1, at the origin."""
        count = LAYOUTS[self.layout]
        turns = np.exp(2j * np.pi * np.arange(count) / count)
        detectors = [
            (distance * turn.real, distance * turn.imag, self.width / 2, index)
            for index, distance in enumerate(self.sdd)
            for turn in turns
        ]
        return np.array([*detectors, (0, 0, self.source.diameter / 2, -1)])

    @property
    def centre(self) -> float:
        """The x of the middle of the fibres, and so of the face, in cm."""
        x, _, radius, _ = self.cores.T
        return float((x - radius).min() + (x + radius).max()) / 2

    def _check_face(self) -> None:
        if self.face is None:
            return
        x, y, radius, _ = self.cores.T
        needed = 2 * (np.hypot(x - self.centre, y) + radius).max()
        if self.face.diameter < needed * (1 - 1e-9):
            raise InputError(f"the face must be at least {needed:g} cm across to hold its fibres")
        for i in range(len(x)):
            gaps = np.hypot(x[:i] - x[i], y[:i] - y[i]) - radius[:i] - radius[i]
            if (gaps < -1e-9).any():
                raise InputError("the fibres' cores overlap; check sdd and the diameters (in cm)")


def _distances(sdd: Any) -> tuple[float, ...]:
    values = np.atleast_1d(np.asarray(sdd, dtype=object))
    if len(values) > MAX_DETECTORS:
        raise InputError(f"a probe has at most {MAX_DETECTORS} distances, not {len(values)}")
    distances = tuple(length("sdd", value, 0) for value in values)
    if len(set(distances)) < len(distances):
        raise InputError("a distance is given twice in sdd")
    return distances


def _part(kind: type, value: Any, where: str) -> Any:
    """A Beam or Face, given as one or as its fields."""
    return value if value is None or isinstance(value, kind) else build(kind, value, where)
