from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import NOMINAL, hold, random_theta

from ransim_fast import Scenario, Simulator, cost


def test_bits_do_not_depend_on_threads_batch_or_step_size():
    whole = Simulator(NOMINAL, range(5))
    thetas = random_theta(whole, 30, 3)
    observations, costs = whole.run(thetas)
    for seeds, threads in [(range(5), 2), (range(5), 8), ([3], 1), ([4, 1], 2)]:
        simulator, rows = Simulator(NOMINAL, seeds, threads=threads), list(seeds)
        for second in range(30):
            observed, paid = simulator.step(thetas[rows, second])
            np.testing.assert_array_equal(observed, observations[rows, second])
            np.testing.assert_array_equal(paid, costs[rows, second])
        np.testing.assert_array_equal(simulator.history.observations, observations[rows, -4:])
        np.testing.assert_array_equal(simulator.history.theta, thetas[rows, -4:])
    assert not np.array_equal(observations[0], observations[1])


def test_a_fork_is_exact_and_independent():
    simulator = Simulator(NOMINAL, [0, 1], "lookahead")
    simulator.run(random_theta(simulator, 20))
    twin, other = simulator.fork(), simulator.fork()
    other.run(random_theta(other, 7, seed=1))
    thetas = random_theta(simulator, 20, seed=2)
    np.testing.assert_array_equal(simulator.run(thetas)[0], twin.run(thetas)[0])
    assert (simulator.time_s, other.time_s) == (40, 27)


def test_recording_jobs_changes_nothing():
    plain, recorded = (
        Simulator(NOMINAL, [0, 1], threads=2, record_jobs=on) for on in (False, True)
    )
    thetas = random_theta(plain, 20)
    np.testing.assert_array_equal(plain.run(thetas)[0], recorded.run(thetas)[0])
    assert set(recorded.jobs["episode"]) == {0, 1}


def test_traffic_is_the_same_under_any_rule_and_theta():
    first, second = Simulator(NOMINAL, [0, 1]), Simulator(NOMINAL, [0, 1], "direct")
    np.testing.assert_array_equal(first.warmup, second.warmup)
    a, b = (NOMINAL.layout.view(s.run(random_theta(s, 120))[0]) for s in (first, second))
    for field in NOMINAL.layout.targets:
        assert np.array_equal(a[field.name], b[field.name]) == field.exogenous, field.name


def test_extra_xr_is_nominal_plus_its_burst():
    plain, extra = (hold(Simulator(name, [0]), None, 120) for name in ("nominal", "extra_xr"))
    for name in plain:
        np.testing.assert_array_equal(plain[name][:, :53], extra[name][:, :53])
    added = (extra["xr.arrivals"] - plain["xr.arrivals"]).sum(-1)[0]
    np.testing.assert_array_equal(added, [0] * 53 + [450] * 25 + [0] * 42)
    for name in ("ai.arrived_mbit", "voice.arrivals", "announced_sessions"):
        np.testing.assert_array_equal(plain[name], extra[name])


@pytest.mark.parametrize("delay_s", [0, 0.1, 2.5, 3, 6])
def test_a_command_acts_after_its_delay_and_not_before(delay_s):
    scenario = NOMINAL.replace({"control.delay_s": delay_s, "slices.xr.load": 2})
    normal, starved = (Simulator(scenario, [0], "direct", record_jobs=True) for _ in range(2))
    a, b = hold(normal, None, 8), hold(starved, [0, 0, 0, 0, -10], 8)
    whole = int(delay_s)
    for field in scenario.layout.targets:
        np.testing.assert_array_equal(a[field.name][:, :whole], b[field.name][:, :whole])
    assert b["effective.power_db"][0, whole] == pytest.approx(-10 * (whole + 1 - delay_s))
    assert (b["pending.power_db"] == -10).all()
    sent = starved.jobs[starved.jobs["outcome"] < 2]
    earlier = starved.scenario.control.delay_s == 0
    left_radio_s = (sent["arrival_s"] + sent["radio_s"]).max(initial=-earlier * 1e-3)
    assert delay_s - 0.01 < left_radio_s <= delay_s + 1e-6


def test_groups_are_announced_three_seconds_ahead_and_land_on_their_cell():
    scenario = NOMINAL.replace(
        {"slices.xr.load": 0, "groups.duration_s": 1, "users.speed_m_per_s": 0}
    )
    simulator = Simulator(scenario, range(40))
    fields = hold(simulator, None, 120)
    announced, arrivals = fields["announced_sessions"], fields["xr.arrivals"]
    episode, second, cell = np.nonzero((announced[:, 4:-1] > 0) & (announced[:, 5:] == 0))
    assert len(episode) > 100
    for e, s, c in zip(episode, second + 4, cell, strict=True):
        assert announced[e, s - 3 : s + 1, c].min() >= 5
        assert arrivals[e, s + 1, c] >= 0.7 * 90 * announced[e, s, c]
    assert 2.8 < len(episode) / 40 * 120 / 115 < 3.2


