"""Fixed users, full buffers, links, the fair scheduler, quotas and the control period."""

import re

import numpy as np
import pytest
from helpers import ALARMS, EVERYTHING, FILES, HALL, NOMINAL, STREETS, hold, random_theta
from hypothesis import given, settings
from hypothesis import strategies as st

from ransim_fast import InputError, Scenario, Simulator, cost
from ransim_fast.engine.records import OUTCOMES
from ransim_fast.rules import RULES
from ranwm.ran.targets.hopeless import hopeless_slices

CAPACITY_MBIT_PER_S = 40


def cell(slices, lend=False, **radio):
    """One cell of 40 Mbit/s for every user, whose commands act at once."""
    return Scenario.from_dict(
        {
            "network": {"cells": 1, "lend_idle_share": lend},
            "control": {"delay_s": 0},
            "radio": {"link": [[0, 2]], "scheduler": "fair", **radio},
            "slices": {name: {"weight": 1, **item} for name, item in slices.items()},
        }
    )


def run(scenario, shares, seconds, seeds=(0,)):
    simulator = Simulator(scenario, seeds, "direct", record_jobs=True)
    return simulator, hold(simulator, [*shares, 0, 0], seconds)


@pytest.mark.parametrize("size_spread", [0, 1])
def test_fair_sojourn_is_that_of_processor_sharing_whatever_the_sizes(size_spread):
    # With so many users, each job has a flow of its own.
    traffic = {"users": 2000, "rate_hz": 0.12, "size_kbit": 100, "size_spread": size_spread}
    simulator, _ = run(cell({"a": ALARMS | traffic | {"deadline_s": 1}}), [1], 600)
    assert len(simulator.jobs) == pytest.approx(240 * 600, rel=0.01)
    assert simulator.jobs["radio_s"].mean() == pytest.approx(0.0025 / (1 - 0.6), rel=0.03)


def test_under_overload_fair_throughput_levels_off_and_fifo_collapses():
    flood = {"a": ALARMS | {"users": 4, "rate_hz": 2000, "size_kbit": 50}}
    fair, fifo = (
        run(cell(flood, scheduler=name), [0.5], 20)[0].totals().delivered_mbit.sum() / 20
        for name in ("fair", "fifo")
    )
    assert fair == pytest.approx(0.5 * CAPACITY_MBIT_PER_S, rel=0.01)
    assert fifo < 0.1 * fair


def test_retransmissions_are_geometric_on_top_of_a_floor_of_slots():
    radio = {"slot_s": 0.001, "processing_s": 0.002, "block_error_rate": 0.2}
    light = cell({"a": ALARMS | {"rate_hz": 100, "size_kbit": 0.01, "deadline_s": 1}}, **radio)
    latency_s = run(light, [1], 1000)[0].jobs["radio_s"]
    rounds, within_s = np.divmod(latency_s - 0.003 + 1e-6, 0.008)
    assert within_s.max() < 0.00101  # the wait for the next slot
    assert within_s.mean() == pytest.approx(0.0005, rel=0.02)
    expected = 0.8 * 0.2 ** np.arange(5) * len(rounds)
    assert (np.abs(np.bincount(rounds.astype(int))[:5] - expected) < 4 * expected**0.5).all()


def test_lost_blocks_cost_airtime():
    simulator, _ = run(cell({"a": FILES}, slot_s=0.001, block_error_rate=0.2), [1], 2)
    assert simulator.totals().delivered_mbit.sum() == pytest.approx(2 * 0.8 * 40, rel=1e-4)


def test_a_table_is_read_at_each_users_snr():
    scenario = cell({"a": FILES | {"users": 1}}, link=[[0, 1], [40, 5]])
    simulator, fields = run(scenario.replace(users={"speed_m_per_s": 0}), [1], 1, range(20))
    snr_db = [simulator.users(episode)["snr_db"][0] for episode in range(20)]
    assert np.ptp(snr_db) > 10
    np.testing.assert_allclose(
        fields["a.served_mbit"].ravel(), 20 * np.interp(snr_db, [0, 40], [1, 5]), rtol=1e-3
    )


@pytest.mark.parametrize(("share", "shortfall"), [(0, 1), (0.15, 0.5), (0.3, 0), (1, 0)])
def test_a_full_buffer_costs_its_shortfall(share, shortfall):
    scenario = cell({"a": FILES | {"weight": 0.2}}).replace(cost={"energy_weight": 0})
    observations, costs = Simulator(scenario, [0], "direct").step([share, 0, 0])
    assert scenario.layout.view(observations)["a.served_mbit"] == pytest.approx(40 * share)
    assert costs[0] == pytest.approx(0.2 * shortfall, abs=1e-6)


