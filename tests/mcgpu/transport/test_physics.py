import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy import stats

from mcgpu.model import gegenbauer
from mcgpu.transport import physics, primitives, random, records

f32 = np.float32


def over(function, values):
    loop = njit(lambda xs: [function(x) for x in xs])
    return np.array(loop(values.astype(f32)))


def test_the_polynomials_are_as_good_as_float32():
    x = np.geomspace(1e-30, 1e30, 20001).astype(f32)
    assert over(primitives.log2, x) == pytest.approx(np.log2(x.astype(float)), rel=1e-6)
    x = np.linspace(-100, 20, 20001).astype(f32)
    assert over(primitives.exp2, x) == pytest.approx(np.exp2(x.astype(float)), rel=5e-7, abs=0)
    x = np.linspace(-np.pi, np.pi, 20001)
    expected = np.column_stack([np.sin(x), np.cos(x)])
    assert over(primitives.sincos, x) == pytest.approx(expected, abs=7e-6)


@njit
def bends(g, u):
    return np.array([physics.henyey_greenstein(g, x) for x in u])


@given(st.floats(-1, 1, width=32) | st.sampled_from([0, 1e-6, 0.9999]))
def test_henyey_greenstein_has_legendre_moments_g_to_the_l(g):
    u = (np.arange(2**18, dtype=f32) + 0.5) / 2**18
    cosine = 1 - bends(f32(g), u).astype(float)
    for order in (1, 2, 3):
        moment = np.polynomial.Legendre.basis(order)(cosine).mean()
        assert moment == pytest.approx(g**order, abs=1e-5)


@njit
def gegenbauer_bends(constants, u):
    return np.array([physics.gegenbauer(*constants, x) for x in u])


def drawn_with_gamma(g, gamma, u):
    constants = gegenbauer.sampling_constants(np.array([g]), np.array([gamma]))
    return gegenbauer_bends(tuple(f32(x[0]) for x in constants), u).astype(float)


@settings(max_examples=15)
@given(st.floats(0.05, 0.99), st.floats(0.001, 0.999))
def test_gegenbauer_has_the_g_and_the_gamma_that_were_asked_for(g, place):
    low, high = gegenbauer.gamma_range(g)
    gamma = low + place * (high - low)
    cosine = 1 - drawn_with_gamma(g, gamma, (np.arange(2**20, dtype=f32) + 0.5) / 2**20)
    assert 1 - cosine.mean() == pytest.approx(1 - g, rel=5e-4)
    assert (1.5 - 1.5 * cosine**2).mean() / (1 - g) == pytest.approx(gamma, rel=5e-4)


def test_gegenbauer_is_henyey_greenstein_at_a_gamma_of_one_plus_g():
    u = np.linspace(0.001, 0.999, 99, dtype=f32)
    assert drawn_with_gamma(0.9, 1.9, u) == pytest.approx(bends(f32(0.9), u), rel=1e-3)


@given(st.floats(-1, 1) | st.sampled_from([-1.0, 1.0]), st.floats(0, 7), st.floats(0, 2))
def test_a_rotation_turns_by_theta_evenly_about_the_old_direction(uz, azimuth, bend):
    old = f32([np.sqrt(1 - uz**2) * np.cos(azimuth), np.sqrt(1 - uz**2) * np.sin(azimuth), uz])
    phis = np.linspace(-np.pi, np.pi, 12, endpoint=False, dtype=f32)
    across = [physics.deflection(*old, f32(bend), np.sin(phi), np.cos(phi)) for phi in phis]
    new = (1 - bend) * old + np.array(across)
    assert np.linalg.norm(new, axis=1) == pytest.approx(1, abs=2e-5)
    assert new @ old == pytest.approx(1 - bend, abs=2e-5)
    assert new.mean(axis=0) == pytest.approx((1 - bend) * old, abs=2e-5)


@given(st.floats(0.5, 2), st.floats(0.01, 1.55))
def test_fresnel_is_the_textbook_formula(ratio, i):
    reflectance, cos_t = physics.fresnel(f32(ratio), f32(np.cos(i)))
    if ratio * np.sin(i) > 1.001:
        assert reflectance == 1
    elif ratio * np.sin(i) < 0.999:
        t = np.arcsin(ratio * np.sin(i))
        s, p = np.sin(i - t) / np.sin(i + t), np.tan(i - t) / np.tan(i + t)
        assert (reflectance, cos_t) == pytest.approx(((s * s + p * p) / 2, np.cos(t)), abs=2e-5)


@njit
def draws(photon, run, photons, steps):
    out = np.empty((photons, steps, 3))
    for number in range(photons):
        random.start_stream(photon[0], run[0], number)
        for step in range(steps):
            out[number, step] = random.draws_for_a_step(photon[0])[:3]
    return out


def test_draws_are_uniform_and_independent_within_and_between_photons():
    run = np.zeros(1, records.RUN)
    run["key0"], run["key1"] = random.run_keys(0, 1).T
    u = draws(np.zeros(1, records.PHOTON), run, 400_000, 2)
    u[..., 2] = u[..., 2] / (2 * np.pi) + 0.5
    assert u[..., :2].min() > 0 and u[..., :2].max() < 1
    u = np.clip(u, 0, 1)
    for sample, bins in ((u.reshape(-1, 6), 5), (u[:, 0].reshape(-1, 6), 4), (u[:, 1], 24)):
        counts, _ = np.histogramdd(sample, bins, [(0, 1)] * sample.shape[1])
        assert 1e-3 < stats.chisquare(counts.ravel()).pvalue < 1 - 1e-3
