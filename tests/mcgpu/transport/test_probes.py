"""Sources, detectors and faces, against a slow textbook program and against exact limits."""

import numpy as np
import pytest
from numba import njit

import mcgpu
from mcgpu import Beam, Face, Layer, Probe, Tissue

N, MUA, MUS, G = 1.4, 3.0, 30.0, 0.3
TISSUE = Tissue([Layer(N, MUA, MUS, G)])


@njit
def fresnel(n1, n2, cos_i):
    i = max(np.arccos(min(cos_i, 1.0)), 1e-6)
    if n1 * np.sin(i) >= n2:
        return 1.0
    t = np.arcsin(n1 * np.sin(i) / n2)
    return ((np.sin(i - t) / np.sin(i + t)) ** 2 + (np.tan(i - t) / np.tan(i + t)) ** 2) / 2


@njit
def textbook(rng, photons, source, detectors, radius, na, n_fibre, face):
    """Analogue photons in float64, launched and collected where the fibres really are."""
    centre, face_radius, mirror, n_outside = face
    hits = 0
    for _ in range(photons):
        position = source * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        cos_fibre = 1 - rng.random() * (1 - np.sqrt(1 - (na / n_fibre) ** 2))
        if rng.random() < fresnel(n_fibre, N, cos_fibre):
            continue
        u = n_fibre / N * np.sqrt(1 - cos_fibre**2) * np.exp(2j * np.pi * rng.random())
        z, uz = 0.0, np.sqrt(1 - abs(u) ** 2)
        while True:
            s = rng.exponential(1 / (MUA + MUS))
            if z + s * uz < 0:
                position, z = position - z / uz * u, 0.0
                detected = False
                for detector in detectors:
                    detected |= abs(position - detector) < radius
                if detected or abs(position) < source:
                    back = fresnel(N, n_fibre, -uz)
                elif abs(position - centre) < face_radius:
                    back = mirror if mirror >= 0 else fresnel(N, n_fibre, -uz)
                else:
                    back = fresnel(N, n_outside, -uz)
                if rng.random() >= back:
                    hits += detected and N * abs(u) < na
                    break
                uz = -uz
                continue
            position, z = position + s * u, z + s * uz
            if rng.random() < MUA / (MUA + MUS):
                break
            cos = (1 + G**2 - ((1 - G**2) / (1 - G + 2 * G * rng.random())) ** 2) / (2 * G)
            turn = np.sqrt(max(1 - cos**2, 0)) * np.exp(2j * np.pi * rng.random())
            heading = u / abs(u)
            u, uz = (
                heading * (abs(u) * cos + uz * turn.real + 1j * turn.imag),
                uz * cos - abs(u) * turn.real,
            )
    return hits


def agree(a, b, tolerance=0.003):
    """Within 3.5 standard errors, which are small enough to show a 1% difference."""
    (x, x_se), (y, y_se) = (
        (r.reflectance.values, r.reflectance_se.values) if hasattr(r, "sdd") else r for r in (a, b)
    )
    error = np.hypot(x_se, y_se)
    assert (error < tolerance * y).all()
    assert (abs(x - y) < 3.5 * error).all()


@pytest.mark.parametrize("face", [None, Face(0.22, 0.6, 1.0)], ids=["uniform", "steel"])
def test_six_around_one_matches_the_textbook_program(face, device):
    probe = Probe.fibres([0.06], 0.04, 1.3, 1.452, face, 0.06, "six-around-one")
    centres, photons = 0.06 * np.exp(1j * np.pi / 3 * np.arange(6)), 1_200_000
    geometry = (0.0, 0.11, 0.6, 1.0) if face else (0.0, 9.0, -1.0, 1.452)
    hits = textbook(np.random.default_rng(1), photons, 0.02, centres, 0.03, 1.3, 1.452, geometry)
    expected = (
        np.array([hits, np.sqrt(hits * (1 - hits / photons))]) / photons / (6 * np.pi * 0.03**2)
    )
    agree(mcgpu.simulate(TISSUE, probe, photons=3e6, device=device), expected)


def test_a_linear_probe_in_steel_matches_the_textbook_program_and_differs_from_silica(device):
    probe = Probe.fibres([0.08], 0.02, 1.3, 1.452, Face(0.16, 0.9, 1.0), 0.14)
    photons, geometry = 1_500_000, (0.07, 0.08, 0.9, 1.0)
    hits = textbook(
        np.random.default_rng(2), photons, 0.01, np.array([0.08 + 0j]), 0.07, 1.3, 1.452, geometry
    )
    expected = np.array([hits, np.sqrt(hits)]) / photons / (np.pi * 0.07**2)
    steel = mcgpu.simulate(TISSUE, probe, photons=4e6, device=device)
    agree(steel, expected, 0.004)
    silica = Probe.fibres([0.08], 0.02, 1.3, 1.452, None, 0.14)
    assert steel.reflectance > 1.1 * mcgpu.simulate(TISSUE, silica, photons=1e5).reflectance