def test_fixed_users_stay_in_their_cell_and_send_poisson_traffic_to_no_gpu():
    scenario = EVERYTHING.replace(
        {"users.speed_m_per_s": 20, "slices.ai": False, "slices.alarms.load": 2}
    )
    fields = hold(Simulator(scenario, range(4), "needs"), None, 60)
    assert (fields["alarms.sessions"] == 2).all() and (fields["files.sessions"] == 2).all()
    assert fields["alarms.arrivals"].mean() == pytest.approx(2 * 2 * 40 * 0.2, rel=0.01)
    assert fields["alarms.arrivals"].var() == pytest.approx(2 * 2 * 40 * 0.2, rel=0.1)
    assert not fields["edge_jobs"].any() and not fields["cloud_done"].any()


@pytest.mark.parametrize("scheduler", ["fair", "fifo"])
@pytest.mark.parametrize("lend", [False, True])
def test_quotas_hold_whatever_is_commanded(scheduler, lend):
    slices = {
        "idle": ALARMS | {"load": 0, "dedicated_share": 0.1, "min_share": 0.25},
        "capped": FILES | {"max_share": 0.3},
        "floored": FILES | {"dedicated_share": 0.2},
        "bursty": ALARMS | {"size_kbit": 200, "max_share": 0.15, "deadline_s": 0.1},
    }
    scenario = cell(slices, lend, scheduler=scheduler).replace(control={"period_s": 0.1})
    simulator = Simulator(scenario, range(4), "direct")
    for theta in random_theta(simulator, 60).swapaxes(0, 1):
        before = simulator.totals().airtime_s
        fields = scenario.layout.view(simulator.step(theta**3 * [1, 1, 1, 1, 0, 0])[0])
        _, capped, floored, bursty = 10 * (simulator.totals().airtime_s - before)[:, 0].T
        assert (fields["effective.idle_share"] > 0.25 - 1e-6).all()
        assert capped.max() < 0.3001 and bursty.max() < 0.1501 and floored.min() > 0.1999
        if lend:  # all but the idle slice's dedicated share
            np.testing.assert_allclose(fields["utilization"], 0.9, atol=1e-4)
        else:
            assert fields["utilization"].max() < 0.7501


def test_no_airtime_is_idle_while_a_slice_that_may_borrow_has_a_backlog():
    heavy = ALARMS | {"size_kbit": 200, "deadline_s": 5}
    simulator, _ = run(cell({"a": heavy, "b": heavy}, lend=True), [0.02, 0], 30)
    jobs = np.sort(simulator.jobs[simulator.jobs["arrival_s"] > 0], order="arrival_s")
    left_s = np.maximum.accumulate(jobs["arrival_s"] + jobs["radio_s"])
    starts = np.flatnonzero(jobs["arrival_s"][1:] > left_s[:-1]) + 1  # of busy periods
    sent_mbit = np.add.reduceat(jobs["mbit"], starts)[:-1]
    busy_s = left_s[starts[1:] - 1] - jobs["arrival_s"][starts[:-1]]
    assert len(starts) > 100
    np.testing.assert_allclose(busy_s, sent_mbit / CAPACITY_MBIT_PER_S, atol=1e-5)


@pytest.mark.parametrize("scenario", [NOMINAL, EVERYTHING], ids=["nominal", "everything"])
def test_five_steps_of_a_fifth_give_the_totals_of_one_second(scenario):
    slow, quick = (
        Simulator(scenario.replace(control={"period_s": period_s}), [0, 1], "needs")
        for period_s in (1, 0.2)
    )
    thetas = random_theta(slow, 10)
    (long, long_costs), (short, short_costs) = slow.run(thetas), quick.run(thetas.repeat(5, 1))
    assert slow.time_s == quick.time_s == 10
    np.testing.assert_allclose(short_costs.reshape(2, 10, 5).sum(-1), long_costs, rtol=1e-5)
    long, short = scenario.layout.view(long), scenario.layout.view(short.reshape(2, 10, 5, -1))
    for field in ("xr.arrivals", "xr.late", "ai.on_time", "voice.arrived_mbit", "cloud_done"):
        np.testing.assert_allclose(short[field].sum(2), long[field], rtol=1e-5)
    for field in ("utilization", "effective.xr_share"):
        np.testing.assert_allclose(short[field].mean(2), long[field], rtol=1e-5)
    np.testing.assert_array_equal(short["ai.queue_mbit"][:, :, -1], long["ai.queue_mbit"])


