"""The medium and the forward model that a study file describes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import inversion
import surrogate
from inversion.files.scan import Scans
from inversion.study.properties import read_absorber
from inversion.study.sources import Folder
from mcgpu.config import build, check_keys, choice
from mcgpu.errors import InputError, number
from mcgpu.model import Phase, Probe
from mcgpu.tabular import read_table

_MEDIA = {"homogeneous": "Homogeneous", "skin": "Skin", "per-wavelength": "PerWavelength"}
_TABLE_KEYS = ("mua", "musp", "shape")
_FORWARDS = {
    "table": ("file", *_TABLE_KEYS, "photons", "seed"),
    "network": ("file", "bounds", "effort", "seed"),
    "network-table": ("file", *_TABLE_KEYS),
    "diffusion": (),
}


def one_of(config: Any, kinds: Mapping[str, Any], where: str) -> tuple[str, Any]:
    """Read ``kind`` or ``{kind: options}``."""
    if isinstance(config, str):
        return choice(where, config, kinds), {}
    if len(check_keys(config, kinds, where)) != 1:
        raise InputError(f"{where}: give one of {', '.join(kinds)}")
    ((kind, options),) = config.items()
    return kind, {} if options is None else options


def read_medium(config: Any, folder: Folder, g: Any) -> tuple[Any, Scans]:
    """The medium, and the absorbers that were read from files for it."""
    kind, options = one_of(config, _MEDIA, "medium")
    stocks: Scans = {}
    if isinstance(options, Mapping) and isinstance(options.get("absorbers"), Mapping | list):
        absorbers: dict[Any, Any] = {}
        given = options["absorbers"]
        for item in [given] if isinstance(given, Mapping) else given:
            absorbers |= item if isinstance(item, Mapping) else {str(item): None}
        for name, source in absorbers.items():
            if isinstance(source, Mapping) or (isinstance(source, str) and "." in source):
                keys = source if isinstance(source, Mapping) else {"file": source}
                stocks[str(name)] = build(partial(read_absorber, folder), keys, f"absorber {name}")
        named = {str(k): stocks.get(str(k), v or k) for k, v in absorbers.items()}
        options = {**options, "absorbers": named}
    if g is not None and kind != "skin" and isinstance(options, Mapping):
        options = {"g": g, **options}
    return build(getattr(inversion, _MEDIA[kind]), options, f"medium.{kind}"), stocks


@dataclass(frozen=True)
class Optics:
    """A forward model's description: checked at once, and simulated or trained only on demand."""

    kind: str
    options: Mapping[str, Any]
    probe: Probe
    n: float
    g: float
    layered: bool
    stored: Any = None
    phase: Phase | None = None

    @classmethod
    def read(cls, config: Mapping[str, Any], folder: Folder) -> "Optics":
        medium, settings = one_of(config.get("medium", "homogeneous"), _MEDIA, "medium")
        layered = medium == "skin"
        g = settings.get("g", config.get("g")) if isinstance(settings, Mapping) else None
        default = "network" if layered or g == "fit" else "table"
        kind, options = one_of(config.get("forward", default), _FORWARDS, "forward")
        options = dict(
            check_keys(
                {"file": options} if isinstance(options, str) else options,
                _FORWARDS[kind],
                f"forward.{kind}",
            )
        )
        if default == "network" != kind:
            raise InputError(f"{'skin' if layered else '`g: fit`'} needs `forward: network`")
        stored: Any = None
        if "file" in options:
            load = inversion.Table.load if kind == "table" else surrogate.load
            stored = load(folder.path(options.pop("file"), "forward"))
            if options and kind != "network-table":
                raise InputError(f"forward: a stored {kind} takes no {', '.join(options)}")
        elif missing := [key for key in ("probe", "n") if key not in config]:
            raise InputError(f"the key {missing[0]!r} is missing")
        probe = Probe.from_config(config["probe"]) if "probe" in config else stored.probe
        n = number("n", config["n"], 1, 3) if "n" in config else stored.n
        if not probe.sdd:
            raise InputError("probe: give at least one distance in sdd")
        if stored is not None and not _serves(stored, probe, n):
            raise InputError(
                f"the stored forward model is for n = {stored.n} and the probe "
                f"{stored.probe.to_config()}, which are not this study's"
            )
        g = number("g", g, 0, 0.99) if g not in (None, "fit") else 0.8 if layered else 0.9
        return cls(kind, options, probe, n, g, layered, stored)

    def with_phase(self, config: Any, wavelength: float, folder: Folder) -> "Optics":
        """With the phase function of spheres at ``wavelength``, or a file's, in place of g."""
        if self.kind != "table" or self.stored is not None:
            raise InputError("`phase` applies only to a Monte Carlo table that is simulated here")
        if isinstance(config, str):
            table = read_table(folder.path(config, "phase"))
            columns = (table.numbers(table.require(name)) for name in ("angle", "intensity"))
            return replace(self, phase=Phase.tabulated(*columns))
        spheres = check_keys(config, ["spheres"], "phase", ["spheres"])["spheres"]
        return replace(self, phase=build(inversion.Spheres, spheres, "phase").phase(wavelength))

    def forward(self, device: str, threads: int | None) -> Any:
        run: dict[str, Any] = {"device": device, "threads": threads}
        if self.kind == "diffusion":
            return inversion.Diffusion(self.probe, self.n)
        if self.kind == "table":
            if self.stored is not None:
                return self.stored
            return inversion.Table.simulate(
                self.probe, self.n, self.phase or self.g, **self.options, **run
            )
        network = self.stored
        if self.kind == "network":
            run |= self.options
        if network is None and self.layered:
            network = surrogate.two_layer(self.probe, n=self.n, g=self.g, **run)
        elif network is None:
            network = surrogate.half_space(self.probe, n=self.n, **run)
        if self.kind == "network":
            return network
        return inversion.Table.from_surrogate(network, self.g, **self.options)

    def as_kind(self, kind: str) -> "Optics":
        """The same probe and tissue under another kind of model, keeping the options that apply."""
        if kind == self.kind:
            return self
        shared = (kind == "table") == (self.kind == "table")
        options = {k: v for k, v in self.options.items() if k in _TABLE_KEYS and "table" in kind}
        return replace(self, kind=kind, options=options, stored=self.stored if shared else None)


def _serves(model: Any, probe: Probe, n: float) -> bool:
    """Whether a model was made for this probe, perhaps with more distances."""
    same = replace(model.probe, sdd=probe.sdd) == probe and model.n == n
    return same and set(probe.sdd) <= set(model.probe.sdd)
