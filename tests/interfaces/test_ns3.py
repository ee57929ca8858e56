"""ns-3 as an outside network. Those that run it are skipped where it is not installed."""

import numpy as np
import pytest

from ransim_fast import InputError, Scenario
from ransim_fast.radio import links
from ranwm.evaluate import evaluate
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.episodes import run_episodes
from ranwm.ran.ns3 import build, limits, tape
from ranwm.ran.ns3.episodes import run_episode
from ranwm.ran.ns3.process import Process, SliceSettings

VIDEO = {"kind": "frames", "rate_hz": 30, "size_kbit": 60, "deadline_s": 0.04, "weight": 0.5}
STREET = Scenario.from_dict(
    {
        "network": {"cells": 2, "site_spacing_m": 200, "lend_idle_share": True},
        "radio": {"link": "lte", "scheduler": "fair", "bandwidth_mhz": 5, "noise_dbm": -100},
        "users": {"radius_m": 130, "speed_m_per_s": 40},
        "control": {"delay_s": 0.3, "period_s": 0.5, "episode_s": 3},
        "groups": {"count": 0},
        "bursts": [{"slice": "video", "cell": 1, "start_s": 1, "duration_s": 1, "sessions": 2}],
        "slices": {
            "video": VIDEO | {"nominal_jobs_per_s": 40, "session_s": 2},
            "files": {"kind": "full_buffer", "users": 1, "target_mbit_per_s": 8, "weight": 0.2},
        },
    }
)


@pytest.fixture(scope="module")
def program():
    if not build.installed_headers():
        pytest.skip("ns-3 is not installed (see docs/how-to/ns3.md)")
    return build.program()


def one_cell(program, slices, shares, lending=False):
    """5 MHz, with a UE for each slice."""
    process = Process(program, 25, lending, 0, [len(slices)], slices)
    process.tell("command", 0, 0, *shares)
    return process


def test_every_user_has_a_ue_of_its_own_in_its_cell_and_ues_are_reused():
    drawn = tape.record(STREET.replace(control={"episode_s": 60}), 1)
    ends = np.cumsum(drawn.pools)
    assert len(drawn.stays) > 3 * ends[-1]
    for index, tick in enumerate(drawn.ticks):
        held = [stay.ue for stay in drawn.stays if stay.first - 1 <= index < stay.released]
        assert len(held) == len(set(held))
        present = {(s.slot, s.cell, s.slice) for s in drawn.stays if s.first <= index <= s.last}
        assert present == {*tape.identities(tick.users), *tape.identities(tick.arrivals)}
    assert all(np.searchsorted(ends, stay.ue, side="right") == stay.cell for stay in drawn.stays)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slices.video.kind": "compute"}, 'slices.video.kind is "compute"'),
        ({"radio.bandwidth_mhz": 40}, "radio.bandwidth_mhz is 40"),
        ({"radio.slot_s": 0.0005}, "cannot take radio.slot_s"),
        ({"radio.link": [[0, 2]], "radio.max_efficiency": 3}, "radio.max_efficiency, radio.link"),
        ({"network.sectors": 2, "users.indoor_share": 1}, "network.sectors, users.indoor_share"),
        ({"radio.model": "inh"}, "cannot take radio.model"),
        ({"network.cells": 57}, "network.cells is 57"),
        ({"slices.files.users": 5000}, "users in a cell is 5,001"),
    ],
)
def test_what_ns3_cannot_model_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        limits.check(STREET.replace(changes))


def test_without_ns3_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("CXX", "g++ -nostdinc")
    with pytest.raises(InputError, match="apt-get install libns3-dev"):
        build.program.__wrapped__()


def test_our_lte_curve_is_ns3s(program):
    with one_cell(program, [SliceSettings()], [1]) as process:
        for snr_db in (24, 16, 9, 3, -2, -6):
            process.tell("place", 0, 0, 1, snr_db)
            process.run(60)
            mbit_per_s = process.run(100).ues["filler_bytes"][0] * 8e-5
            ours = 5 * links.efficiency(STREET.radio, snr_db)
            assert mbit_per_s == pytest.approx(ours, rel=0.03, abs=0.12)  # one packet


