"""Neural networks that stand in for Monte Carlo. Training needs torch; prediction does not."""

from mcgpu.namespace import lazy

_EXPORTS = {
    "Network": "network.network",
    "load": "network.files",
    "save": "network.files",
    "train": "training.fitting",
}

__getattr__, __dir__, __all__ = lazy(__name__, _EXPORTS)
