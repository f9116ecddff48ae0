"""How many of a scaled run's photons to follow how far.

Lengths are in transport mean free paths. A run is split into levels, each with its own horizon,
an octave apart. Long paths are dear and matter to few cases, so few photons go far.
"""

import math

import numpy as np

_SAMPLES = 4  # an octave
_FULL = 0.15
"""A case wants all its photons until this part of its signal is left, and then the square root
of what remains, which costs it a factor of 1 + ``_FULL`` in variance."""
_NEGLIGIBLE = 2e-5


def remaining_signal(r: np.ndarray, absorption: np.ndarray, octaves: np.ndarray) -> np.ndarray:
    """The part of each case's signal at radius ``r`` that has paths longer than 2**octaves.

    This is diffusion theory, bent to err on the long side where light is ballistic. It steers
    the effort; the estimates are unbiased whatever it says.
    """
    fine = np.arange(_SAMPLES * octaves[0], _SAMPLES * (octaves[-1] + 16)) + 0.5
    length, r = 2 ** (fine / _SAMPLES), r[:, None]
    spread = 0.75 * (r**2 + 9 * r * np.minimum(r, 1)) / np.maximum(length - r, 1e-12)
    log_share = -spread - absorption[:, None] * length - np.log(length * np.sqrt(1 + length))
    share = np.exp(log_share - log_share.max(axis=1, keepdims=True))
    tail = share[:, ::-1].cumsum(axis=1)[:, ::-1]
    return tail[:, : _SAMPLES * len(octaves) : _SAMPLES] / tail[:, :1]


def horizons(first: int, g: float) -> np.ndarray:
    """The octaves at which levels may end: up to 2²² steps, beyond which float32 loses them."""
    return np.arange(first + 1, max(22 + math.floor(math.log2(1 - g)), first + 1) + 1)


def demand(remaining: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What cases that each need ``weight`` photons ask of each horizon.

    Returns the photons that must go at least that far, and the weight of the cases whose signal
    mostly ends there. ``remaining`` is at the octave before each horizon.
    """
    wanted = np.minimum(np.sqrt(remaining / _FULL), 1) * (remaining > _NEGLIGIBLE)
    ends = (remaining > _FULL).sum(axis=1) - 1
    going = (1 + _FULL) * (weight[:, None] * wanted).max(axis=0, initial=0)
    return going, np.bincount(ends, weight, remaining.shape[1])


def photons_by_level(going: np.ndarray, ends: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Meet the demand, then spend as much again where most cases end, which is cheaper."""
    needed = going - np.append(going[1:], 0)
    votes = np.sqrt(ends)
    return needed + needed @ steps * votes / max(votes.sum(), 1e-300) / steps
