import os

import numpy as np
import pytest
from helpers import NOMINAL, hold, steady

from ransim_fast import Simulator
from ransim_fast._core.engine import BOUNDS_CHECKED
from ransim_fast.engine.config import engine_for
from ransim_fast.sites import positions_m

# The values that ns-3 tests its TR 38.901 models against: 5 GHz, at 10, 100, 1,000 and 5,000 m.
NS3_LOSS_DB = {
    ("umi", True): (69.8591, 88.4122, 119.3114, 147.2696),
    ("umi", False): (76.7563, 107.9432, 143.1886, 167.8617),
    ("uma", True): (72.9380, 86.2362, 109.7252, 137.6794),
    ("uma", False): (82.5131, 106.1356, 144.7641, 172.0753),
}


def test_the_build_under_test_is_the_one_asked_for():
    assert (os.environ.get("RANSIM_CHECKED") == "1") == BOUNDS_CHECKED


@pytest.mark.parametrize(("model", "line_of_sight"), NS3_LOSS_DB)
def test_path_loss_matches_ns3(model, line_of_sight):
    radio = {"model": model, "line_of_sight": line_of_sight, "carrier_ghz": 5}
    engine = engine_for(NOMINAL.replace(radio=radio, network={"cells": 1}))
    loss_db = [engine.path_loss_db(0, 0.6 * d, 0.8 * d) for d in (10, 100, 1000, 5000)]
    assert loss_db == pytest.approx(NS3_LOSS_DB[model, line_of_sight], abs=0.05)
    assert engine.path_loss_db(0, 0, 0) == loss_db[0]


def test_default_sites_stand_173_m_from_the_centre():
    assert np.linalg.norm(positions_m(NOMINAL), axis=1) == pytest.approx([173.2] * 3, abs=0.1)


def snr_db(scenario, users):
    engine = engine_for(scenario)
    cells = range(scenario.cells)
    loss_db = [[engine.path_loss_db(c, u["x_m"], u["y_m"]) for c in cells] for u in users]
    return scenario.radio.power_dbm - scenario.radio.noise_dbm - np.array(loss_db)


def test_users_walk_and_attach_to_the_strongest_site():
    scenario = NOMINAL.replace({"network.cells": 7, "slices.ai.session_s": 1e5})
    simulator = Simulator(scenario, [0])
    before = simulator.users()
    hold(simulator, None, 21)
    after = simulator.users()
    np.testing.assert_array_equal(after["cell"], snr_db(scenario, after).argmax(1))
    before, after = before[before["slice"] == 1], after[after["slice"] == 1]
    moved_m = np.hypot(after["x_m"] - before["x_m"], after["y_m"] - before["y_m"])
    assert 0.8 * 1.4 * 21 < np.median(moved_m) <= 1.4 * 21
    assert (before["cell"] != after["cell"]).any()


def test_spectral_efficiency_follows_power_and_the_neighbours_load():
    """Overloaded cells are always busy, so each user's SINR has a closed form."""
    still = {f"slices.{name}.session_s": 1e5 for name in NOMINAL.slices}
    scenario = NOMINAL.replace(
        {**still, "users.speed_m_per_s": 0, "slices.xr.load": 20, "groups.count": 0}
    )
    simulator = Simulator(scenario, [1], "direct")
    shares, powers_db = np.array([1, 0.5, 0.25]), np.array([-6, 0, -3])
    fields = hold(simulator, [[s, 0, 0, 0, p] for s, p in zip(shares, powers_db, strict=True)], 5)
    users = simulator.users()
    received = 10 ** ((snr_db(scenario, users) + powers_db) / 10)
    own = users["cell"][:, None] == np.arange(3)
    sinr = received[own] / (1 + (received * shares * ~own).sum(1))
    efficiency = (0.75 * np.log2(1 + sinr)).clip(0.25, 6)
    expected = [efficiency[users["cell"] == c].mean() for c in range(3)]
    assert fields["spectral_efficiency"][0, -1] == pytest.approx(expected, rel=1e-4)
    assert fields["energy"][0, -1] == pytest.approx(shares * 10 ** (powers_db / 10), rel=1e-4)


def test_shadowing_has_the_standard_spread_and_correlation():
    changes = {"radio.shadowing": True, "slices.ai.session_s": 1e5, "slices.ai.load": 0}
    scenario = steady("ai", 2000).replace(changes)
    simulator, shadows_db = Simulator(scenario, [0]), []
    for seconds in (1, 21):  # ten strides of 2.94 m apart
        hold(simulator, None, seconds)
        shadows_db.append(simulator.users()["snr_db"] - snr_db(scenario, simulator.users())[:, 0])
    assert np.std(shadows_db, axis=1) == pytest.approx([7.82, 7.82], rel=0.05)
    assert np.corrcoef(shadows_db)[0, 1] == pytest.approx(np.exp(-29.4 / 13), abs=0.05)


def test_no_signal_carries_nothing():
    scenario = NOMINAL.replace(radio={"power_dbm": -50, "noise_dbm": 0, "min_efficiency": 0})
    fields = hold(Simulator(scenario, [0]), None, 10)
    assert fields["xr.dropped"].sum() > 0
    assert all(fields[f"{name}.on_time"].sum() == 0 for name in scenario.slices)
    assert all(np.isfinite(values).all() for values in fields.values())


def test_more_bandwidth_never_loses_more():
    on_time = []
    for bandwidth_mhz in (5, 10, 20, 40):
        scenario = NOMINAL.replace({"radio.bandwidth_mhz": bandwidth_mhz})
        on_time.append(hold(Simulator(scenario, range(4), "direct"), None, 60)["xr.on_time"].sum())
    assert (np.diff(on_time) > 0).all()


def test_an_empty_cell_reports_the_nominal_efficiency():
    sites = [{"x_m": 0, "y_m": 0}, {"x_m": 5000, "y_m": 0, "load": 0}]
    fields = hold(Simulator(NOMINAL.replace(sites=sites, groups={"count": 0}), [0]), None, 5)
    assert (fields["spectral_efficiency"][..., 1] == NOMINAL.radio.nominal_efficiency).all()
    assert (fields["utilization"][..., 1] == 0).all()
