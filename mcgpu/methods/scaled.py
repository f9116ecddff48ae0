"""Scaled Monte Carlo: a few runs without absorption serve every homogeneous half-space.

A run at reduced scattering 1 counts its photons by exit radius r and path length L. For a case,
lengths shrink by its reduced scattering, and a path gets the weight exp(-mua L). That is exact.
Interpolating in g, binning and the limit on L are not, and their bounds add up to the bias.
"""

import math
from collections.abc import Iterator

import numpy as np

from mcgpu.methods import binning, budget
from mcgpu.methods.nodes import TOP, choose_nodes
from mcgpu.methods.plans import Estimate, Plan, Results, Task
from mcgpu.model import Cases, Probe
from mcgpu.transport import Experiment, Histogram, tallies
from mcgpu.transport.cost import steps_a_photon
from mcgpu.transport.scoring import L_BINS, R_BINS

THINNEST = 2**-11
"""Where the probe spans fewer transport mean free paths than this, light scatters once and the
reflectance is proportional to the scattering, to about 20 times this part."""
THICKEST = 2**12


def why_not_scaled(cases: Cases, probe: Probe) -> str | None:
    if not cases.homogeneous:
        return "layers do not scale"
    if probe.face is not None:
        return "a face of finite size does not scale"
    if (cases.n != cases.n[0, 0]).any():
        return "the cases differ in refractive index"
    if len(np.unique(cases.gamma)) > 1:
        return "the cases differ in gamma"
    if not np.isnan(cases.gamma[0, 0]) and cases.g.max() > TOP:
        return f"with gamma, g is above {TOP}"
    if (cases.mus * (1 - cases.g)).max() * (max(probe.sdd) + probe.width) > THICKEST:
        return f"the probe spans over {THICKEST} transport mean free paths"
    return None


