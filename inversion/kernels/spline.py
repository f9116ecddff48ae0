"""Biquadratic B-splines on a uniform grid: continuous in value and in slope."""

import numpy as np

from inversion.kernels.lanes import Array, Kernel, lanes, namespace
from mcgpu.jit import portable

_ZERO, _HALF = np.float32(0), np.float32(0.5)


def evaluate(coefficients: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Values (surface, ...) and slopes (2, surface, ...) at grid coordinates u and v.

    ``coefficients`` is (surface, nodes in u + 2, nodes in v + 2), and node i is at coordinate i.
    Beyond the grid the surface continues along its tangent.
    """
    xp = namespace(u)
    surfaces = coefficients.shape[0]
    out = xp.empty((3, surfaces, u.size), dtype=np.float32)
    _evaluate(u.size, out, coefficients, u.ravel(), v.ravel())
    out = out.reshape(3, surfaces, *u.shape)
    return out[0], out[1:]


@portable
def _cell(x: np.float32, nodes: int) -> tuple[np.uint32, np.float32, np.float32]:
    """The nearest node, the offset from it, and how far x lies beyond the grid."""
    inside = min(max(x, _ZERO), np.float32(nodes - 1))
    node = min(np.uint32(np.int32(inside + _HALF)), np.uint32(nodes - 1))  # even for NaN
    return node, inside - np.float32(node), x - inside


@portable
def _parabola(
    a: np.float32, b: np.float32, c: np.float32, t: np.float32
) -> tuple[np.float32, np.float32]:
    """The value and slope at offset t from b's node."""
    slope, curvature = _HALF * (c - a), a - b - b + c
    value = b + t * slope + _HALF * curvature * (t * t + _HALF * _HALF)
    return value, slope + t * curvature


@Kernel
def _evaluate(count: int, out: Array, c: Array, u: Array, v: Array) -> None:
    first, last = lanes(count)
    for d in range(c.shape[0]):
        for s in range(first, last):
            i, du, beyond_u = _cell(u[s], c.shape[1] - 2)
            j, dv, beyond_v = _cell(v[s], c.shape[2] - 2)
            f0, g0 = _parabola(c[d, i, j], c[d, i, j + 1], c[d, i, j + 2], dv)
            f1, g1 = _parabola(c[d, i + 1, j], c[d, i + 1, j + 1], c[d, i + 1, j + 2], dv)
            f2, g2 = _parabola(c[d, i + 2, j], c[d, i + 2, j + 1], c[d, i + 2, j + 2], dv)
            value, along_u = _parabola(f0, f1, f2, du)
            along_v, twist = _parabola(g0, g1, g2, du)
            out[0, d, s] = value + beyond_u * along_u + beyond_v * (along_v + beyond_u * twist)
            out[1, d, s] = along_u + beyond_v * twist
            out[2, d, s] = along_v + beyond_u * twist
