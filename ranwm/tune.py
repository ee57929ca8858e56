"""Fix a rule's θ with CMA-ES on common seeds."""

import warnings
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Rule, Scenario, Simulator
from ransim_fast.errors import whole_number
from ransim_fast.scenario import PRESETS
from ransim_fast.threads import run_all, thread_count
from ranwm import cli, progress, seeds, storage
from ranwm.mix import load_scenarios
from ranwm.tables import print_table

WORTHWHILE_GAIN = 0.01
POPULATION = 12
EDGE = 0.01  # of a box's width


def tune(
    rule: str,
    out: Path,
    scenario: Sequence[str] = PRESETS,
    episodes: int = 96,
    generations: int = 50,
    seed: int = seeds.TUNING,
    threads: int | None = None,
) -> dict[str, Any]:
    """Tune a rule until a fresh start finds nothing 1% better, and store it as a controller.

    Args:
        rule: queue, lookahead or direct.
        out: A new or empty folder.
        scenario: Presets or TOML files, which take turns over the episodes.
        episodes: Every candidate is scored on this many, always the same.
        generations: The most that one start may take.
        seed: Of the first episode.
        threads: Every core if unset.
    """
    out, scenarios = Path(out), load_scenarios(scenario)
    box = Rule.named(rule, scenarios[0])
    tuning_seeds, threads = seeds.episode_seeds(seed, episodes), thread_count(threads)
    whole_number("generations", generations, 1, 100_000)
    options = {"rule": rule, "episodes": episodes, "generations": generations, "seed": seed}
    warmed = [
        Simulator(item, tuning_seeds[i :: len(scenarios)], rule)
        for i, item in enumerate(scenarios[:episodes])
    ]
    storage.claim(out, options | storage.describe(scenarios))

    def mean_cost(unit: np.ndarray) -> float:
        theta = box.from_unit(unit)
        return sum(_total_cost(simulator.fork(), theta) for simulator in warmed) / episodes

    starts: list[dict[str, Any]] = []
    for index in count():
        path = out / f"start-{index}.json"
        if not path.exists():
            rng = seeds.generator("tune", seed, index)
            first = rng.random(box.size) if index else box.to_unit(box.default)
            with progress.bar(f"tuning {rule}, start {index + 1}", generations) as advance:
                unit, cost = _minimise(mean_cost, first, generations, rng, threads, advance)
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
    storage.finish(out, "controller", result | made | storage.describe(scenarios))
    for path in out.glob("start-*.json"):
        path.unlink()
    return result


def _total_cost(simulator: Simulator, theta: np.ndarray) -> float:
    scenario: Scenario = simulator.scenario
    shape = (len(simulator.seeds), scenario.control.episode_s, len(theta))
    return float(simulator.run(np.broadcast_to(theta, shape))[1].sum())


def _minimise(
    cost_of: Callable[[np.ndarray], float],
    first: np.ndarray,
    generations: int,
    rng: np.random.Generator,
    threads: int,
    advance: Callable[[int], None],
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
        costs = run_all(cost_of, candidates, threads)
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
