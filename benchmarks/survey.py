"""Times each interface on small and large inputs, on one thread, and prints Markdown tables.

python benchmarks/survey.py
"""

import os
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
from timing import command, fastest_s

import ranwm
from ransim_fast import Scenario, Simulator
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.ran.assess.timing import time_decisions
from ranwm.sb3 import VecEnv

NOMINAL = Scenario.load("nominal")
TUNED = ranwm.load_controller("tuned").theta
RAN_SIZES = [
    *((1, 1, 1), (3, 1, 1), (3, 1, 256), (3, 1, 4096)),
    *((3, 0.1, 256), (3, 10, 16), (57, 1, 1), (57, 1, 16), (57, 10, 1)),
]
STEPS = 60


def row(*cells):
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|")


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def episode(start, action):
    def run():
        stepped = start()
        for _ in range(STEPS):
            stepped.step(action)

    return run


def through_environments(name, scenario, actions):
    """An episode's start through the vector environment, SB3's, and for one episode the single."""
    count, options = len(actions), {"scenario": scenario}
    vector, sb3 = gymnasium.make_vec(name, count, **options), VecEnv(name, count, **options)
    single = gymnasium.make(name, **options)
    return [
        episode(lambda: vector.reset(seed=0) and vector, actions),
        episode(lambda: [sb3.seed(0), sb3.reset()] and sb3, actions),
        *[episode(lambda: single.reset(seed=0) and single, actions[0])] * (count == 1),
    ]


def ran(cells, load, count):
    loads = {f"slices.{name}.load": load for name in NOMINAL.slices}
    scenario = NOMINAL.replace(loads, network={"cells": cells})
    theta = np.tile(TUNED, (count, 1)).astype(np.float32)
    actions = 2 * Simulator(scenario, [0]).rule.to_unit(theta) - 1
    times_s = fastest_s(
        lambda: Simulator(scenario, range(count)).run(np.tile(TUNED, (count, STEPS, 1))),
        episode(lambda: Simulator(scenario, range(count)), theta),
        *through_environments("ransim_fast/RAN-v0", scenario, actions),
        rounds=20 if cells * load * count < 10 else 3,
    )
    each_us = [1e6 * own / ((STEPS + 5) * count * cells) for own in times_s]
    row(cells, load, f"{count:,}", *[*each_us, ""][:5])


def adhoc(nodes, count):
    scenario = AdHocScenario.load("manet").with_nodes(nodes)
    heads = np.random.default_rng(0).random((count, nodes)) < 0.2
    times_s = fastest_s(
        episode(lambda: AdHocSimulator(scenario, range(count)), heads),
        *through_environments("ransim_fast/AdHoc-v0", scenario, heads),
    )
    row(f"{nodes:,}", count, *[*(1e6 * own / (STEPS * count * nodes) for own in times_s), ""][:4])


def logs(rows):
    """A made-up log of one control and two targets that go together, in runs of 250 rows."""
    rng, name = np.random.default_rng(0), f"{rows}.csv"
    prb, (run, time) = rng.integers(6, 25, rows), np.divmod(np.arange(rows), 250)
    mbps = prb / 5 + rng.normal(0, 0.3, rows)
    columns = {"run": run, "time": time, "prb": prb, "mbps": mbps, "queue": np.exp(-mbps)}
    pl.DataFrame(columns).write_csv(name, float_precision=4)
    fit = f"logs fit {name} --time time --run run --controls prb --targets mbps queue --out {rows}"
    lines = [fit, f"logs score {rows} {name}"]
    works = [command(f"{line} --threads 1") for line in lines]
    whatif = command(f"logs whatif {rows} {name} --set prb=9")
    row(f"{rows:,}", *fastest_s(*works, whatif, rounds=1))


def main():
    environments = ("Gymnasium vector", "Stable-Baselines3", "Gymnasium single")
    header("Cells", "Load", "Episodes", "`Simulator.run`", "`Simulator.step`", *environments)
    for size in RAN_SIZES:
        ran(*size)
    header("Nodes", "Episodes", "`AdHocSimulator.step`", *environments)
    for size in (30, 1), (30, 256), (1000, 1), (1000, 16):
        adhoc(*size)

    cell_counts, planner = (1, 3, 7, 12, 19), ranwm.load_controller("causal-cell")
    header("Cells", *cell_counts)
    grids = [NOMINAL.replace(network={"cells": cells}) for cells in cell_counts]
    row("ms", *(min(time_decisions(planner, grid, 0) for _ in range(5)) for grid in grids))

    header("Command", "s")
    Path("57.toml").write_text("[network]\ncells = 57\n")
    command("adhoc evaluate --policies wm-cluster leach --episodes 1")()  # compiles the kernels
    for line in (
        "collect --episodes 4096",
        "collect --episodes 16 --scenario 57.toml",
        "collect --episodes 100 --branches 16",
        "evaluate --controllers tuned --episodes 1000",
        "evaluate --controllers causal-cell --episodes 20",
        "validate --controllers causal",
        "adhoc evaluate --policies leach --nodes 30",
        "adhoc evaluate --policies leach --nodes 1000",
        "adhoc evaluate --policies wm-cluster --nodes 30",
        "adhoc evaluate --policies wm-cluster --nodes 1000",
    ):
        work = command(f"{line} --threads 1", "." if line.startswith("collect") else None)
        row(f"`{line}`", *fastest_s(work, rounds=1))

    header("Rows", "`logs fit`", "`logs score`", "`logs whatif`")
    for rows in 1000, 30_000, 1_000_000:
        logs(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
