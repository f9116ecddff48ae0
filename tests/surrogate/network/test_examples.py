import numpy as np
import pytest
import xarray as xr

import mcgpu
from mcgpu import InputError
from surrogate.network.examples import Examples, read_campaign, survey


def test_a_box_in_mus_is_not_taken_for_one_in_musp(make_campaign):
    space = survey(make_campaign(200))
    assert space.inputs == ("mua", "musp", "g")
    assert space.mus_bounds == pytest.approx((100, 350), abs=4)
    inside = space.contains({"mua": 1, "musp": np.array([9, 11, 34, 36]), "g": 0.9})
    assert inside.tolist() == [False, True, True, False]


def test_a_box_in_musp_has_no_bound_on_mus(make_campaign):
    campaign = make_campaign(200)
    space = survey(campaign.assign_coords(mus=campaign.mus / 10 / (1 - campaign.g)))
    assert space.mus_bounds is None
    assert space.bounds["musp"] == pytest.approx((10, 35), abs=0.4)


def test_what_is_fixed_is_no_input(make_campaign):
    space = survey(make_campaign(50, g=0.9))
    assert space.inputs == ("mua", "musp")
    with pytest.raises(InputError, match="g differs from the network's, 0.9"):
        Examples.of(make_campaign(50, g=0.8), space)


def test_layers_that_vary_together_share_an_input():
    a, b, c, d = np.random.default_rng(0).uniform(1, 2, (4, 30))
    layered = {"mua": [a, b], "mus": [c, c], "g": [0 * a] * 2, "thickness": [d, np.inf + d]}
    campaign = xr.Dataset(
        {"reflectance": (("case", "sdd"), np.ones((30, 1)))},
        {name: (("layer", "case"), values) for name, values in layered.items()},
        {"probe": mcgpu.Probe.rings([0.1]).to_config(), "n": 1.4},
    )
    space = survey(campaign)
    assert space.inputs == ("mua_0", "mua_1", "musp", "thickness")
    np.testing.assert_array_equal(list(Examples.of(campaign, space).x.values()), [a, b, c, d])


def test_the_corner_that_no_light_reached_is_outside(make_campaign):
    campaign = make_campaign(500)
    mueff = np.sqrt(3 * campaign.mua * (campaign.mua + campaign.mus * (1 - campaign.g)))
    space = survey(campaign.where(mueff < 30, 0))
    assert space.mueff_limit == pytest.approx(30, abs=0.3)
    assert not space.contains({"mua": 9.0, "musp": 60.0, "g": 0.8})


def test_unusable_campaigns_are_refused(make_campaign):
    campaign = make_campaign(20)
    with pytest.raises(InputError, match="incomplete: 2 of its cases"):
        read_campaign(campaign.where(campaign.mua < 9))
    with pytest.raises(InputError, match="nothing varies"):
        survey(campaign.isel(case=[0] * 20))
    with pytest.raises(InputError, match="too little light"):
        survey(campaign.where(False, 0))
    other = campaign.assign_attrs(probe=mcgpu.Probe.rings(campaign.sdd.values).to_config())
    with pytest.raises(InputError, match="another probe"):
        Examples.of(other, survey(campaign))