@pytest.mark.parametrize(
    ("rule", "delay_s", "horizon_s", "cells"),
    [("queue", 3, None, 3), ("lookahead", 2.5, 9, 4), ("direct", 0, 1, 1), ("lookahead", 6, 7, 2)],
)
def test_rollout_equals_plain_stepping_on_the_same_future(rule, delay_s, horizon_s, cells):
    scenario = NOMINAL.replace(
        {"control.delay_s": delay_s, "network.cells": cells, "groups.count": 12}
    )
    simulator = Simulator(scenario, [5, 6], rule)
    simulator.run(random_theta(simulator, 17))
    plans, untouched = random_theta(simulator, 3, 2, cells, seed=1), simulator.fork()
    costs = simulator.rollout(plans, futures=2, seed=9, horizon_s=horizon_s)
    branches = simulator.branch(plans, seed=9, horizon_s=horizon_s)

    knots = np.arange(horizon_s or scenario.horizon_s).clip(max=1)
    for k in range(3):
        stepped = [simulator.redrawn(9, future).run(plans[:, k, knots])[0] for future in range(2)]
        expected = sum(cost.horizon_cost(scenario, np.stack(stepped)).values()).sum(-1).mean(0)
        np.testing.assert_allclose(costs[:, k], expected, rtol=1e-5)
        branched = np.concatenate([branches.shared, branches.branched[:, k]], axis=1)
        for field in scenario.layout.targets:
            column = scenario.layout.columns[field.name]
            np.testing.assert_array_equal(branched[..., column], stepped[0][..., column])
    np.testing.assert_array_equal(
        simulator.step(plans[:, 0, 0])[0], untouched.step(plans[:, 0, 0])[0]
    )


@pytest.mark.parametrize("count", [6, 35, 45])
@pytest.mark.parametrize("rule", ["queue", "direct"])
def test_plans_served_at_once_give_the_bits_of_each_served_alone(rule, count):
    scenario = NOMINAL.replace({"control.delay_s": 0.5, "network.cells": 4, "groups.count": 12})
    simulator = Simulator(scenario, [5, 6], rule)
    simulator.run(random_theta(simulator, 17))
    plans = random_theta(simulator, count, 2, 4, seed=1)
    if rule == "direct":
        plans[:, ::5, 1, :, :3] = 0  # a queue that stands still, beside others that move
    together = simulator.branch(plans, horizon_s=4).branched
    assert scenario.layout.view(together)["xr.dropped"].any()
    for k in range(count):
        alone = simulator.branch(plans[:, [k]], horizon_s=4).branched
        np.testing.assert_array_equal(together[:, [k]], alone)


def test_rollout_does_not_depend_on_threads_or_batch():
    whole, part = Simulator(NOMINAL, range(3), threads=2), Simulator(NOMINAL, [2])
    plans = random_theta(whole, 200, 2)
    np.testing.assert_array_equal(whole.rollout(plans, 7)[2:], part.rollout(plans[2:], 7))
    assert not np.array_equal(part.rollout(plans[2:], 1, seed=1), part.rollout(plans[2:], 1))


def test_rollout_learns_of_a_burst_only_once_it_is_announced_or_begun():
    extra = Scenario.load("extra_xr")
    announced = extra.replace(bursts=[{**extra.to_dict()["bursts"][0], "announced": True}])
    simulators = [Simulator(scenario, [0, 1]) for scenario in (NOMINAL, extra, announced)]
    plans = random_theta(simulators[0], 4, 2)
    for time_s, knows in [
        (49, (False, False)),
        (50, (False, True)),
        (53, (False, True)),
        (54, (True, True)),
    ]:
        for simulator in simulators:
            hold(simulator, None, time_s - simulator.time_s)
        plain, *others = (simulator.rollout(plans, horizon_s=8) for simulator in simulators)
        assert tuple(not np.array_equal(plain, other) for other in others) == knows


def test_redrawn_futures_are_as_busy_as_real_ones_but_not_the_same():
    simulator = Simulator(NOMINAL, range(600), threads=2)
    hold(simulator, None, 10)
    real, redrawn = hold(simulator.fork(), None, 40), hold(simulator.redrawn(), None, 40)
    for name in ("xr.arrivals", "ai.arrivals", "voice.arrivals", "announced_sessions"):
        assert redrawn[name].mean() == pytest.approx(real[name].mean(), rel=0.06)
        assert not np.array_equal(real[name][:, :5], redrawn[name][:, :5])


def test_threads_that_share_a_simulator_take_turns():
    shared, alone = Simulator(NOMINAL, [0, 1]), Simulator(NOMINAL, [0, 1])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.step, [shared.rule.default] * 100))
    hold(alone, None, 100)
    np.testing.assert_array_equal(shared.history.observations, alone.history.observations)
