"""The CUDA scheduler: persistent threads, each taking a new photon when its own ends.

A launch lasts a bounded number of steps and leaves its photons in memory for the next, so the
card stays responsive. Many jobs share each launch.
"""

import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import float32, int32, int64, uint32

from mcgpu.jit import cuda_kernel, portable
from mcgpu.transport.cuda_primitives import cuda
from mcgpu.transport.experiment import Experiment
from mcgpu.transport.photon import attend, launch, look_up_bend, step, waits
from mcgpu.transport.primitives import add, record_view, votes
from mcgpu.transport.records import PHOTON, Scene, Uses, lasting_fields
from mcgpu.transport.scoring import in_units

BLOCK = 128
STRIDE = 4
"""Steps between a warp's counts of its waiting threads."""
IDLE_LIMIT = 32
"""A warp attends to its photons once they have sat out this many strides between them, which
is about when the waiting has cost as much as attending will."""
STRIDES_A_LAUNCH = 2**12
CURSOR_BITS = 5
CURSORS = 2**CURSOR_BITS
"""Tickets are dealt from this many places at once, which spreads the atomic additions."""
TALLY_BYTES = 2**28
MAX_GRAIN = 16
TICKETS, BUSY, TOTAL, GRAIN, LIMIT = range(5)
"""Entries of ``desk``: tickets dealt, unfinished threads summed over launches,
 tickets in all, photons a ticket."""

_FIELDS = PHOTON.names or ()
_WORDS = len(_FIELDS)
_photon = record_view(PHOTON)


@portable
def _take_ticket(p: Any, jobs: Any, starts: Any, desk: Any) -> bool:
    """Give the thread its next few photons, ``p.next`` to ``p.stop`` of ``p.job``."""
    ticket = total = desk[TOTAL]
    span = (total + CURSORS - 1) >> CURSOR_BITS
    while ticket >= total:
        dealt = add(desk, TICKETS, int64(1))
        if dealt >= span * CURSORS:
            return False
        ticket = (dealt & (CURSORS - 1)) * span + (dealt >> CURSOR_BITS)
    low, high = uint32(0), uint32(len(jobs) - 1)
    while low < high:
        middle = uint32((low + high + 1) >> 1)
        low, high = (low, uint32(middle - 1)) if ticket < starts[middle] else (middle, high)
    p.job, p.run = low, jobs[low].run
    offset = (ticket - starts[low]) * desk[GRAIN]
    p.next, p.stop = 0, min(desk[GRAIN], jobs[low].count - offset)
    first = jobs[low].first + offset
    p.first_low, p.first_high = uint32(first), uint32(first >> 32)
    return True


@portable
def _work(p: Any, scene: Scene, queue: Any, tallies: Any, paths: Any, uses: Uses) -> None:
    """One thread's part in one launch. ``p.alive`` is 1 with a photon, and -1 once none remain."""
    jobs, starts, desk = queue
    setup, limit = scene.setup, int32(desk[LIMIT])
    idle, cell, held = int32(limit), uint32(0), int64(0)
    strides = int32(STRIDES_A_LAUNCH)
    while strides:
        strides = int32(strides - 1)
        if idle >= limit:
            idle, p.spare = int32(0), float32(0)
            if p.alive >= 0 and waits(p):
                while not (p.alive and attend(p, scene, tallies[p.job], paths, uses)):
                    if p.next == p.stop and not _take_ticket(p, jobs, starts, desk):
                        p.alive, p.left = -1, 0
                        break
                    first = (int64(p.first_high) << 32) | int64(p.first_low)
                    launch(p, first + p.next, scene, paths, uses)
                    p.alive, p.next = 1, p.next + 1
            if votes(p.alive > 0) == 0:
                break
        for _ in range(STRIDE):
            if waits(p):
                break
            if uses.tabulated:
                look_up_bend(p, scene)
            step(p, setup, uses)
            if uses.grid:  # Successive deposits in one cell share one atomic addition.
                here = uint32(p.job * uint32(tallies.shape[1]) + setup.absorbed_at + p.cell)
                if here != cell:
                    add(tallies[uint32(0)], cell, held)
                    cell, held = here, int64(0)
                held += in_units(p.deposit)
        idle = int32(idle + votes(waits(p)))
    if held:
        add(tallies[uint32(0)], cell, held)
    if p.alive >= 0:
        add(desk, BUSY, int64(1))


@portable
def _thread(words: Any, slot: int, kept: int, arguments: Any, uses: Uses) -> None:
    """Load a photon's ``kept`` fields (a bit each) into ``words``, work, and store them again."""
    pool, scene, queue, tallies, paths = arguments
    for row in range(_WORDS):
        words[row] = pool[row, slot] if kept >> row & 1 else 0
    p = _photon(words, 0)
    p.slot = slot
    _work(p, scene, queue, tallies, paths, uses)
    for row in range(_WORDS):
        if kept >> row & 1:
            pool[row, slot] = words[row]


@cache
def kernel(uses: Uses) -> Any:
    kept = sum(1 << _FIELDS.index(name) for name in lasting_fields(uses))

    def advance(arguments: Any) -> None:
        registers = cuda.local.array(_WORDS, int32)
        _thread(registers, cuda.grid(1), kept, arguments, uses)

    return cuda_kernel(advance, uses.name, max_registers=registers(uses))


def registers(uses: Uses) -> int:
    """64 lets half of a multiprocessor's threads run. Kernels that score more need more."""
    return 80 if uses.paths or uses.variants or uses.face or uses.tabulated else 64


def resident_threads(uses: Uses) -> int:
    """As many threads as the card runs at once."""
    card = cuda.get_current_device()
    return card.MULTIPROCESSOR_COUNT * (
        card.MAX_REGISTERS_PER_MULTIPROCESSOR // registers(uses) // BLOCK * BLOCK
    )


def tallies(experiment: Experiment, jobs: np.ndarray) -> Iterator[np.ndarray]:
    """Each job's tally, in order. Jobs run in waves whose tallies fit ``TALLY_BYTES``."""
    scene = Scene(experiment.scene.setup, *map(cuda.to_device, experiment.scene[1:]))
    wave = max(TALLY_BYTES // (8 * experiment.size), 1)
    for start in range(0, len(jobs), wave):
        yield from _run(experiment, scene, jobs[start : start + wave])


def _run(experiment: Experiment, scene: Scene, jobs: np.ndarray) -> np.ndarray:
    uses, photons = experiment.uses, int(jobs["count"].sum())
    blocks = max(min(resident_threads(uses), photons) // BLOCK, 1)
    threads = blocks * BLOCK
    grain = min(max(photons // (64 * threads), 1), MAX_GRAIN)
    starts = np.concatenate([[0], (-(-jobs["count"] // grain)).cumsum()])
    desk = cuda.to_device(np.array([0, 0, starts[-1], grain, IDLE_LIMIT]))
    queue = cuda.to_device(jobs), cuda.to_device(starts), desk
    pool = _zeros((_WORDS, threads), np.int32)
    totals = _zeros((len(jobs), experiment.size), np.int64)
    paths = _zeros((threads, scene.layers.shape[1] * (uses.paths or uses.variants)), np.float32)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size.*under-utilization")
        advance = kernel(uses)[blocks, BLOCK]
    busy = 0
    while True:
        advance((pool, scene, queue, totals, paths))
        before, busy = busy, desk.copy_to_host()[BUSY]
        if busy == before:
            return totals.copy_to_host()


def _zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    array = cuda.device_array(shape, dtype)
    if array.nbytes:
        cuda.driver.device_memset(array, 0, array.nbytes)
    return array
