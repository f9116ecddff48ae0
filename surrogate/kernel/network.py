"""The trained kernel: its weights, its measured accuracy, and its sum over a probe."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogate.kernel.domain import Domain
from surrogate.kernel.formula import Known, coefficients, log_kernel
from surrogate.kernel.quadrature import quadrature
from surrogate.network.perceptron import Weights

_VALUES = 2**13
"""Cases times radii at a time."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """The network of ``formula.log_kernel``."""

    weights: Weights
    accuracy: dict[str, Any] = field(default_factory=dict)
    """For each kind of tissue, as ``accuracy.measure`` gives it."""
    provenance: dict[str, Any] = field(default_factory=dict)

    def log_reflectance(self, domain: Domain, x: Mapping[str, np.ndarray]) -> np.ndarray:
        """log R ``(sdd, case)`` at 1-D inputs, in their precision. It is finite everywhere."""
        like, probe = x[domain.inputs[0]], domain.probe
        tissue = {}
        for name, value in domain.complete(x).items():
            ends = (0, 1) if name == "g" else (0 if name.startswith("mua") else 1e-5, 1e5)
            tissue[name] = np.broadcast_to(np.clip(value, *ends), like.shape).astype(like.dtype)
        n = tissue.pop("n")
        tissue |= {"n_ratio": n / probe.n_above, "cone": (probe.na or 0) / n}

        rule = quadrature(probe)
        radii, log_weights = (v.astype(like.dtype) for v in (rule.radii, np.log(rule.weights)))
        weights = [(m.astype(like.dtype), b.astype(like.dtype)) for m, b in self.weights]
        result, size = np.empty((len(probe.sdd), len(like)), like.dtype), _VALUES // len(radii) + 1
        for start in range(0, len(like), size):
            block = {name: value[start : start + size, None] for name, value in tissue.items()}
            known = Known.at(block, radii)
            terms = (log_kernel(coefficients(weights, known.features), known) + log_weights).T
            result[:, start : start + size] = np.logaddexp.reduceat(terms, rule.starts)
        return result
