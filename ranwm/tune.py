"""Fix a rule's θ with CMA-ES on common seeds."""

from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Rule, Simulator, capacity
from ransim_fast.engine_config import engine_for
from ransim_fast.errors import refuse_past, whole_number
from ransim_fast.scenario import PRESETS
from ranwm import cli
from ranwm.cli.arguments import Scenarios
from ranwm.ran.scenarios import load_scenarios
from ranwm.ran.stored_rules import describe_rule
from ranwm.ran.tuning import MeanCost, restarts
from ranwm.reporting.terminal import print_table
from ranwm.runtime import seeds, storage
from ranwm.runtime.workers import workers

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
    described = describe_rule(box) | storage.describe(scenarios)
    Simulator(scenarios[0], [seed], box.name)  # a user's rule may not compile
    held_bytes = episodes * max(engine_for(each).state_bytes for each in scenarios)
    refuse_past("bytes", held_bytes, capacity.MAX_BATCH_BYTES)
    with workers(threads, cluster) as pool:
        storage.claim(out, options | described | {"episode_cost": "with overdue jobs"})
        starts = restarts(MeanCost(box, scenarios, tuning_seeds), generations, pool, out)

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
