"""What the command line and the environments add to the simulator."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from test_ran import NOMINAL, TUNED, simulate
from timing import RANWM, command, peak_mb

from ransim_fast import Simulator
from ransim_fast.threads import run_all, thread_count
from ranwm.sb3 import VecEnv

THREADS = min(2, thread_count(None))  # with more, start-up and each thread's memory set the ratios


@pytest.mark.parametrize("library", ["Gymnasium", "Stable-Baselines3"])
def test_a_vector_environment_beside_bare_steps(best_s, keep, sized, library):
    """One whole episode of each, from its reset."""
    count, is_sb3 = sized(256, 2), library != "Gymnasium"
    envs = VecEnv(num_envs=count) if is_sb3 else gymnasium.make_vec("ransim_fast/RAN-v0", count)
    theta = np.tile(TUNED, (count, 1)).astype(np.float32)
    actions = 2 * envs.task.rule.to_unit(theta) - 1

    def stepped():
        if is_sb3:
            envs.seed(0)
        envs.reset() if is_sb3 else envs.reset(seed=0)
        for _ in range(119):
            envs.step(actions)

    def bare():
        simulator = Simulator(NOMINAL, range(count))
        for _ in range(119):
            simulator.step(theta)

    stepped_s, bare_s = best_s(stepped, bare)
    keep("time ÷ Simulator.step's", stepped_s / bare_s)


@pytest.mark.parametrize(
    "line", ["--help", "collect --help", "adhoc train --help", "collect --episodes 1"]
)
def test_starting_beside_numpy(best_s, keep, tmp_path, line):
    own_s, numpy_s = best_s(
        command(line, None if "--help" in line else tmp_path),
        lambda: subprocess.run([sys.executable, "-c", "import numpy"], check=True),
    )
    keep("time ÷ import numpy's", own_s / numpy_s)


@pytest.mark.benchmark(min_rounds=3)
def test_collect_beside_its_bare_simulation(best_s, keep, sized, tmp_path):
    episodes = sized(2000, 50)
    blocks = [range(first, first + 50) for first in range(0, episodes, 50)]
    collect_s, bare_s = best_s(
        command(f"collect --episodes {episodes} --threads {THREADS}", tmp_path),
        lambda: run_all(simulate, blocks, THREADS),
    )
    keep("time ÷ the bare simulation's", collect_s / bare_s)


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("verb", ["collect", "evaluate --controllers tuned"])
def test_4100_episodes_beside_410(best_s, keep, sized, tmp_path, verb):
    lines = [f"{verb} --episodes {n} --threads {THREADS}" for n in sized((4100, 410), (3, 2))]
    folder = tmp_path if verb == "collect" else None
    many_s, few_s = best_s(*(command(line, folder) for line in lines))
    keep("time ÷ that of 410", many_s / few_s)
    if folder:
        many_mb, few_mb = (peak_mb(RANWM, *line.split(), "--out", folder / line) for line in lines)
        keep("peak MB", many_mb)
        keep("memory ÷ that of 410", many_mb / few_mb, at_most=1.25)