def test_a_black_face_on_matched_tissue_is_the_uniform_face(device):
    plain, black = (
        mcgpu.simulate(
            TISSUE,
            Probe.fibres([0.05, 0.1], 0.05, 1.2, N, face, layout="six-around-one"),
            photons=6e6,
            device=device,
        )
        for face in (None, Face(0.3, 0.0, N))
    )
    agree(black, plain)


def test_a_perfect_mirror_lets_light_out_only_through_the_cores(device):
    probe = Probe.fibres([2e-5], 1e-5, face=Face(100, 1.0))
    result = mcgpu.simulate(TISSUE, probe, photons=1e5, device=device)
    assert result.Rd < 1e-3
    assert result.A + result.Rsp + result.Rd == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "probe",
    [
        Probe.rings([0.0, 0.04], 0.04, source=Beam.flat(0.06)),
        Probe.rings([0.04, 0.0], 0.05, source=Beam.gaussian(0.06)),
        Probe.fibres([0.0, 0.03], 0.06, 1.2),
    ],
    ids=["flat", "gaussian", "fibre"],
)
def test_folding_the_source_into_the_detector_equals_launching_from_it(probe, device):
    folded = mcgpu.simulate(TISSUE, probe, photons=3e6, device=device)
    grid = mcgpu.Grid(0.1, 0.1, 2, 2)
    agree(mcgpu.simulate(TISSUE, probe, grid, 8e6, seed=1, device=device), folded)


@pytest.mark.parametrize(
    "beam, within",
    [
        (Beam.flat(0.2), lambda r: np.minimum(r / 0.1, 1) ** 2),
        (Beam.gaussian(0.2), lambda r: 1 - np.exp(-2 * (r / 0.1) ** 2)),
    ],
)
def test_a_beam_crosses_clear_matched_glass_with_its_profile(beam, within, device):
    grid, glass = mcgpu.Grid(1, 0.02, 1, 12), Tissue([Layer(1, 0, 0, thickness=1)])
    result = mcgpu.simulate(glass, Probe.rings(source=beam), grid, 2e6, device=device)
    power = (result.Tt_r * 2 * np.pi * result.r * 0.02).cumsum()[:-1]
    assert power.values == pytest.approx(within(0.02 * np.arange(1, 12)), abs=1.5e-3)


def test_a_fibre_fills_the_cone_of_its_na_evenly(device):
    glass = Tissue([Layer(1.45, 0, 0, thickness=1)], n_below=1.45)
    probe, grid = Probe.fibres([1], 0.02, 1.45 / 2, 1.45), mcgpu.Grid(1, 1, 1, 1, 9)
    radiance = mcgpu.simulate(glass, probe, grid, 4e6, device=device).Tt_a.values
    assert radiance[:3] == pytest.approx(1 / (2 * np.pi * (1 - np.cos(np.pi / 6))), rel=6e-3)
    assert radiance[3:].max() < 1e-4


def test_a_smaller_detector_collects_less_but_has_the_same_reflectance(device):
    probes = [Probe.fibres([0.1], 0.02, 0.5, detector_diameter=d) for d in (0.01, 0.005)]
    large, small = (mcgpu.simulate(TISSUE, p, photons=1e7, device=device) for p in probes)
    assert large.reflectance.units == "1/cm^2"
    assert small.reflectance.item() == pytest.approx(large.reflectance.item(), rel=0.01)
    assert probes[1].area == pytest.approx(probes[0].area / 4)


def test_the_face_index_and_the_na_matter(device):
    def collected(na, n_fibre):
        probe = Probe.fibres([0.04], 0.03, na, n_fibre)
        return mcgpu.simulate(TISSUE, probe, photons=2e6, device=device).reflectance.item()

    narrow = collected(0.22, 1.45)
    assert collected(0.39, 1.45) / narrow == pytest.approx((0.39 / 0.22) ** 2, rel=0.07)
    assert collected(0.22, 1.0) > 1.1 * narrow


def test_six_around_one_in_steel_matches_pyxopto(device):
    """The value is PyXOpto's, from `benchmarks/peers/run_pyxopto.py steel 24000000`."""
    probe = Probe.fibres([0.07], 0.04, 0.5, 1.4, Face(0.2, 0.6, 1.0), layout="six-around-one")
    ours = mcgpu.simulate(Tissue([Layer(1.4, 3, 50, 0.5)]), probe, photons=2e7, device=device)
    agree(ours, np.array([0.72269, 0.00113]))
