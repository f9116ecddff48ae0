"""Biquadratic B-splines on a uniform grid: continuous in value and in slope."""

import numpy as np

from inversion.kernels.lanes import Array, Kernel, lanes, namespace
from mcgpu.jit import portable

_ZERO, _HALF = np.float32(0), np.float32(0.5)


def polynomials(coefficients: np.ndarray) -> np.ndarray:
    """From a spline's coefficients (surface, nodes in u + 2, nodes in v + 2), its pieces.

    Each node has nine: those of the powers 0 to 2 of the offsets in u and in v.
    """
    powers = np.array([[1, 6, 1], [-4, 0, 4], [4, -8, 4]]) / 8
    windows = np.lib.stride_tricks.sliding_window_view(coefficients, (3, 3), axis=(1, 2))
    pieces = powers @ windows @ powers.T
    return pieces.reshape(len(coefficients), -1).astype(np.float32)


def evaluate(pieces: Array, nodes: tuple[int, int], u: Array, v: Array) -> tuple[Array, Array]:
    """Values (surface, ...) and slopes (2, surface, ...) at grid coordinates u and v.

    Node i is at coordinate i. Beyond the grid the surface continues along its tangent.
    """
    xp = namespace(u)
    surfaces = len(pieces)
    out = xp.empty((3, surfaces, u.size), dtype=np.float32)
    _evaluate(u.size, out, pieces, *nodes, u.ravel(), v.ravel())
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
    """a + b t + c t², and its slope."""
    inner = b + c * t
    return a + inner * t, inner + c * t


@portable
def _row(c: Array, d: int, at: np.uint64, t: np.float32) -> tuple[np.float32, np.float32]:
    return _parabola(c[d, at], c[d, at + np.uint64(1)], c[d, at + np.uint64(2)], t)


@Kernel
def _evaluate(
    count: int, out: Array, c: Array, rows: int, columns: int, u: Array, v: Array
) -> None:
    first, last = lanes(count)
    for d in range(c.shape[0]):
        for s in range(first, last):
            i, du, beyond_u = _cell(u[s], rows)
            j, dv, beyond_v = _cell(v[s], columns)
            at = np.uint64(9 * (i * columns + j))
            f0, g0 = _row(c, d, at, dv)
            f1, g1 = _row(c, d, at + np.uint64(3), dv)
            f2, g2 = _row(c, d, at + np.uint64(6), dv)
            value, along_u = _parabola(f0, f1, f2, du)
            along_v, twist = _parabola(g0, g1, g2, du)
            out[0, d, s] = value + beyond_u * along_u + beyond_v * (along_v + beyond_u * twist)
            out[1, d, s] = along_u + beyond_v * twist
            out[2, d, s] = along_v + beyond_u * twist
