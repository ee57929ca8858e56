import time
from pathlib import Path

import CRRM
import numpy as np
import pytest
from timing import fastest_s

import ranwm
from ransim_fast import Scenario, Simulator
from ransim_fast.threads import thread_count
from ranwm.ran.assess.timing import time_decisions

NOMINAL = Scenario.load("nominal")
TUNED = ranwm.load_controller("tuned").theta


def simulate(seeds, threads=1, scenario=NOMINAL):
    """Whole episodes under the tuned rule: 125 s each, with set-up and warm-up."""
    Simulator(scenario, seeds, threads=threads).run(np.tile(TUNED, (len(seeds), 120, 1)))


@pytest.mark.parametrize("is_every_step", [False, True])
def test_one_thread_beside_crrm(hold_to, is_every_step):
    """CRRM moves users every 100 ms. We do so every 3 m, or 2.1 s, unless `refresh_m` is less."""
    scenario = NOMINAL.replace({"users.refresh_m": 0.14}) if is_every_step else NOMINAL
    parameters = CRRM.Parameters(
        n_cell_locations=3, n_ues=60, smart_update=False, pathloss_model_name="UMi", bw_MHz=20
    )
    peer, stride_m = CRRM.Simulator(parameters), np.zeros((60, 3))
    stride_m[:, :2] = np.random.default_rng(0).normal(0, 0.1, (60, 2))

    def peer_for_200_s():
        for _ in range(2000):
            peer.move_ue_locations("all", stride_m)
            peer.get_UE_throughputs()

    theirs_s, ours_s = fastest_s(
        peer_for_200_s,
        lambda: simulate(range(128), scenario=scenario),
        rounds=15,
        clock=time.process_time,
    )
    theirs, ours = 200 / theirs_s, 128 * 125 / ours_s
    print(f"simulated s per CPU s: {ours:,.0f}, and CRRM {theirs:,.0f}")
    name = "one thread ÷ CRRM" + ", users moved every 100 ms" * is_every_step
    hold_to(name, ours / theirs, at_least=50 if is_every_step else 100, other_cpu=1.6)


def test_a_job_with_lte_fair_sharing_and_lending_beside_one_in_nominal(hold_to):
    """Both meet the same jobs. LTE's link is half as fast, so its cells are often overloaded."""
    real = NOMINAL.replace(
        {"radio.link": "lte", "radio.scheduler": "fair", "network.lend_idle_share": True}
    )

    def under_needs(scenario):
        start = Simulator(scenario, range(16), "needs")
        return lambda: start.fork().run(np.tile(start.rule.default, (16, 120, 1)))

    nominal_s, real_s = fastest_s(
        under_needs(NOMINAL), under_needs(real), rounds=9, clock=time.process_time
    )
    name = "a job with lte, fair and lending ÷ in nominal"
    hold_to(name, real_s / nominal_s, at_most=3, other_cpu=1.6)


@pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")
def test_two_threads(hold_to):
    one_s, two_s = fastest_s(
        lambda: simulate(range(256)), lambda: simulate(range(256), threads=2), rounds=9
    )
    hold_to("two threads ÷ one", one_s / two_s, at_least=1.7)


@pytest.mark.parametrize(("load", "episodes"), [(1, 4), (10, 1)])
def test_cost_per_user_at_57_cells(hold_to, load, episodes):
    small = NOMINAL.replace({f"slices.{name}.load": load for name in NOMINAL.slices})
    large = small.replace(network={"cells": 57})
    small_s, large_s = fastest_s(
        lambda: simulate(range(19 * episodes), scenario=small),
        lambda: simulate(range(episodes), scenario=large),
    )
    hold_to(f"time per user at 57 cells ÷ at 3, load {load}", large_s / small_s, at_most=2)


def test_a_users_rule_beside_a_built_in_one(hold_to):
    """Both go over the same traffic, each under its default θ."""

    def under(rule):
        start = Simulator(NOMINAL, range(128), rule)
        return lambda: start.fork().run(np.tile(start.rule.default, (128, 120, 1)))

    own = f"{Path(__file__).parents[1]}/examples/rule.py:proportional"
    built_in_s, own_s = fastest_s(under("queue"), under(own), rounds=9)
    hold_to("speed of a user's rule ÷ a built-in one's", built_in_s / own_s, at_least=0.8)


def test_rollout_beside_stepping_forks(hold_to):
    simulator = Simulator(NOMINAL, [0])
    simulator.run(np.tile(TUNED, (1, 30, 1)))
    plans = simulator.rule.from_unit(np.random.default_rng(0).random((1, 128, 2, 7)))

    # The quickest way to step the same forks: a batch of copies, in one call for each future.
    copies = Simulator(NOMINAL, [0] * 128)
    copies.run(np.tile(TUNED, (128, 30, 1)))
    thetas = plans[0][:, [0, 1, 1, 1, 1]]
    stepping_s, rollout_s = fastest_s(
        lambda: [copies.redrawn(0, future).run(thetas) for future in range(8)],
        lambda: simulator.rollout(plans, futures=8),
        rounds=15,
        clock=time.process_time,
    )
    hold_to("stepping forks ÷ rollout", stepping_s / rollout_s, at_least=10)


@pytest.mark.parametrize("name", ["causal", "causal-cell"])
def test_decision_beside_obs(hold_to, name):
    pair = ranwm.load_controller(name), ranwm.load_controller("obs")
    ours_ms, obs_ms = np.min([[time_decisions(c, NOMINAL, 0) for c in pair] for _ in range(3)], 0)
    print(f"a decision: {name} {ours_ms:.2f} ms, obs {obs_ms:.0f} ms")
    hold_to(f"obs decision ÷ {name} decision", obs_ms / ours_ms, at_least=10)
