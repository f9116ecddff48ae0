"""Simulate the polynomials of ``sensitivity``: ``python -m inversion.instrument.derive``."""

import json
from dataclasses import replace

import numpy as np

import mcgpu
from inversion.instrument import sensitivity
from mcgpu.model import Face, Probe

_PROBES = {
    "rings under air": Probe.rings([1], width=0.2),
    "rings under glass": Probe.rings([1], width=0.2, n_above=1.452),
    "fibres": Probe.fibres([1], core_diameter=0.8, layout="six-around-one"),
    "single fibre": Probe.fibres([0], core_diameter=2),
}
_STEEL = Face(diameter=10, reflectivity=0.6)
_ABSORPTION, _SCATTERING = np.meshgrid(np.geomspace(0.04, 4, 8), np.geomspace(0.05, 15, 12))
_PHOTONS = 10**6
_G, _GAMMAS, _INDICES = 0.9, (1.6, 2.2), (1.33, 1.43)
_TOLERANCE = 0.005  # in log R: no point is followed more closely than this


def _log_r(probe: Probe, gamma: float | None = None, n: float = _INDICES[0]) -> np.ndarray:
    """log R over the grid, and its variance."""
    length = sensitivity.lengths(probe, np.array(probe.sdd))[0]
    mua, mus = _ABSORPTION.ravel() / length, _SCATTERING.ravel() / length / (1 - _G)
    photons = _PHOTONS * (4 if probe.face else 1)  # under a face, only hits on a core count
    run = mcgpu.reflectance(mua, mus, _G, n, gamma=gamma, probe=probe, photons=photons)
    r, se = run.reflectance.values[:, 0], run.reflectance_se.values[:, 0]
    seen = (r > 0) & (se < 0.1 * r)
    r = np.where(seen, r, 1)
    return np.array([np.log(r), np.where(seen, (se / r) ** 2, np.inf)])


def _polynomial(low: np.ndarray, high: np.ndarray, step: float) -> list[float]:
    """Fit the change from ``low`` to ``high``, per unit of ``step``."""
    weight = (low[1] + high[1] + _TOLERANCE**2) ** -0.5
    design = sensitivity.terms(_ABSORPTION.ravel(), _SCATTERING.ravel())
    change = high[0] - low[0]
    coefficients = np.linalg.lstsq(design * weight[:, None], change * weight, rcond=1e-5)[0]
    miss = np.average((design @ coefficients - change) ** 2, weights=weight**2) ** 0.5
    print(f"  followed to {miss:.3f} in log R", flush=True)
    return np.round(coefficients / step, 5).tolist()


def main() -> None:
    fibres = _PROBES["fibres"]
    steel = _polynomial(_log_r(fibres), _log_r(replace(fibres, face=_STEEL)), 1)
    coefficients = {}
    for kind, probe in _PROBES.items():
        print(kind)
        by_gamma = [_log_r(probe, gamma) for gamma in _GAMMAS]
        by_index = [_log_r(probe, n=n) for n in _INDICES]
        coefficients[kind] = {
            "gamma": _polynomial(by_gamma[0], by_gamma[1], np.ptp(_GAMMAS)),
            "index": _polynomial(by_index[0], by_index[1], np.ptp(_INDICES)),
            "face": steel if probe.kind == "fibres" else [0.0] * len(steel),
        }
    content = {"source": "simulated by inversion.instrument.derive", "coefficients": coefficients}
    sensitivity.FILE.write_text(json.dumps(content) + "\n", "utf-8")


if __name__ == "__main__":
    main()
