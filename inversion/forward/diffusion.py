"""Diffusion theory as a forward model."""

import numpy as np

from inversion.kernels.lanes import Array, namespace
from mcgpu import diffusion
from mcgpu.errors import InputError, number
from mcgpu.model import Probe


class Diffusion:
    """The dipole model of a half-space of index ``n``. It needs no simulation.

    It holds where musp is at least ten times mua, and the nearest detector is at least one
    transport length from the source. Cores and apertures are ignored, so the spectra of a fibre
    probe need a reference.
    """

    inputs = ("mua", "musp")
    bounds = {"mua": (0.0, 10.0), "musp": (1.0, 100.0)}
    error = 0.05

    def __init__(self, probe: Probe, n: float = 1.33) -> None:
        if not probe.sdd:
            raise InputError("the probe has no distances: give it `sdd`")
        self.probe, self.n = probe, number("n", n, 1, 4)
        self.sdd = np.array(probe.sdd)
        self._boundary = diffusion.boundary_factor(self.n / probe.n_above)

    def contains(self, mua: Array, musp: Array) -> Array:
        return (musp >= 10 * mua) & ((mua + musp) * float(self.sdd.min()) >= 1)

    def log_reflectance(self, mua: Array, musp: Array) -> tuple[Array, Array]:
        xp = namespace(mua)
        r = xp.asarray(self.sdd, dtype=mua.dtype).reshape(-1, *[1] * max(mua.ndim, musp.ndim))
        log_r, *slopes = diffusion.log_reflectance(mua, musp, r, self._boundary)
        return log_r, xp.stack(slopes)

    def __repr__(self) -> str:
        return f"Diffusion(n={self.n:g})"