def test_a_period_that_does_not_divide_the_warm_up_meets_the_same_traffic():
    odd = Simulator(NOMINAL.replace(control={"period_s": 0.3}), [0])
    arrivals = hold(odd, None, 3)["xr.arrivals"]
    assert odd.history.observations.shape[1] == 14
    assert arrivals.sum() == hold(Simulator(NOMINAL, [0]), None, 3)["xr.arrivals"].sum()


NEW_KEYS = {
    "radio.link": ["shannon", "lte", [[-5, 0.1], [20, 3]]],
    "radio.scheduler": ["fifo", "fair"],
    "radio.slot_s": [0.0005, 0.001],
    "radio.block_error_rate": [0, 0.3],
    "radio.shadowing": [False, True],
    "network.lend_idle_share": [False, True],
    "network.drop_after_deadlines": [1, 6],
    "control.period_s": [0.1, 0.5, 1],
    "control.delay_s": [0, 0.3, 1],
    "users.speed_m_per_s": [0, 1.4, 100],
    "slices.xr.load": [1, 5],
    "slices.xr.session_s": [0.5, 20],
    "slices.xr.max_share": [0, 0.2, 1],
    "slices.ai.users": [None, 3],
    "slices.voice.users": [None, 1],
    "slices.files": [False, {}],
}


@settings(max_examples=60)
@given(
    st.fixed_dictionaries({key: st.sampled_from(values) for key, values in NEW_KEYS.items()}),
    st.sampled_from(RULES),
    st.sampled_from([EVERYTHING, EVERYTHING, STREETS, HALL]),
)
def test_any_mix_of_keys_conserves_jobs_and_bits_across_threads_forks_and_rollouts(
    changes, rule, base
):
    scenario = base.replace(changes)
    whole = Simulator(scenario, [1, 2], rule, threads=2, record_jobs=True)
    alone, thetas = (
        Simulator(scenario, [2], rule),
        random_theta(whole, scenario.steps(5), scenario.cells),
    )
    observations = whole.run(thetas)[0]
    np.testing.assert_array_equal(alone.fork().run(thetas[1:])[0], observations[1:])

    fields = scenario.layout.view(np.concatenate([whole.warmup, observations], 1).astype(float))
    for place, name in enumerate(scenario.slices):
        ended = sum(fields[f"{name}.{outcome}"] for outcome in OUTCOMES)
        left = (fields[f"{name}.arrivals"] - ended).sum(1)
        np.testing.assert_array_equal(left, whole.jobs_in_system()[..., place])
    sent = whole.jobs[(whole.jobs["slice"] == 0) & (whole.jobs["outcome"] < 2)]
    assert whole.totals().delivered_mbit[..., 0].sum() == pytest.approx(
        sent["mbit"].sum(), rel=1e-4
    )

    plans = random_theta(whole, 2, 2, seed=1)
    stepped = whole.redrawn().run(plans[:, 1, np.arange(scenario.horizon_steps).clip(max=1)])[0]
    expected = sum(cost.horizon_cost(scenario, stepped).values()).sum(-1)
    np.testing.assert_allclose(whole.rollout(plans, futures=1)[:, 1], expected, rtol=1e-4)


@pytest.mark.parametrize("ramp, power_db", [(0, -10), (0.4, -6), (1, 0)])
def test_needs_raises_the_power_with_the_load_as_steeply_as_it_is_told(ramp, power_db):
    half = {"kind": "frames", "users": 2, "rate_hz": 100, "size_kbit": 100, "deadline_s": 0.05}
    table = {"slices": {"a": half | {"weight": 1}}, "radio": {"link": [[0, 2]]}}
    simulator = Simulator(Scenario.from_dict(table | {"network": {"cells": 1}}), [0], "needs")
    fields = hold(simulator, [*simulator.rule.default[:-2], -10, ramp], 2)
    np.testing.assert_allclose(fields["pending.power_db"], power_db, atol=0.01)


