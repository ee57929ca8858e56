"""What the command line and the environments add to the simulator."""

import subprocess
import sys

import gymnasium
import numpy as np
from test_ran import NOMINAL, TUNED, simulate
from timing import RANWM, command, fastest_s, peak_mb

from ransim_fast import Simulator
from ransim_fast.threads import run_all, thread_count
from ranwm.sb3 import VecEnv

THREADS = min(2, thread_count(None))  # with more, start-up and each thread's memory set the ratios


def test_vector_environments_beside_bare_steps(hold_to):
    """One whole episode of each, from its reset."""
    envs, sb3 = gymnasium.make_vec("ransim_fast/RAN-v0", 256), VecEnv(num_envs=256)
    theta = np.tile(TUNED, (256, 1)).astype(np.float32)
    actions = 2 * envs.task.rule.to_unit(theta) - 1

    def bare():
        simulator = Simulator(NOMINAL, range(256))
        for _ in range(119):
            simulator.step(theta)

    def stepped(env, reset):
        reset()
        for _ in range(119):
            env.step(actions)

    bare_s, gymnasium_s, sb3_s = fastest_s(
        bare,
        lambda: stepped(envs, lambda: envs.reset(seed=0)),
        lambda: stepped(sb3, lambda: (sb3.seed(0), sb3.reset())),
    )
    hold_to("Gymnasium vector step ÷ Simulator.step", gymnasium_s / bare_s, at_most=1.2)
    hold_to("Stable-Baselines3 step ÷ Simulator.step", sb3_s / bare_s, at_most=1.2)


def test_starting_beside_numpy(hold_to, tmp_path):
    commands = {line: command(line) for line in ("--help", "collect --help", "adhoc train --help")}
    commands["collect --episodes 1"] = command("collect --episodes 1", tmp_path)
    numpy_s, *ours_s = fastest_s(
        lambda: subprocess.run([sys.executable, "-c", "import numpy"], check=True),
        *commands.values(),
        rounds=15,
    )
    print(f"import numpy: {1e3 * numpy_s:.0f} ms")
    for line, own_s in zip(commands, ours_s, strict=True):
        hold_to(f"ranwm {line} ÷ import numpy", own_s / numpy_s, at_most=3)


def test_collect_beside_its_bare_simulation(hold_to, tmp_path):
    blocks = [range(first, first + 50) for first in range(0, 2000, 50)]
    bare_s, collect_s = fastest_s(
        lambda: run_all(simulate, blocks, THREADS),
        command(f"collect --episodes 2000 --threads {THREADS}", tmp_path),
        rounds=3,
    )
    print(f"collect: {collect_s:.2f} s; bare: {bare_s:.2f} s")
    hold_to("collect ÷ bare simulation", collect_s / bare_s, at_most=1.5)


def test_ten_times_the_episodes(hold_to, tmp_path):
    for line, folder in (("collect", tmp_path), ("evaluate --controllers tuned", None)):
        few_s, many_s = fastest_s(
            *(
                command(f"{line} --episodes {count} --threads {THREADS}", folder)
                for count in (410, 4100)
            ),
            rounds=2,
        )
        hold_to(f"{line.split()[0]}: time for 4,100 episodes ÷ 410", many_s / few_s, at_most=11)
    few_mb, many_mb = (
        peak_mb(
            RANWM, "collect", f"--threads={THREADS}", "--episodes", count, "--out", tmp_path / count
        )
        for count in ("410", "4100")
    )
    print(f"collect: {few_mb:.0f} and {many_mb:.0f} MB")
    hold_to("collect: memory for 4,100 episodes ÷ 410", many_mb / few_mb, at_most=1.1)