class ScaledPlan(Plan):
    """Runs are the levels of each node in g, in order."""

    method = "scaled"

    def __init__(self, cases: Cases, probe: Probe, seed: int, photons: int) -> None:
        super().__init__(cases, probe, seed)
        self.photons = np.full(len(cases), photons)
        self._radial = radial = binning.RadialWeights(probe)
        self._nodes = choose_nodes(cases.g[:, 0])
        reach = 2 ** (radial.high.max() / R_BINS)
        musp = cases.mus[:, 0] * (1 - cases.g[:, 0])
        self._musp = np.maximum(musp, THINNEST / reach)
        self._thinning = musp / self._musp
        self._absorption, self._reach = cases.mua[:, 0] / self._musp, reach * self._musp
        self._first = math.floor(radial.low.min() / R_BINS + math.log2(self._musp.min()))
        self._lost = np.zeros(len(cases))

        levels = [self._levels(node) for node in range(len(self._nodes.g))]
        self._node = np.repeat(np.arange(len(levels)), [len(counts) for _, counts in levels])
        self._octave, share = (np.concatenate(column) for column in zip(*levels, strict=True))
        self.counts = np.ceil(photons * share).astype(np.int64)
        last = math.ceil(math.log2(self._reach.max()))
        self._histogram = Histogram(self._first, last, 2.0**self._octave)
        runs = self._unit_cases(self._nodes.g[self._node])
        self.experiment = Experiment(runs, probe, seed, histogram=self._histogram)

    def _unit_cases(self, g: np.ndarray) -> Cases:
        unit = Cases.half_spaces(0, 1 / (1 - g), g, self.cases.n[0, 0], self.cases.gamma[0, 0])
        return unit.replace(phases=self.cases.phases)

    def _users(self, node: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The cases that use a node and its place among their four, by similar scattering."""
        cases, places = np.nonzero((self._nodes.used == node) & (self._nodes.weight != 0))
        order = np.argsort(self._musp[cases], kind="stable")
        size = max(2**12 // len(self.probe.sdd), 1)
        for start in range(0, len(order), min(size, 256)):
            chunk = order[start : start + min(size, 256)]
            yield cases[chunk], places[chunk]

    def _levels(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """A node's horizons, as octaves, and the photons in each for one photon asked."""
        g = self._nodes.g[node]
        octaves = budget.horizons(self._first, g)
        going, ends = np.zeros((2, len(octaves)))
        for cases, places in self._users(node):
            size = np.abs(self._nodes.weight[cases])
            weight = size[np.arange(len(cases)), places] * size.sum(axis=1)
            edges = np.append(octaves[0] - 1, octaves)
            remaining = budget.remaining_signal(self._reach[cases], self._absorption[cases], edges)
            asked, ending = budget.demand(remaining[:, :-1], weight)
            going, ends = np.maximum(going, asked), ends + ending
            self._lost[cases] += weight * remaining[np.arange(len(cases)), (asked > 0).sum()]
        steps = steps_a_photon(self._unit_cases(np.full(len(octaves), g)), np.inf, 2.0**octaves)
        share = budget.photons_by_level(going, ends, steps)
        return octaves[share > 0], share[share > 0]

    def _most_jobs(self, tallies_that_fit: int) -> float:
        return np.inf

    def run(self, task: Task, device: str = "auto", threads: int | None = None) -> np.ndarray:
        """A node's levels add up to one histogram, so there is one row for each node."""
        nodes, rows = np.unique(self._node[task.jobs["run"]], return_inverse=True)
        result = np.zeros((len(nodes), self.experiment.size), np.int64)
        stream = tallies(self.experiment, task.jobs, device, threads)
        for row, tally in zip(rows, stream, strict=True):
            result[row] += tally
        return result

    def needed(self, task: Task) -> np.ndarray:
        touched = np.isin(self._nodes.used, self._node[task.jobs["run"]])
        return np.flatnonzero((touched & (self._nodes.weight != 0)).any(axis=1))

    def estimate(self, results: Results) -> Estimate:
        histograms = np.zeros((len(self._nodes.g), self.experiment.size), np.int64)
        done = np.zeros_like(self.counts)
        for task, result in results:
            histograms[np.unique(self._node[task.jobs["run"]])] += result
            np.add.at(done, task.jobs["run"], task.jobs["count"])

        value, variance, check = np.zeros((3, len(self.cases), len(self.probe.sdd)))
        for node in np.unique(self._node):
            whole = (done == self.counts)[self._node == node].all()
            histogram = histograms[node].reshape(self._histogram.shape)
            for cases, places, mean, scatter in self._integrate(node, histogram, whole):
                weight = self._nodes.weight[cases, places, None]
                value[cases] += weight * mean
                variance[cases] += weight**2 * scatter
                check[cases] += self._nodes.check[cases, places, None] * mean
        value = np.maximum(value, 0)
        relative = binning.ERROR + 2 * self._lost + 20 * THINNEST * (self._thinning < 1)
        bias = np.abs(check) + relative[:, None] * value
        scale = (1 - self.experiment.specular[0]) * self._thinning[:, None]
        return Estimate(scale * value, scale * np.sqrt(variance), scale * bias)

    def _integrate(
        self, node: int, histogram: np.ndarray, whole: bool
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """The collected fraction, and its variance, of each case that uses a node, at its g."""
        levels = self._node == node
        octave = np.arange((self._octave[levels].max() - self._first) * L_BINS) // L_BINS
        photons = (self._octave[levels] > self._first + octave[:, None]) @ self.counts[levels]
        for cases, places in self._users(node):
            if not whole:
                yield cases, places, np.full(1, np.nan), np.full(1, np.nan)
                continue
            columns = self._radial.columns(self._musp[cases], self._first, histogram.shape[1])
            counts = histogram[: len(octave), columns].astype(float)
            along = binning.attenuation(self._absorption[cases], self._first, len(octave)) / photons
            across = self._radial(self._musp[cases], self._first, columns)
            mean = np.einsum("cr,cdr->cd", along @ counts, across)
            squares = np.einsum("cr,cdr->cd", along**2 @ counts, across**2)
            yield cases, places, mean, np.maximum(squares - mean**2 / photons[0], 0)
