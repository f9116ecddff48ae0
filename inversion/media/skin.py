"""Skin: a pigmented epidermis over a semi-infinite, perfused dermis."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from inversion.forward.base import Forward
from inversion.media import absorbers
from inversion.media.absorbers import MELANIN_POWER, MELANOSOME_MUA_500, WHOLE_BLOOD
from inversion.media.base import Basis, Medium, Parameter, Quantity, Values
from inversion.media.dual import Dual
from inversion.media.scattering import MARGIN, PowerLaw
from mcgpu.errors import InputError, number

_EITHER = (True, True)
_BACKGROUND_POWER = 5.0


class Skin(Medium):
    """Two layers that scatter alike, for the forward models of ``surrogate.two_layer``.

    The epidermis holds melanin, and its ``thickness`` (cm) is fitted unless it is given. The dermis
    holds blood in vessels, and ``water`` and ``lipid`` if asked. Both share a bloodless background.
    ``bounds`` maps a parameter's name to (low, high), and ``fixed`` to a value.
    """

    absorbers = ("hbo2", "hb")
    ripple = PowerLaw.ripple

    def __init__(
        self,
        thickness: float | None = None,
        *,
        water: bool = False,
        lipid: bool = False,
        bounds: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(bounds, fixed)
        if thickness is not None:
            self.fixed = {**self.fixed, "thickness": number("thickness", thickness, 0, above=True)}
        if water not in (True, False) or lipid not in (True, False):
            raise InputError("water and lipid are true or false; give a known amount in `fixed`")
        self.extras = ["water"] * water + ["lipid"] * lipid
        self.scattering = PowerLaw()

    def basis(self, wavelength: np.ndarray) -> dict[str, np.ndarray]:
        basis = {
            name: absorbers.extinction(name, wavelength, name)[:, None]
            for name in ("hbo2", "hb", *self.extras)
        }
        basis["venous"] = WHOLE_BLOOD * basis.pop("hb")
        basis["oxygenation"] = WHOLE_BLOOD * basis.pop("hbo2") - basis["venous"]
        basis["steep"] = (wavelength[:, None] / 500) ** -_BACKGROUND_POWER
        return basis | self.scattering.basis(wavelength)

    def default_parameters(self, basis: Basis, forward: Forward) -> list[Parameter]:
        if "mua_epidermis" not in forward.inputs:
            raise InputError("skin needs a two-layer forward model: see surrogate.two_layer")
        thin, thick = forward.bounds["thickness"]
        bluest = math.exp(MELANIN_POWER * float(basis["log_blueness"].max()))
        darkest = min(MARGIN * forward.bounds["mua_epidermis"][1] / MELANOSOME_MUA_500 / bluest, 1)
        some = {"soft": (True, False), "decades": 2.7}
        parameters: list[tuple[str, str, str, float, float, dict[str, Any]]] = [
            ("so2", "oxygen saturation", "1", 0, 1, {"soft": _EITHER}),
            ("blood_fraction", "blood volume fraction", "1", 0, 0.3, some),
            # The light measures the product; its factors only differ in the second order.
            ("melanin_thickness", "melanosome fraction times thickness", "cm", 0, darkest * thick, some),
            ("thickness", "epidermal thickness", "cm", thin, thick,
             {"log": True, "soft": _EITHER, "prior": (math.log(0.01), 0.7), "error": 0.15}),
            ("melanin_power", "spectral power of melanin", "1", 2, 5,
             {"soft": _EITHER, "prior": (MELANIN_POWER, 0.5)}),
            ("background", "bloodless absorption, flat part", "1/cm", 0, 2,
             {"soft": (True, False), "decades": 2, "prior": (0.2, 0.3)}),
            ("background_blue", "bloodless absorption, steep part, at 500 nm", "1/cm", 0, 4,
             {"soft": (True, False), "decades": 2, "prior": (0.2, 0.5)}),
            *((f"{x}_fraction", f"{x} volume fraction", "1", 0, 1, {"soft": _EITHER}) for x in self.extras),
        ]  # fmt: skip
        return [
            *(Parameter(*fields, **options) for *fields, options in parameters),  # type: ignore
            absorbers.VESSEL_RADIUS,
            *self.scattering.parameters(basis, forward),
        ]

    def optics(self, p: Values, basis: Basis, forward: Forward) -> dict[str, Dual]:
        blueness = basis["log_blueness"]
        background = p["background"] + p["background_blue"] * basis["steep"]
        melanin = p["melanin_thickness"] / p["thickness"] * MELANOSOME_MUA_500
        epidermis = background + melanin * (p["melanin_power"] * blueness).exp()

        blood = basis["venous"] + p["so2"] * basis["oxygenation"]
        dermis = blood * absorbers.packaging(blood, p["vessel_radius"]) * p["blood_fraction"]
        dermis = dermis + background
        for name in self.extras:
            dermis = dermis + p[f"{name}_fraction"] * basis[name]

        layers = {"mua_epidermis": epidermis, "mua_dermis": dermis, "thickness": p["thickness"]}
        return layers | {"mua": dermis} | self.scattering.optics(p, basis)

    def derived(self, p: Values, basis: Basis) -> dict[Quantity, Dual]:
        haemoglobin = p["blood_fraction"] * WHOLE_BLOOD
        melanosomes = Quantity("melanosome_fraction", "melanosome fraction", "1", high=1, log=True)
        return {
            melanosomes: p["melanin_thickness"] / p["thickness"],
            Quantity("total_haemoglobin", "total haemoglobin", "µM"): haemoglobin,
            Quantity("hbo2", "hbo2", "µM"): haemoglobin * p["so2"],
            Quantity("hb", "hb", "µM"): haemoglobin * (1 - p["so2"]),
        }

    def curves(self) -> list[Quantity]:
        return [
            *super().curves(),
            Quantity("mua_epidermis", "epidermal absorption", "1/cm", log=True),
        ]

    def complete(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Fill in typical lightly pigmented skin, and accept ``melanosome_fraction``."""
        typical = {"so2": 0.7, "blood_fraction": 0.02, "thickness": 0.01, "vessel_radius": 0.0015}
        typical |= {"musp500": 35.0, "scatter_power": 1.4, "melanin_power": MELANIN_POWER}
        typical |= {"background": 0.2, "background_blue": 0.2}
        typical |= {f"{x}_fraction": {"water": 0.65, "lipid": 0.1}[x] for x in self.extras}
        filled = {**typical, **self.fixed, **values}
        if "melanin_thickness" not in filled:
            filled["melanin_thickness"] = (
                filled.pop("melanosome_fraction", 0.04) * filled["thickness"]
            )
        return filled

    def __repr__(self) -> str:
        return f"Skin({', '.join(f'{x}=True' for x in self.extras)})"
