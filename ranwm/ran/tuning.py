"""The search for a rule's best fixed θ: CMA-ES on common seeds, with restarts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Rule, Scenario, Simulator
from ransim_fast.threads import spans
from ranwm.ran.scenarios import batch_size
from ranwm.runtime import progress, seeds, storage
from ranwm.runtime.threads import Advance, Workers

WORTHWHILE_GAIN = 0.01
POPULATION = 12
FIRST_SPREAD = 0.25  # in widths of the box


@dataclass
class MeanCost:
    """The mean cost of the tuning episodes, as a function of θ in the unit box."""

    box: Rule
    scenarios: list[Scenario]
    seeds: range

    @cached_property
    def warmed(self) -> list[Simulator]:
        """Made where the work runs, and forked for each candidate."""
        return [
            Simulator(scenario, own[part], self.box.name)
            for turn, scenario in enumerate(self.scenarios)
            for own in [self.seeds[turn :: len(self.scenarios)]]
            for part in spans(len(own), batch_size(scenario))
        ]

    def __call__(self, unit: np.ndarray, advance: Advance) -> float:
        theta, total = self.box.from_unit(unit), 0.0
        for simulator in self.warmed:
            shape = (len(simulator.seeds), simulator.scenario.control.episode_s, len(theta))
            fork = simulator.fork()
            _, costs = fork.run(np.broadcast_to(theta, shape))
            total += float(costs.sum() + fork.closing_cost().sum())
            advance(0)
        return total / len(self.seeds)


def restarts(
    mean_cost: MeanCost, generations: int, pool: Workers, folder: Path
) -> list[dict[str, Any]]:
    """Each start's θ and cost, until one is not worthwhile. `folder` keeps them for resuming."""
    box = mean_cost.box

    def search(index: int) -> dict[str, Any]:
        rng = seeds.generator("tune", mean_cost.seeds.start, index)
        first = rng.random(box.size) if index else box.to_unit(box.default)
        with progress.bar(f"tuning {box.name}, start {index + 1}", generations) as advance:
            unit, cost = _minimise(partial(pool.map, mean_cost), first, generations, rng, advance)
        return {"theta": box.centred(box.from_unit(unit)).tolist(), "cost": cost}

    starts: list[dict[str, Any]] = []
    while True:
        best = min((start["cost"] for start in starts), default=np.inf)
        index = len(starts)
        starts.append(storage.checkpointed(folder, f"start-{index}", partial(search, index)))
        if starts[-1]["cost"] >= (1 - WORTHWHILE_GAIN) * best:
            return starts


def _minimise(
    costs_of: Callable[[list[np.ndarray]], list[float]],
    first: np.ndarray,
    generations: int,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[np.ndarray, float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it asks for matplotlib, which only its plots need
        import cma

    options = {
        "bounds": [0, 1],
        "popsize": POPULATION,
        "randn": lambda *shape: rng.standard_normal(shape),
        "seed": np.nan,  # leaves NumPy's global generator alone
        "verbose": -9,
    }
    search = cma.CMAEvolutionStrategy(first.clip(0.02, 0.98), FIRST_SPREAD, options)
    for generation in range(generations):
        candidates = search.ask()
        costs = costs_of(candidates)
        search.tell(candidates, costs)
        if np.ptp(costs) <= 1e-3 * min(costs):
            advance(generations - generation)
            break
        advance(1)
    return search.result.xbest, float(search.result.fbest)
