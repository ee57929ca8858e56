import itertools
import shutil
import subprocess
import sys
import time

import CRRM
import numpy as np
import pytest
from timing import benchmarked_s, fastest_s, peak_mb

import ranwm
from ransim_fast import Scenario, Simulator
from ransim_fast.threads import run_all, thread_count
from ranwm.evaluate import time_decisions

NOMINAL = Scenario.load("nominal")
TUNED = ranwm.load_controller("tuned").theta


def simulate(seeds, threads=1, scenario=NOMINAL):
    """Whole episodes under the tuned rule: 125 s each, with set-up and warm-up."""
    Simulator(scenario, seeds, threads=threads).run(np.tile(TUNED, (len(seeds), 120, 1)))


@pytest.mark.benchmark(timer=time.process_time)
def test_one_thread_beside_crrm(benchmark, hold_to):
    parameters = CRRM.Parameters(
        n_cell_locations=3, n_ues=60, smart_update=False, pathloss_model_name="UMi", bw_MHz=20
    )
    peer, stride_m = CRRM.Simulator(parameters), np.zeros((60, 3))
    stride_m[:, :2] = np.random.default_rng(0).normal(0, 0.1, (60, 2))

    def peer_seconds(count=200):
        for _ in range(10 * count):
            peer.move_ue_locations("all", stride_m)
            peer.get_UE_throughputs()

    theirs = 200 / fastest_s(peer_seconds, 9, time.process_time)
    ours = 128 * 125 / benchmarked_s(benchmark, lambda: simulate(range(128)), 9)
    print(f"simulated s per CPU s: {ours:,.0f}, and CRRM {theirs:,.0f}")
    hold_to("one thread ÷ CRRM", ours / theirs, at_least=50)


@pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")
def test_two_threads(benchmark, hold_to):
    one_s = fastest_s(lambda: simulate(range(256)), 9)
    two_s = benchmarked_s(benchmark, lambda: simulate(range(256), threads=2), 9)
    hold_to("two threads ÷ one", one_s / two_s, at_least=1.7)


def test_cost_per_user_at_57_cells(benchmark, hold_to):
    large = NOMINAL.replace(network={"cells": 57})
    small_s = fastest_s(lambda: simulate(range(76)))
    large_s = benchmarked_s(benchmark, lambda: simulate(range(4), scenario=large))
    hold_to("time per user at 57 cells ÷ at 3", large_s / small_s, at_most=2)


def test_collect_beside_its_bare_simulation(benchmark, hold_to, tmp_path):
    blocks = [range(first, first + 50) for first in range(0, 2000, 50)]
    bare_s = fastest_s(lambda: run_all(simulate, blocks, thread_count(None)), 3)
    command = [sys.executable, "-m", "ranwm.collect", "--episodes", "2000", "--out"]
    folders = (tmp_path / str(index) for index in itertools.count())
    collect_s = benchmarked_s(
        benchmark,
        lambda: subprocess.run([*command, next(folders)], check=True, capture_output=True),
        3,
    )
    memory_mb = peak_mb(*command, next(folders))
    shutil.rmtree(tmp_path)
    print(f"collect: {collect_s:.2f} s and {memory_mb:.0f} MB; bare: {bare_s:.2f} s")
    assert memory_mb < 500
    hold_to("collect ÷ bare simulation", collect_s / bare_s, at_most=1.5)


def test_rollout_beside_stepping_forks(benchmark, hold_to):
    simulator = Simulator(NOMINAL, [0])
    simulator.run(np.tile(TUNED, (1, 30, 1)))
    plans = simulator.rule.from_unit(np.random.default_rng(0).random((1, 128, 2, 7)))

    # The quickest way to step the same forks: a batch of copies, in one call for each future.
    copies = Simulator(NOMINAL, [0] * 128)
    copies.run(np.tile(TUNED, (128, 30, 1)))
    thetas = plans[0][:, [0, 1, 1, 1, 1]]
    stepping_s = fastest_s(lambda: [copies.redrawn(0, future).run(thetas) for future in range(8)])
    rollout_s = benchmarked_s(benchmark, lambda: simulator.rollout(plans, futures=8), 20)
    hold_to("stepping forks ÷ rollout", stepping_s / rollout_s, at_least=3)


@pytest.mark.parametrize("name", ["causal", "causal-cell"])
def test_decision_beside_obs(benchmark, hold_to, name):
    controller = ranwm.load_controller(name)
    ours_ms = benchmark.pedantic(time_decisions, (controller, NOMINAL, 0))
    obs_ms = time_decisions(ranwm.load_controller("obs"), NOMINAL, 0)
    print(f"a decision: {name} {ours_ms:.2f} ms, obs {obs_ms:.0f} ms")
    hold_to(f"obs decision ÷ {name} decision", obs_ms / ours_ms, at_least=10)
