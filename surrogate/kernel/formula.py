"""The radial kernel K(r): the light that leaves at radius r, per area, for a source at the origin.

    log K = baseline + Σₕ gateₕ(r) Σₖ yₕₖ cos(k π u(r))

The baseline has the limits of diffusion and of single scattering, and u runs from 0 to 1 with
log r. Three perceptrons give the coefficients y, two series each: for the bulk, the epidermis and
the fat. A layer's gates vanish where it equals the bulk. Only lengths times coefficients enter, so
the kernel scales exactly. It is written once: torch trains it, and NumPy evaluates it.
"""

import math
from collections.abc import Mapping

from array_api_compat import array_namespace, device

from mcgpu.dual import Array
from surrogate.network.perceptron import Weights, forward

Tissues = Mapping[str, Array]
"""Columns ``(case, 1)``, in cm and 1/cm. Always ``mua``, ``musp``, ``g``, ``gamma``, ``n_ratio``
(the tissue's index over that above it) and ``cone`` (the sine of the fibres' half-angle in the
tissue; 0 for a pencil beam collected at every angle). Then perhaps ``EPIDERMIS``, and ``FAT``."""

EPIDERMIS = ("mua_epidermis", "musp_epidermis", "thickness")
FAT = ("mua_fat", "musp_fat", "depth_fat")

FEATURES = (9, 15, 20)
"""How many of the features each perceptron sees."""
TERMS = 28
NEAREST, FARTHEST = 0.003, 128.0
"""The span of u, in transport lengths. Beyond it, K follows the baseline's two limits."""


def attenuation(mua: Array, musp: Array) -> Array:
    """About how fast light falls with distance: diffusion's mueff at low mua, and mua at high."""
    return (mua * (mua + 3 * musp)) ** 0.5


def log_kernel(weights: Weights, x: Tissues, r: Array) -> Array:
    """log K ``(case, node)``, with K in 1/cm², at radii ``r`` ``(node,)`` or ``(case, node)``."""
    xp = array_namespace(r)
    parts = 1 + ("thickness" in x) + ("depth_fat" in x)
    features = xp.concat(_features(x), axis=1).T
    (matrix, bias), *rest = ((m[:parts], b[:parts]) for m, b in weights)
    count = features.shape[0]
    seen = [[i < limit for i in range(count)] for limit in FEATURES[:parts]]
    matrix = matrix[..., :count] * xp.asarray(seen, dtype=r.dtype, device=device(r))[:, None, :]
    y = forward([(matrix, bias), *rest], "silu", features)[0]
    y = xp.permute_dims(xp.reshape(y, (2 * parts, TERMS, -1)), (2, 0, 1))

    rho = r * (x["mua"] + x["musp"])
    u = xp.clip(xp.log(rho / NEAREST) / math.log(FARTHEST / NEAREST), 0.0, 1.0)
    order = xp.arange(TERMS, dtype=r.dtype, device=device(r))
    # Higher orders start small, so that the series stays smooth where there are no data.
    series = (y / (1 + order**2 / 4)) @ xp.cos(math.pi * order[:, None] * u[:, None, :])
    return _baseline(x, r) + xp.sum(xp.stack(_gates(x, r), axis=1) * series, axis=1)


