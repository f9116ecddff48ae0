from dataclasses import replace

import numpy as np
import pytest

import mcgpu
from mcgpu import Cases, InputError, Layer, Probe, Tissue
from mcgpu.methods import plan

RINGS = Probe.rings([0.03, 0.1], width=0.06)
BULK = Layer(n=1.4, mua=4, mus=40, g=0.3)
HALF_SPACE = Tissue([BULK])


def depth(tissue, probe=RINGS, **options):
    return mcgpu.sampling_depth(tissue, probe, **{"threads": 1, "device": "cpu", **options})


def collected(cases, probe, photons, seed, method):
    work = plan(cases, probe, photons, seed=seed, method=method)
    return work.estimate(work.results("cpu", 1))


def test_the_fraction_within_a_depth_is_what_a_slab_on_a_perfect_absorber_returns(device):
    found = depth(HALF_SPACE, quantiles=[0.5, 0.9], photons=2 * 10**6, device=device)
    thickness = np.append(found.depth_quantile, np.inf)[:, None]
    slabs = Cases(BULK.n, BULK.mua, BULK.mus, BULK.g, thickness, n_below=BULK.n)
    value, se, _ = collected(slabs, RINGS, 2 * 10**6, 1, "direct")
    for detector in range(2):
        rows = [2 * detector, 2 * detector + 1, -1]
        *slab, whole = value[rows, detector]
        assert (se / value)[rows, detector].max() < 0.004
        assert slab / whole == pytest.approx([0.5, 0.9], rel=0.008)
    gap = found.reflectance - value[-1] / RINGS.area
    assert (abs(gap) < 5 * found.reflectance_se).all()


def test_light_within_a_depth_has_no_path_in_the_thin_layers_below_it():
    """Other photons, reweighted by their path lengths as if those layers were black."""
    fibres, slices, step = Probe.fibres([0.04], 0.04, na=0.8), 12, 0.01
    found = depth(HALF_SPACE, fibres, depths=step * np.arange(1, slices + 1), photons=10**6)
    black = np.triu(np.full((slices + 1, slices + 1), 1e9), 1)
    sliced = Cases(BULK.n, BULK.mua + black / 2, BULK.mus, BULK.g, [step] * slices + [np.inf])
    value = collected(sliced, fibres, 10**6, 1, "reweighted").value[:, 0]
    assert found.fraction_within_se.max() < 0.002
    assert found.fraction_within.values[0] == pytest.approx(value[:-1] / value[-1], abs=0.006)


def test_light_that_an_interface_turns_back_has_exactly_its_depth():
    glass, slab = Layer(1.5, 0, 0, thickness=0.01), replace(BULK, thickness=0.02)
    found = depth(Tissue([glass, slab]), depths=[0.01, 0.02999, 0.03], photons=10**5)
    above, nearly, bottom = found.fraction_within.values.T
    assert (above == 0).all() and (nearly < 0.7).all() and (bottom == 1).all()
    assert found.depth_quantile.sel(quantile=0.9).values == pytest.approx(0.03, rel=1e-6)


def test_errors_match_the_scatter_between_seeds():
    runs = [depth(HALF_SPACE, depths=[0.03, 0.08], photons=10**4, seed=s) for s in range(100)]
    for name in ("depth_quantile", "fraction_within"):
        values, errors = (np.array([run[x] for run in runs]) for x in (name, f"{name}_se"))
        ratio = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
        assert ratio == pytest.approx(1, abs=0.25)
        assert ratio.mean() == pytest.approx(1, abs=0.1)


def test_a_seed_gives_the_same_bits_on_any_threads_and_the_result_can_be_saved(tmp_path):
    one, three = (depth(HALF_SPACE, photons=10**5, threads=threads) for threads in (1, 3))
    assert one.equals(three)
    assert one.median_depth.units == one.depth.units == "cm"
    assert one.fraction_within[:, -1].min() == pytest.approx(0.995)
    mcgpu.save(one, tmp_path / "depth.zarr")
    assert mcgpu.load(tmp_path / "depth.zarr").identical(one)


def test_too_little_light_gives_nan_and_a_warning():
    with pytest.warns(UserWarning, match="too little light was detected at 0.6, 5 cm"):
        found = depth(HALF_SPACE, Probe.rings([0.03, 0.6, 5]), photons=10**4)
    assert np.isnan(found.depth_quantile).all("quantile").values.tolist() == [False, True, True]
    assert found.effective_photons[1] > 0 and found.effective_photons[2] == 0
    assert np.isnan(found.fraction_within[2]).all()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"tissue": [BULK]}, "must be a Tissue"),
        ({"probe": Probe.rings()}, "no detector"),
        ({"quantiles": [50]}, "quantiles must be at most 1"),
        ({"quantiles": [1]}, "between 0 and 1"),
        ({"quantiles": []}, "quantiles is empty"),
        ({"depths": [-1]}, "depths must be at least 0"),
        ({"depths": [[1, 2]]}, "depths must be a finite number"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        depth(**{"tissue": HALF_SPACE, **arguments})
