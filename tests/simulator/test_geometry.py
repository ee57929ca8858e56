"""Sectors, wraparound, halls, lines of sight and buildings, against TR 38.901's formulas."""

import numpy as np
import pytest
from helpers import EVERYTHING, FILES, HALL, NOMINAL, STREETS, hold

from ransim_fast import InputError, Scenario, Simulator, sites
from ransim_fast.engine.config import engine_for

CROWD = Scenario.from_dict(
    {
        "network": {"cells": 1},
        "radio": {"power_dbm": 0, "noise_dbm": 0},  # so that a gain is minus a loss
        "users": {"speed_m_per_s": 0},
        "slices": {"a": FILES | {"users": 4000, "weight": 1}},
    }
)
ORIGIN = {"x_m": 0, "y_m": 0}
lg = np.log10


def seen(simulator, episode=0):
    """(users, cells): where each user is from each site, as x + iy, and its loss in dB."""
    users, radio = simulator.users(episode), simulator.scenario.radio
    gains = simulator.last_tick(episode).gains[users["slot"]]
    at = users["x_m"] + 1j * users["y_m"]
    offsets = at[:, None] - sites.positions_m(simulator.scenario) @ [1, 1j]
    return offsets, radio.power_dbm - radio.noise_dbm - 10 * lg(gains)


def dropped(changes, **tables):
    return seen(Simulator(CROWD.replace(changes, **tables), [0]))


@pytest.mark.parametrize("model", ["uma", "umi"])
@pytest.mark.parametrize("is_clear", [False, True])
def test_a_terrain_has_the_plain_path_loss_from_the_nearest_copy_of_each_site(model, is_clear):
    radio = {"model": model, "line_of_sight": is_clear}
    plain = CROWD.replace({"network.cells": 7, "slices.a.users": 100}, radio=radio)
    wrapped = plain.replace({"network.wraparound": True, "users.radius_m": 2000})
    offsets, loss_db = seen(Simulator(wrapped, [0]))
    steps = np.arange(-5, 6)
    copies = (
        (steps[:, None] + steps * np.exp(1j * np.pi / 3)).ravel() * 300 * (2.5 + 0.75**0.5 * 1j)
    )
    nearest_m = np.abs(offsets[..., None] - copies).min(-1)
    np.testing.assert_allclose(loss_db, -sites.snr_db(plain, nearest_m), atol=0.01)


@pytest.mark.parametrize("count", [3, 7, 19, 37, 61])
def test_with_wraparound_every_sector_has_the_same_neighbours(count):
    coupling = sites.coupling(STREETS.replace(network={"cells": 3 * count}))
    assert ((coupling > 0.99).sum(1) == 6).all()
    assert np.ptp(coupling.sum(1)) < 1e-4


@pytest.mark.parametrize(("tilt_deg", "elements"), [(12, 10), (-5, 4), (40, 1)])
def test_a_sector_has_the_standard_pattern(tilt_deg, elements):
    site = ORIGIN | {"azimuth_deg": 100, "tilt_deg": tilt_deg}
    changes = {"radio.antenna_elements": elements, "network.sectors": 3, "slices.a.users": 500}
    offsets, loss_db = dropped(changes, sites=[site])
    zenith = np.arctan2(np.abs(offsets), 1.5 - 10)
    azimuth_deg = np.angle(offsets / np.exp(1j * np.radians([100, 220, 340])), deg=True)
    element_db = 8 - np.minimum(12 * ((np.degrees(zenith) - 90) ** 2 + azimuth_deg**2) / 65**2, 30)
    phase = np.pi * (np.cos(zenith) - np.cos(np.radians(90 + tilt_deg)))
    column = np.abs(np.exp(1j * phase[..., None] * np.arange(elements)).sum(-1)) ** 2 / elements
    expected_db = -sites.snr_db(CROWD, np.abs(offsets)[..., None])[..., 0]
    expected_db -= element_db + 10 * lg(column)
    np.testing.assert_allclose(loss_db[column > 1e-3], expected_db[column > 1e-3], atol=0.03)


def inf_clear(d):
    return 31.84 + 21.5 * lg(d) + 19 * lg(3.5)


def inf_blocked(*lines):
    return lambda d: np.max([a + slope * lg(d) + 20 * lg(3.5) for a, slope in lines], axis=0)