def _features(x: Tissues) -> list[Array]:
    """Dimensionless, and shifted and stretched to about unit range."""
    xp = array_namespace(x["mua"])
    mua, musp, cone = x["mua"], x["musp"], x["cone"]
    fibres = xp.astype(cone > 0, cone.dtype)
    features = [
        3 * _root_of_absorbed(mua, musp) - 1,
        xp.log(mua / musp + 0.003) / 3 + 1,
        2 * xp.log(1.04 - x["g"]) + 3.5,
        3 * (x["gamma"] - 1.9),
        4 * (x["n_ratio"] - 1.1),
        3 * xp.clip(1 - x["n_ratio"] ** -2, 0.0, None),  # what total reflection traps
        2 * fibres - 1,
        12 * cone * cone,
        2 * cone,
    ]
    if "thickness" in x:
        above, scattering, thickness = (x[name] for name in EPIDERMIS)
        features += [
            xp.log(thickness * musp + 0.01) / 1.5 + 1,
            xp.log(thickness * above + 0.05) / 1.5 + 0.5,
            xp.log(thickness * above + 2) * 2 - 2,
            xp.log(thickness * mua + 0.05) + 2,
            xp.log(scattering / musp) * 1.5,
            3 * _root_of_absorbed(above, scattering) - 1.5,
        ]
    if "depth_fat" in x:
        below, scattering, depth = (x[name] for name in FAT)
        features += [
            xp.log(depth * (mua + musp)) / 1.5 - 1,
            xp.log(_softened(mua, musp, depth) * depth) / 1.5,
            xp.log(_softened(below, scattering, depth) * depth) / 1.5,
            xp.log(scattering / musp) * 1.5,
            3 * _root_of_absorbed(below, scattering) - 1,
        ]
    return features


def _root_of_absorbed(mua: Array, musp: Array) -> Array:
    """√(1 - reduced albedo), with a finite slope at no absorption."""
    return (mua / (mua + musp) + 3e-4) ** 0.5


def _softened(mua: Array, musp: Array, depth: Array) -> Array:
    """The ``attenuation``, levelled off where it is too weak to matter at this depth."""
    return (mua * (mua + 3 * musp) + (0.03 / depth) ** 2) ** 0.5


def _spread(rho: Array) -> Array:
    """The log of the fall without absorption: 1/ρ near the source, and 1/ρ³ far from it."""
    xp = array_namespace(rho)
    return xp.log(0.2 + 0.08 / rho) - 1.5 * xp.log(rho * rho + 4)


def _baseline(x: Tissues, r: Array) -> Array:
    xp = array_namespace(r)
    mut = x["mua"] + x["musp"]
    decay = attenuation(x["mua"], x["musp"]) * r
    accepted = xp.where(x["cone"] > 0, x["cone"] ** 2, 1.0)
    level = xp.log(x["musp"] * mut * accepted)
    if "thickness" in x:
        level = level - 2 * (x["mua_epidermis"] - x["mua"]) * x["thickness"]
    return level + _spread(r * mut) + xp.log(1 + decay) - decay


def _gates(x: Tissues, r: Array) -> list[Array]:
    """The size that each series' effect has at r, roughly, so that its coefficients are near 1."""
    xp = array_namespace(r)
    mua, musp = x["mua"], x["musp"]
    decay = attenuation(mua, musp) * r
    ones = xp.ones_like(decay)
    gates = [ones, 6 * xp.tanh(decay / 20) * mua / (mua + musp)]
    if "thickness" in x:
        above, scattering, thickness = (x[name] for name in EPIDERMIS)
        gates += [
            xp.asinh(3 * (above - mua) * thickness) * ones,
            xp.log(scattering / musp) * xp.tanh(2 * thickness * (mua + musp + 0.1 / r)),
        ]
    if "depth_fat" in x:
        below, scattering, depth = (x[name] for name in FAT)
        upper, lower = _softened(mua, musp, depth), _softened(below, scattering, depth)
        weaker = upper / (1 + (upper / lower) ** 4) ** 0.25
        # Light that visits the fat goes by way of an image source, or along the fat itself.
        image = (r * r + 4 * depth * depth) ** 0.5
        detour = weaker * (image - r) + (upper - weaker) * (2 * depth - r)
        spread = (_spread(image * (mua + musp)) - _spread(r * (mua + musp))) / 2
        share = xp.logaddexp(xp.zeros_like(detour), spread - detour)
        gates += [
            share * (upper - lower) / (upper + lower + 1 / depth) * (2 + xp.asinh(lower * r)),
            xp.tanh(share) * xp.log(scattering / musp),
        ]
    return gates
