"""Random probes and tissues for ``efficiency.py``. A case is (properties, probe, method)."""

import numpy as np

import mcgpu
from mcgpu import Face, Probe
from mcgpu.campaign.description import Campaign

RINGS = Probe.rings(np.arange(0.14, 0.35, 0.02), 0.02, 1.452)


def half_space(mua, mus, g, n=1.33):
    columns = np.broadcast_arrays(n, mua, mus, g, np.inf)
    return [np.reshape(column, (-1, 1)) for column in columns]


def log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def in_the_papers_box(random, wanted=lambda mua, musp: True):
    while True:
        mua, mus, g = random.uniform([0, 100, 0.8], [10, 350, 1])
        if wanted(mua, mus * (1 - g)):
            return half_space(mua, mus, g)


def fibres(random, steel=False):
    core, first = random.choice([0.02, 0.04]), random.uniform(0.045, 0.1)
    sdd = first * np.array([1, 2, 3])
    return Probe.fibres(sdd, core, 0.22, face=Face(sdd[-1] + 0.15) if steel else None)


def skin(random):
    mua = log_uniform(random, 2, 150), log_uniform(random, 0.3, 15)
    mus, thickness = random.uniform(15, 50) / 0.2, random.uniform(0.005, 0.015)
    return list(np.broadcast_arrays(1.4, [mua], mus, 0.8, [[thickness, np.inf]]))


def table(random):
    """The nodes of a default table, a quarter as dense each way."""
    mua, musp = np.meshgrid(np.geomspace(0.05, 50.05, 16) - 0.05, np.geomspace(2, 70, 12))
    return half_space(mua.clip(0), musp / 0.1, 0.9, 1.4), fibres(random), "scaled"


def paper(random):
    cases = Campaign.read("paper", cases=500, seed=int(random.integers(2**30))).cases
    return half_space(cases.mua, cases.mus, cases.g), RINGS, "scaled"


def any_probe(random):
    count, first = random.choice([1, 2, 3, 6]), log_uniform(random, 0.02, 0.5)
    sdd = first * np.cumprod([1, *random.uniform(1.15, 2.2 if count < 6 else 1.5, count - 1)])
    core = min(log_uniform(random, 0.01, 0.1), *0.95 * np.diff(sdd, prepend=0))
    na, rim = random.uniform(0.1, 0.5), log_uniform(random, 0.02, 1)
    n_above = random.choice([1, 1.452])
    beam, face = mcgpu.Beam.gaussian(log_uniform(random, 0.02, 0.5)), Face(2 * sdd[-1] + core + rim)
    probes = [
        Probe.rings(sdd, log_uniform(random, 0.005, 0.1), n_above),
        Probe.rings(sdd, 0.02, 1, beam),
        Probe.rings([0], log_uniform(random, 0.3, 5), n_above),
        Probe.fibres(sdd, core, na),
        Probe.fibres([0, *sdd[1:]], core, na),
        Probe.fibres(sdd, core, na, face=face),
        Probe.fibres(sdd, core, na, face=face, layout="six-around-one"),
    ]
    return probes[random.integers(len(probes))]


def any_tissue(random):
    def turbid(thickness=np.inf, mua=(0.02, 30)):
        g, n = random.choice([0, 0.7, 0.8, 0.9, 0.9, 0.95, 0.98]), random.uniform(1.33, 1.5)
        return n, log_uniform(random, *mua), log_uniform(random, 1, 70) / (1 - g), g, thickness

    glass = random.choice([1.33, 1.5]), 0, 0, 0, log_uniform(random, 0.01, 0.2)
    stacks = [
        *([[turbid()]] * 3),
        [turbid(log_uniform(random, 0.02, 1))],
        [turbid(log_uniform(random, 0.003, 0.03), (1, 200)), turbid()],
        [turbid(log_uniform(random, 0.03, 0.5)), turbid()],
        [glass, turbid()],
        [turbid(log_uniform(random, 0.03, 0.3)), glass, turbid()],
    ]
    return list(np.array(stacks[random.integers(len(stacks))]).T[:, None])


def _rings(wanted):
    return lambda random: (in_the_papers_box(random, wanted), RINGS, "direct")


WORK = {  # How to draw a case, how many to draw, and each engine's seconds for one.
    "rings": (_rings(lambda mua, musp: True), 31, 0.4),
    "rings, mua under 1": (_rings(lambda mua, musp: mua < 1), 11, 0.4),
    "rings, dim": (_rings(lambda mua, musp: mua > 5 and musp > 40), 11, 1),
    "fibres": (lambda r: (in_the_papers_box(r), fibres(r), "direct"), 11, 0.5),
    "fibres in steel": (lambda r: (in_the_papers_box(r), fibres(r, True), "direct"), 11, 1),
    "skin under fibres": (lambda r: (skin(r), fibres(r), "direct"), 11, 0.5),
    "a fibre probe's table": (table, 5, 3),
    "paper": (paper, 3, 8),
    "any probe and tissue": (lambda r: (any_tissue(r), any_probe(r), "direct"), 100, 0.3),
}