# Radio keys, the site's height, clear and blocked loss, the chance of the first, and shadowings.
HALLS = {
    "inh": (
        {"model": "inh"}, 3, lambda d: 32.4 + 17.3 * lg(d) + 20 * lg(3.5),
        lambda d: 17.3 + 38.3 * lg(d) + 24.9 * lg(3.5),
        lambda d: np.where(d <= 49, np.exp((5 - d) / 70.8), 0.54 * np.exp((49 - d) / 211.7)),
        (3, 8.03),
    ),
    "inf-sl": (
        {"model": "inf"}, 1.5, inf_clear, inf_blocked((33, 25.5)),
        lambda d: 0.8 ** (d / 10), (4.3, 5.7),
    ),
    "inf-sh": (
        {"model": "inf"}, 8, inf_clear, inf_blocked((32.4, 23)),
        lambda d: 0.8 ** (d / 10 * 0.5 / 6.5), (4.3, 5.9),
    ),
    "inf-dl": (
        {"model": "inf", "clutter": "dense"}, 1.5, inf_clear, inf_blocked((33, 25.5), (18.6, 35.7)),
        lambda d: 0.4 ** (d / 2), (4.3, 7.2),
    ),
    "inf-dh": (
        {"model": "inf", "clutter": "dense"}, 8, inf_clear, inf_blocked((33.63, 21.9)),
        lambda d: 0.4 ** (d / 2 * 4.5 / 6.5), (4.3, 4),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", HALLS)
def test_a_halls_losses_lines_of_sight_and_shadows(name):
    radio, height_m, clear, blocked, chance, shadows_db = HALLS[name]

    def excess_db(line_of_sight, shadowing):
        keys = radio | {"line_of_sight": line_of_sight, "shadowing": shadowing}
        radius = {"users.radius_m": 12 if "clutter" in radio and not shadowing else 90}
        offsets, loss_db = dropped(radius, radio=keys, sites=[ORIGIN | {"height_m": height_m}])
        d = np.hypot(np.abs(offsets), height_m - 1.5).clip(1)
        return np.abs(offsets), loss_db - clear(d), loss_db - np.maximum(clear(d), blocked(d))

    ground_m, over_clear_db, over_blocked_db = excess_db("random", False)
    assert np.minimum(abs(over_clear_db), abs(over_blocked_db)).max() < 0.01
    is_told = abs(over_clear_db - over_blocked_db) > 0.1
    is_clear, expected = abs(over_clear_db[is_told]) < 0.01, chance(ground_m[is_told]).clip(max=1)
    assert abs(is_clear.sum() - expected.sum()) < 4 * np.sqrt(np.sum(expected * (1 - expected)))
    for shadow_db, sd_db in zip(
        (excess_db(True, True)[1], excess_db(False, True)[2]), shadows_db, strict=True
    ):
        assert np.sqrt(np.mean(shadow_db**2)) == pytest.approx(sd_db, rel=0.04)


def test_a_walking_user_loses_its_line_of_sight_only_further_out():
    walking = CROWD.replace({"radio.line_of_sight": "random", "users.speed_m_per_s": 10})
    simulator, steps = Simulator(walking, [0]), []
    for _ in range(20):
        hold(simulator, None, 1)
        offsets, loss_db = seen(simulator)
        blocked_db = -sites.snr_db(CROWD, np.abs(offsets))
        steps.append([np.abs(offsets[:, 0]), (loss_db < blocked_db - 0.1)[:, 0]])
    ground_m, is_clear = np.moveaxis(steps, 1, 0)
    furthest_clear_m = np.where(is_clear, ground_m, 0).max(0)
    assert (np.where(is_clear, np.inf, ground_m).min(0) > furthest_clear_m).all()
    assert np.ptp(is_clear, axis=0).mean() > 0.1
    near = 18 / ground_m[-1].clip(18)
    chance = near + np.exp(-ground_m[-1] / 36) * (1 - near)
    assert is_clear[-1].mean() == pytest.approx(chance.mean(), abs=0.025)


@pytest.mark.parametrize(
    ("ghz", "high_loss_share", "wall_db", "sd_db"),
    [(3.5, 0, 12.7, 4.4), (3.5, 1, 26.85, 6.5), (30, 0, 18.23, 4.4), (30, 1, 38.55, 6.5)],
)
def test_walls_cost_what_the_carrier_implies(ghz, high_loss_share, wall_db, sd_db):
    """Far from a low site, where a floor matters little but for its 0.3 dB a metre."""
    outdoors = CROWD.replace({"users.radius_m": 500}, radio={"carrier_ghz": ghz, "power_dbm": 60})
    users = {"indoor_share": 1, "high_loss_share": high_loss_share, "min_distance_m": 400}
    offsets, loss_db = seen(Simulator(outdoors.replace(users=users), [0]))
    added_db = loss_db - 60 + sites.snr_db(outdoors, np.abs(offsets))
    mean_depth_m, mean_floor_m = 25 / 3, 7.5
    assert added_db.mean() == pytest.approx(
        wall_db + mean_depth_m / 2 - 0.3 * mean_floor_m, abs=0.4
    )
    assert added_db.std() == pytest.approx(np.hypot(sd_db, 3.4), rel=0.05)


def test_sectors_listed_one_by_one_share_their_sites_paths():
    whole = STREETS.replace({"network.wraparound": False, "users.spread": "disc"}, sites=[ORIGIN])
    listed = [ORIGIN | {"azimuth_deg": azimuth} for azimuth in (30, 150, 270)]
    apart = whole.replace({"network.sectors": 1}, sites=listed)
    assert whole.cells == apart.cells == 3
    np.testing.assert_array_equal(*(engine_for(own).survey(50) for own in (whole, apart)))


def test_a_halls_sites_stand_on_a_grid_and_its_users_fill_it():
    office = Scenario.load("3gpp_inh").replace({"users.speed_m_per_s": 5})
    expected = [[x, y] for y in (15, 35) for x in range(10, 120, 20)]
    np.testing.assert_allclose(sites.positions_m(office)[::3], expected)
    simulator = Simulator(office, range(10))
    users = np.concatenate([simulator.users(episode) for episode in range(10)])
    counts = np.histogram2d(users["x_m"], users["y_m"], (4, 3), [(0, 120), (0, 50)])[0]
    assert counts.sum() == len(users)
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.15)


@pytest.mark.parametrize("scenario", [STREETS, HALL])
def test_however_they_walk_users_are_served_by_their_strongest_cell(scenario):
    simulator = Simulator(scenario.replace({"users.speed_m_per_s": 10}), [0])
    before = simulator.users()[:2]
    fields = hold(simulator, None, 10)
    assert (seen(simulator)[1].argmin(1) == simulator.users()["cell"]).all()
    assert (fields["files.sessions"] == 2).all()
    assert (before["x_m"] != simulator.users()[:2]["x_m"]).all()


def test_defaults_spelt_out_leave_a_scenario_and_its_stored_text_as_they_were():
    users = {"indoor_share": 0.0, "spread": "disc", "min_distance_m": 0}
    same = NOMINAL.replace(network={"sectors": 1, "wraparound": False}, users=users)
    assert same == NOMINAL
    assert not same.terrain_keys
    assert not {*users, "sectors"} & {*same.to_dict()["users"], *same.to_dict()["network"]}
    assert STREETS.replace({"radio.line_of_sight": "Random"}) == STREETS
    assert Scenario.load("factory").replace({"users.spread": "even"}).terrain_keys


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (STREETS, {"network.cells": 7}, "network.cells is 7.*network.sectors = 3.*have 21"),
        (STREETS, {"network.cells": 12}, "network.wraparound.*one of 9, 21, 57"),
        (STREETS, {"radio.model": "inh"}, "network.wraparound needs radio.model"),
        (STREETS, {"sites": [ORIGIN]}, r"network.wraparound needs the grid"),
        (STREETS, {"users.radius_m": 50}, "users.radius_m needs users.spread"),
        (STREETS, {"users.min_distance_m": 150}, "users.min_distance_m.*network.site_spacing_m"),
        (STREETS, {"users.height_m": 1}, "users.height_m must be 1.1"),
        (STREETS, {"radio.clutter": "dense"}, 'radio.clutter needs radio.model = "inf"'),
        (STREETS, {"radio.line_of_sight": "sometimes"}, "radio.line_of_sight.*random"),
        (HALL, {"users.indoor_share": 0.5}, "users.indoor_share needs radio.model"),
        (HALL, {"network.site_spacing_m": 80}, "site_spacing_m = 80.*hall_length_m = 70"),
        (HALL, {"sites": [{"x_m": -1, "y_m": 0}]}, r"sites\[0\] is outside the hall"),
        (NOMINAL, {"radio.model": "inh", "network.hall_width_m": 9}, "needs network.hall_length_m"),
        (NOMINAL, {"radio.tilt_deg": 0}, "radio.tilt_deg needs network.sectors"),
        (NOMINAL, {"sites": [ORIGIN | {"tilt_deg": 6}]}, r"sites\[0\].tilt_deg needs"),
        (NOMINAL, {"users.high_loss_share": 0}, "users.high_loss_share needs users.indoor_share"),
    ],
)
def test_keys_that_do_not_fit_together_are_named(base, changes, message):
    with pytest.raises(InputError, match=message):
        base.replace(changes)


@pytest.mark.parametrize("first, second", [("", ""), ("azimuth_deg = 2", "azimuth_deg = 358")])
def test_sites_that_can_only_jam_each_other_are_refused(tmp_path, first, second):
    site = "[[sites]]\nx_m = {}\ny_m = 0\n{}\n".format
    (path := tmp_path / "s.toml").write_text(site(0, first) + site(200, "") + site(1, second))
    with pytest.raises(InputError, match=r"sites\[0\] and sites\[2\].*jam.*network.sectors"):
        Scenario.load(path)


def test_a_stored_scenario_with_such_sites_still_opens_and_varies():
    with pytest.raises(InputError, match="jam"):
        EVERYTHING.replace(sites=[ORIGIN] * 3)
    stored = Scenario.from_dict(EVERYTHING.to_dict() | {"sites": [ORIGIN] * 3})
    assert hold(Simulator(stored.replace({"slices.xr.load": 2}), [0]), None, 1)["xr.arrivals"].any()
