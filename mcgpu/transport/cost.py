"""Rough counts of steps, from diffusion theory, for sharing out and choosing between methods."""

from typing import Any

import numpy as np

from mcgpu.model import Cases, Probe
from mcgpu.transport.photon import MAX_STEPS, ROULETTE_WEIGHT

OVERHEAD = 40
"""What it costs to launch and score a photon, in steps."""


def patience(cases: Cases, probe: Probe) -> np.ndarray:
    """Steps after which a photon has under 2% of its chance to reach a detector left.

    Without absorption, that is a path of 8 r² transport mean free paths.
    """
    mus = cases.mus.max(axis=1)
    musp = (cases.mus * (1 - cases.g)).max(axis=1)
    reach = max(probe.sdd, default=0) + probe.width + probe.source.diameter
    steps = 8 * (reach * musp + 3) ** 2 * np.maximum(mus / np.maximum(musp, 1e-20), 1)
    return np.minimum(steps, MAX_STEPS)


def steps_a_photon(cases: Cases, limit: Any, horizon: Any) -> np.ndarray:
    """The mean cost of a photon that is stopped at about ``limit`` steps or ``horizon`` cm.

    A walk limited to n steps, which forgets its direction in m, lasts about 4 √(n m) steps in a
    half-space, and about 4 times the optical thickness in a slab.
    """
    mut = np.maximum(cases.mua + cases.mus, 1e-20)
    optical = mut * np.minimum(cases.thickness, 1e8)
    deepest = np.arange(len(cases)), optical.argmax(axis=1)
    lifetime = -np.log(ROULETTE_WEIGHT) * mut[deepest] / np.maximum(cases.mua[deepest], 1e-40)
    n = np.minimum(np.minimum(lifetime, 4.0 * limit), horizon * mut[deepest])
    m = 1 / np.maximum(1 - cases.g[deepest], 1e-9)
    return OVERHEAD + np.minimum(np.minimum(n, 4 * np.sqrt(n * m)), 4 * optical.sum(axis=1))
