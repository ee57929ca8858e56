import time
from pathlib import Path

import CRRM
import numpy as np
import pytest

import ranwm
from ransim_fast import Scenario, Simulator
from ransim_fast.threads import thread_count
from ranwm.ran.assess.timing import time_decisions

NOMINAL = Scenario.load("nominal")
TUNED = ranwm.load_controller("tuned").theta
pytestmark = pytest.mark.benchmark(timer=time.process_time)


def simulate(seeds, threads=1, scenario=NOMINAL):
    """Whole episodes under the tuned rule: 125 s each, with set-up and warm-up."""
    Simulator(scenario, seeds, threads=threads).run(np.tile(TUNED, (len(seeds), 120, 1)))


def going_over(scenario, episodes, rule):
    """A function that serves the same traffic each time, under the rule's default θ."""
    start = Simulator(scenario, range(episodes), rule)
    return lambda: start.fork().run(np.tile(start.rule.default, (episodes, 120, 1)))


@pytest.mark.parametrize("moved", ["every 3 m", "every 100 ms"])
def test_one_thread_beside_crrm(best_s, keep, sized, moved):
    """CRRM moves users every 100 ms. We do so every 3 m, or 2.1 s, unless `refresh_m` is less."""
    scenario = NOMINAL.replace({"users.refresh_m": 0.14}) if moved == "every 100 ms" else NOMINAL
    parameters = CRRM.Parameters(
        n_cell_locations=3, n_ues=60, smart_update=False, pathloss_model_name="UMi", bw_MHz=20
    )
    peer, stride_m = CRRM.Simulator(parameters), np.zeros((60, 3))
    stride_m[:, :2] = np.random.default_rng(0).normal(0, 0.1, (60, 2))
    episodes, peer_steps = sized(128, 1), sized(2000, 2)

    def step_peer():
        for _ in range(peer_steps):
            peer.move_ue_locations("all", stride_m)
            peer.get_UE_throughputs()

    ours_s, theirs_s = best_s(lambda: simulate(range(episodes), scenario=scenario), step_peer)
    ours, theirs = episodes * 125 / ours_s, peer_steps * 0.1 / theirs_s
    keep("simulated s per CPU s", ours)
    keep("speed ÷ CRRM's", ours / theirs)


def test_lte_fair_sharing_and_lending_beside_nominal(best_s, keep, sized):
    """Both meet the same jobs. LTE's link is half as fast, so its cells are often overloaded."""
    real = NOMINAL.replace(
        {"radio.link": "lte", "radio.scheduler": "fair", "network.lend_idle_share": True}
    )
    real_s, nominal_s = best_s(*(going_over(own, sized(16, 1), "needs") for own in (real, NOMINAL)))
    keep("time ÷ nominal's", real_s / nominal_s)


@pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")
@pytest.mark.benchmark(timer=time.perf_counter)
def test_two_threads(best_s, keep, sized):
    seeds = range(sized(256, 2))
    two_s, one_s = best_s(lambda: simulate(seeds, threads=2), lambda: simulate(seeds))
    keep("speed ÷ one thread's", one_s / two_s)


@pytest.mark.parametrize(("load", "episodes"), [(1, 4), (10, 1)])
def test_57_cells_beside_3(best_s, keep, sized, load, episodes):
    small = NOMINAL.replace({f"slices.{name}.load": load for name in NOMINAL.slices})
    large = small.replace(network={"cells": sized(57, 4)})
    large_s, small_s = best_s(
        lambda: simulate(range(episodes), scenario=large),
        lambda: simulate(range(sized(19 * episodes, 1)), scenario=small),
    )
    keep("time per user ÷ at 3 cells", large_s / small_s)


def test_a_users_rule_beside_a_built_in_one(best_s, keep, sized):
    own = f"{Path(__file__).parents[1]}/examples/rule.py:proportional"
    own_s, built_in_s = best_s(*(going_over(NOMINAL, sized(128, 1), r) for r in (own, "queue")))
    keep("speed ÷ the queue rule's", built_in_s / own_s)


def test_rollout_beside_stepping_forks(best_s, keep, sized):
    simulator, count = Simulator(NOMINAL, [0]), sized(128, 8)
    simulator.run(np.tile(TUNED, (1, 30, 1)))
    plans = simulator.rule.from_unit(np.random.default_rng(0).random((1, count, 2, 7)))

    # The quickest way to step the same forks: a batch of copies, in one call for each future.
    copies = Simulator(NOMINAL, [0] * count)
    copies.run(np.tile(TUNED, (count, 30, 1)))
    thetas = plans[0][:, [0, 1, 1, 1, 1]]
    rollout_s, stepping_s = best_s(
        lambda: simulator.rollout(plans, futures=8),
        lambda: [copies.redrawn(0, future).run(thetas) for future in range(8)],
    )
    keep("speed ÷ stepping's", stepping_s / rollout_s)


@pytest.mark.parametrize("name", ["causal", "causal-cell"])
def test_decisions_beside_obs(benchmark, keep, name):
    ours_ms = benchmark(time_decisions, ranwm.load_controller(name), NOMINAL, 0)
    obs_ms = time_decisions(ranwm.load_controller("obs"), NOMINAL, 0)
    keep("ms a decision", ours_ms)
    keep("speed ÷ obs's", obs_ms / ours_ms)
