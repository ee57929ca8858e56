"""What the `lte` link brings beyond its curve. tests/interfaces/test_ns3.py holds it to ns-3."""

import numpy as np
import pytest
from helpers import ALARMS, FILES, hold

from ransim_fast import InputError, Scenario, Simulator


def served(slices, shares, seconds=20, seeds=(0,), **tables):
    scenario = Scenario.from_dict(
        {
            "network": {"cells": 1, "lend_idle_share": True},
            "radio": {"link": "lte", "scheduler": "fair", "bandwidth_mhz": 5},
            "users": {"radius_m": 20},
            "control": {"delay_s": 0},
            "slices": {name: {"weight": 1, **item} for name, item in slices.items()},
        }
    ).replace(**tables)
    simulator = Simulator(scenario, seeds, "direct", record_jobs=True)
    return simulator, hold(simulator, [*shares, 0, 0], seconds)


def test_a_small_job_takes_a_whole_group_of_prbs_for_a_slot():
    simulator, _ = served({"a": ALARMS | {"size_kbit": 0.1}}, [1])
    per_job_s = simulator.totals().airtime_s.sum() / len(simulator.jobs)
    assert per_job_s == pytest.approx(0.001 / 12, rel=0.01)


def test_users_out_of_range_get_nothing_and_take_no_airtime():
    simulator, fields = served({"a": ALARMS, "b": FILES}, [0.5, 0.5], radio={"power_dbm": -50})
    assert fields["a.dropped"].sum() == pytest.approx(fields["a.arrivals"].sum(), rel=0.01)
    assert not fields["utilization"].any() and simulator.totals().delivered_mbit.max() == 0


def test_a_slice_with_no_share_begins_no_job_and_so_drops_each_at_its_age():
    """Users come and go, so that some bring the weight of a slot that has had airtime."""
    brief = ALARMS | {"users": None, "nominal_jobs_per_s": 400, "session_s": 0.5}
    barred = brief | {"size_spread": 0.5, "deadline_s": 0.05, "max_share": 0}
    simulator, fields = served({"a": barred, "b": brief}, [0, 1], 5, range(8))
    ended = simulator.jobs[simulator.jobs["slice"] == 0]
    np.testing.assert_allclose(ended["radio_s"], 0.3, atol=1e-6)
    assert len(ended) > 1000 and fields["a.hol_delay_s"].max() < 0.3001


def test_neighbours_that_send_in_bursts_cost_retransmissions_and_steady_ones_do_not():
    tables = {"network": {"cells": 3}, "users": {"radius_m": 150}, "radio": {"power_dbm": 40}}
    bursts = ALARMS | {"size_kbit": 40, "deadline_s": 0.1}

    def share_repeated(neighbour):
        slices = {"a": ALARMS | {"size_kbit": 0.1, "deadline_s": 1}, "b": neighbour}
        jobs = served(slices, [0.9, 0.1], 5, range(8), **tables)[0].jobs
        jobs = jobs[(jobs["slice"] == 0) & (jobs["outcome"] == 0)]
        return np.mean(jobs["radio_s"] > 0.009)

    assert share_repeated(bursts) > 0.1 > 0.01 > share_repeated(FILES)


def test_a_light_user_goes_ahead_of_one_that_is_always_backlogged():
    frames = {"kind": "frames", "users": 2, "rate_hz": 20, "size_kbit": 200, "deadline_s": 0.05}
    tables = {"users": {"radius_m": 320, "speed_m_per_s": 0}}
    jobs = served({"a": frames}, [1], 10, range(200), **tables)[0].jobs
    ratios = []
    for episode in range(200):
        own = jobs[jobs["episode"] == episode]
        airtime_s = own["mbit"] / (5 * own["spectral_efficiency"])
        if 0.06 < airtime_s.max() < 1 and airtime_s.min() < 0.022:
            light = airtime_s < 0.022
            ratios.append(np.median((own["radio_s"][light] - 0.003) / airtime_s[light]))
    assert len(ratios) > 5 and np.median(ratios) < 1.15  # equal sharing would give 2


@pytest.mark.parametrize(
    ("mhz", "prbs", "groups", "in_whole_groups"),
    [(1.4, 6, 6, 6), (3, 15, 8, 14), (5, 25, 13, 24), (10, 50, 17, 48), (15, 75, 19, 72)],
)
def test_stated_prbs_keep_the_standards_short_last_group(mhz, prbs, groups, in_whole_groups):
    radio = {"bandwidth_mhz": mhz, "prbs": prbs}
    simulator, _ = served({"a": ALARMS | {"size_kbit": 0.01}}, [1], radio=radio)
    per_job_s = simulator.totals().airtime_s.sum() / len(simulator.jobs)
    assert per_job_s == pytest.approx(0.001 / groups, rel=0.01)
    stated, unstated = (
        served({"a": FILES}, [1], 2, radio=own)[0].totals().delivered_mbit.sum()
        for own in (radio, {"bandwidth_mhz": mhz})
    )
    assert stated / unstated == pytest.approx(prbs / in_whole_groups, rel=1e-3)


def test_a_width_that_lte_lacks_is_refused_unless_it_is_stored_or_its_prbs_are_stated(tmp_path):
    (path := tmp_path / "wide.toml").write_text('[radio]\nlink = "lte"\nbandwidth_mhz = 100\n')
    with pytest.raises(InputError, match=r"wide.toml: .*LTE has 1.4, 3, .*radio.prbs = 500"):
        Scenario.load(path)
    for preset, change in {"coloran": {"bandwidth_mhz": 40}, "factory": {"link": "lte"}}.items():
        with pytest.raises(InputError, match="is 40, and LTE has"):
            Scenario.load(preset).replace(radio=change)
    with pytest.raises(InputError, match="10 MHz of LTE has 50"):
        Scenario.load("coloran").replace(radio={"prbs": 100})

    path.write_text(path.read_text() + "prbs = 500\n")
    table = (pooled := Scenario.load(path)).to_dict()
    del table["radio"]["prbs"]
    stored = Scenario.from_dict(table).replace(control={"episode_s": 120})
    assert stored.to_dict() == table
    np.testing.assert_array_equal(*(Simulator(own, [0]).warmup for own in (pooled, stored)))