@pytest.mark.parametrize(
    ("lending", "expected"), [(False, [0, 0.1, 0.2, 0.3]), (True, [0, 0.15, 0.3, 0.45])]
)
def test_the_mask_keeps_the_quotas(program, lending, expected):
    slices = [SliceSettings(dedicated_share=0.1), SliceSettings(max_share=0.15)]
    slices += [SliceSettings()] * 2
    with one_cell(program, slices, [0.4, 0.1, 0.2, 0.3], lending) as process:
        for ue in range(4):
            process.tell("place", ue, ue, int(ue > 0), 25)
        assert process.run(500).ues["slots"] / 500 == pytest.approx(expected, abs=0.003)


def test_a_small_job_takes_one_group_and_three_slots_and_a_starved_one_is_dropped(program):
    with one_cell(program, [SliceSettings(), SliceSettings(drop_s=0.06)], [1, 0]) as process:
        for ue in range(2):
            process.tell("place", ue, ue, 0, 25)
            process.tell("job", ue, ue, 0.0202, 100)
        report = process.run(100)
    assert report.ended["time_s"] == pytest.approx([0.024, 0.0802], abs=1e-5)
    assert report.ended["delivered"].tolist() == [True, False]
    assert report.ues["slots"] == pytest.approx([1 / 12, 0], abs=1e-4)


def test_a_program_that_stops_gives_its_last_words(program):
    with one_cell(program, [SliceSettings()], [1]) as process:
        process.tell("fly", 0)
        with pytest.raises(ChildProcessError, match="unknown input: fly"):
            process.run(1)


def test_a_closed_loop_meets_our_traffic_and_its_commands_act_after_the_delay(program):
    scenario = STREET.replace({"network.lend_idle_share": False, "control.period_s": 0.1})
    controller = Fixed("direct", [0.7, 0.15, 0, -6])
    theirs, ours = run_episode(controller, scenario, 3), run_episodes(controller, scenario, [3])
    for name in ("video.arrivals", "video.sessions", "effective.files_share", "pending.power_db"):
        np.testing.assert_allclose(theirs.field(name), ours.field(name), rtol=1e-6)
    served = theirs.field("files.served_mbit")[0].sum(1)
    assert served[3:].max() < 0.5 * served[:3].min()
    assert theirs.field("energy")[0, 3:] == pytest.approx(
        theirs.field("utilization")[0, 3:] * 10**-0.6, rel=1e-5
    )
    fields = scenario.layout.view(theirs.observations)
    ended = sum(fields[f"video.{outcome}"].sum() for outcome in ("on_time", "late", "dropped"))
    assert 0 <= fields["video.arrivals"].sum() - ended < 20


def test_evaluate_gives_the_same_keys_and_like_figures_on_ns3(program):
    ours, theirs = (
        evaluate(["needs"], [STREET], episodes=2, network=network)
        for network in ("simulator", "ns3")
    )
    assert theirs["network"] == "ns3" and list(theirs) == list(ours)
    ours, theirs = ours["controllers"]["needs"], theirs["controllers"]["needs"]
    assert list(theirs) == list(ours) and theirs["cost"] != ours["cost"]
    assert ours["mbit_per_s"] == pytest.approx(theirs["mbit_per_s"], rel=0.1)
    assert ours["on_time"]["video"] == pytest.approx(theirs["on_time"]["video"], abs=0.1)
    median_ms = [row["latency_ms"]["video"]["p50"] for row in (ours, theirs)]
    assert median_ms[0] == pytest.approx(median_ms[1], rel=0.25)


def test_a_planner_decides_on_ns3(program):
    row = evaluate(["causal-any"], [STREET], episodes=1, network="ns3")["controllers"]["causal-any"]
    assert row["handed_over"] == 0
    assert row["mean_theta"]["video_margin"] != pytest.approx(1.1, abs=0.01)


def test_evaluate_refuses_before_it_runs(refused, examples):
    assert "slices.ai.kind" in refused("evaluate --controllers tuned --network ns3")
    venue = f"--scenario {examples / 'ns3_venue.toml'}"
    assert "own state" in refused(f"evaluate --controllers oracle --network ns3 {venue}")
