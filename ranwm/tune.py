"""Fix a rule's θ with CMA-ES on common seeds."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Rule, Scenario, Simulator, capacity
from ransim_fast.engine_config import engine_for
from ransim_fast.errors import whole_number
from ransim_fast.scenario import PRESETS
from ransim_fast.threads import spans
from ranwm import cli
from ranwm.cli.arguments import Scenarios
from ranwm.ran import own_code
from ranwm.ran.episodes import batch_size
from ranwm.ran.variations import load_scenarios
from ranwm.reporting.terminal import print_table
from ranwm.runtime import progress, seeds, storage
from ranwm.runtime.workers import Advance, workers

WORTHWHILE_GAIN = 0.01
POPULATION = 12
EDGE = 0.01  # of a box's width


def tune(
    rule: str,
    out: Path,
    scenario: Scenarios = PRESETS,
    episodes: int = 96,
    generations: int = 50,
    seed: int = seeds.TUNING,
    threads: int | None = None,
    cluster: str | None = None,
) -> dict[str, Any]:
    """Tune a rule until a fresh start finds nothing 1% better, and store it as a controller.

    Args:
        rule: queue, lookahead, direct, or your own as module:object.
        out: A new or empty folder.
        scenario: Presets or TOML files, which take turns over the episodes.
        episodes: Every candidate is scored on this many, always the same.
        generations: The most that one start may take.
        seed: Of the first episode.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, to run on its workers.
    """
    out, scenarios = Path(out), load_scenarios(scenario)
    box = Rule.named(rule, scenarios[0])
    tuning_seeds = seeds.episode_seeds(seed, episodes)
    whole_number("generations", generations, 1, 100_000)
    options = {"rule": rule, "episodes": episodes, "generations": generations, "seed": seed}
    described = own_code.describe_rule(box) | storage.describe(scenarios)
    Simulator(scenarios[0], [seed], box.name)  # a user's rule may not compile
    held_bytes = episodes * max(engine_for(each).state_bytes for each in scenarios)
    capacity.refuse_past("bytes", held_bytes, capacity.MAX_BATCH_BYTES)
    trial = Trial(box, scenarios, tuning_seeds)

    starts: list[dict[str, Any]] = []
    with workers(threads, cluster) as pool:
        storage.claim(out, options | described | {"episode_cost": "with overdue jobs"})
        for index in count():
            if not (path := out / f"start-{index}.checkpoint").exists():
                rng = seeds.generator("tune", seed, index)
                first = rng.random(box.size) if index else box.to_unit(box.default)
                with progress.bar(f"tuning {rule}, start {index + 1}", generations) as advance:
                    unit, cost = _minimise(
                        partial(pool.map, trial), first, generations, rng, advance
                    )
                theta = box.centred(box.from_unit(unit))
                storage.write_json(path, {"theta": theta.tolist(), "cost": cost})
            starts.append(storage.read_json(path))
            if index and starts[-1]["cost"] >= (1 - WORTHWHILE_GAIN) * min(
                start["cost"] for start in starts[:-1]
            ):
                break

    best = min(starts, key=lambda start: start["cost"])
    from_middle = np.abs(box.to_unit(np.array(best["theta"])) - 0.5)
    result = {
        "rule": rule,
        "theta": dict(zip(box.names, best["theta"], strict=True)),
        "cost": best["cost"],
        "start_costs": [start["cost"] for start in starts],
        "on_edge": [name for name, d in zip(box.names, from_middle, strict=True) if d > 0.5 - EDGE],
    }
    made = {
        "controller": "fixed",
        "command": storage.command_line("tune", scenario=scenario, **options),
        "seeds": [[tuning_seeds.start, tuning_seeds.stop]],
    }
    storage.finish(out, "controller", result | made | described)
    return result


@dataclass
class Trial:
    """Scores a point of the unit box by its mean cost on the tuning episodes."""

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
            costs = fork.run(np.broadcast_to(theta, shape))[1]
            total += float(costs.sum() + fork.closing_cost().sum())
            advance(0)
        return total / len(self.seeds)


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
    search = cma.CMAEvolutionStrategy(first.clip(0.02, 0.98), 0.25, options)
    for generation in range(generations):
        candidates = search.ask()
        costs = costs_of(candidates)
        search.tell(candidates, costs)
        if np.ptp(costs) <= 1e-3 * min(costs):
            advance(generations - generation)
            break
        advance(1)
    return search.result.xbest, float(search.result.fbest)


def show(result: dict[str, Any]) -> None:
    rows = [
        (name, f"{value:.4g}", "on the edge of its box" * (name in result["on_edge"]))
        for name, value in result["theta"].items()
    ]
    starts = ", ".join(f"{cost:.3f}" for cost in result["start_costs"])
    title = f"{result['rule']}: cost {result['cost']:.3f} on the tuning seeds (starts: {starts})"
    print_table(title, ("parameter", "value", ""), rows)


if __name__ == "__main__":
    cli.run(tune, show)