def test_needs_settles_the_balance_with_the_elastic_slice():
    steady = {"kind": "frames", "users": 1, "rate_hz": 100, "size_kbit": 80, "deadline_s": 0.05}
    scenario = cell({"a": steady, "b": FILES})
    theta = [1.5, 0.3, 0, 0.1, 1, 0, 0, 1, 0, -10, 1]
    fields = hold(Simulator(scenario, [0], "needs"), theta, 2)
    assert fields["pending.a_share"][0, -1] == pytest.approx(1.5 * 8 / 40 + 0.3**2, abs=1e-3)
    assert fields["pending.b_share"][0, -1] == pytest.approx(0.61, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slices.xr.min_share": 0.9}, "slices.xr.min_share 0.9 + slices.alarms.dedicated_share"),
        ({"slices.files.max_share": 0.05}, "slices.files.min_share (0.1) is above its max_share"),
        ({"slices.alarms.min_share": 0.01}, "dedicated_share (0.02) is above its min_share"),
        ({"slices.files.deadline_s": 1}, "slices.files.deadline_s does not apply to a full_buffer"),
        ({"slices.files.target_on_time": 0.9}, "slices.files.target_on_time does not apply"),
        ({"slices.xr.target_mbit_per_s": 1}, "slices.xr.target_mbit_per_s does not apply"),
        ({"slices.alarms.jitter_s": 0.001}, "slices.alarms.jitter_s does not apply"),
        ({"slices.files.users": None}, "[slices.files] lacks users"),
        ({"slices.alarms.users": None}, "lacks nominal_jobs_per_s (or users)"),
        ({"control.period_s": 0.25}, "control.period_s must be a multiple of 0.1"),
        ({"radio.link": "LTE-A"}, "radio.link"),
        ({"radio.link": [[5, 1], [0, 2]]}, "by rising SINR"),
        ({"radio.link": [[5, 1, 2]]}, "radio.link[0] must be a list of 2"),
        ({"radio.link": {"snr_db": [1]}}, "radio.link must be a name in quotes, or a list"),
        ({"radio.link": "shannon", "radio.block_error_rate": 0.1}, "needs a radio.slot_s"),
        ({"radio.slot_s": 0.003}, "radio.slot_s must divide 0.1 s"),
        ({"radio.retransmit_s": 0.0025}, "whole slots"),
    ],
)
def test_keys_that_do_not_fit_are_named(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        EVERYTHING.replace(changes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"slices.alarms.deadline_s": 0.002}, "alarms can never be on time"),
        ({"slices.alarms.kind": "compute"}, 'kind = "poisson" has no GPU'),
        ({"slices.xr.max_share": 0.01}, "xr can never be on time"),
        ({"radio.block_error_rate": 0.4, "slices.alarms.deadline_s": 0.008}, "0.6 at best"),
        ({"slices.files.target_mbit_per_s": 30}, "files can never reach its target of 30"),
    ],
)
def test_a_slice_that_no_controller_could_serve_is_found(changes, cause):
    (sentence,) = hopeless_slices(EVERYTHING.replace(changes))
    assert cause in sentence


@pytest.mark.parametrize("name", ["nominal", "coloran", "factory"])
def test_every_slice_of_a_preset_can_be_served(name):
    assert hopeless_slices(Scenario.load(name)) == []


def test_a_link_fitted_at_six_prbs_gives_exploras_rate_at_the_other_settings(public_data):
    import polars as pl

    log = pl.read_csv(public_data / "explora" / "kpis.csv").filter(traffic="trf1", embb_users=2)
    logged = dict(log.group_by("embb_prb").agg(pl.col("embb_mbps").mean()).rows())
    embb = Scenario.load("coloran").to_dict()["slices"]["embb"]

    def rate_of_a_user(scale, prbs, power_db=0):
        radio = {"link": "lte", "efficiency_scale": scale, "bandwidth_mhz": 10}
        simulator = Simulator(cell({"embb": embb}, **radio), range(8), "direct")
        hold(simulator, [prbs / 50, 0, power_db], 20)
        return simulator.totals().delivered_mbit.sum() / 8 / 20 / 2

    fitted = float(logged[6] / rate_of_a_user(1, 6))
    rates = {prbs: rate_of_a_user(fitted, prbs) for prbs in (6, 12, 18, 24)}
    assert rate_of_a_user(fitted, 6, power_db=-10) < 0.8 * rates[6]
    print(rates, logged)
    assert rates == pytest.approx({prbs: logged[prbs] for prbs in rates}, rel=0.1)
