"""Neural networks that stand in for Monte Carlo. Training needs torch; prediction does not."""

from mcgpu.namespace import lazy

_EXPORTS = {
    "KernelModel": "kernel.model",
    "Network": "network.network",
    "half_space": "on_demand",
    "load": "network.files",
    "save": "network.files",
    "study": "studies.running",
    "train": "training.fitting",
    "two_layer": "on_demand",
    "why_not_covered": "kernel.domain",
}

__getattr__, __dir__, __all__ = lazy(__name__, _EXPORTS)
