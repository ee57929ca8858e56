"""Fix a rule's θ with CMA-ES on common seeds."""

from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError, Rule, Scenario, Simulator
from ransim_fast.engine import capacity
from ransim_fast.engine.config import engine_for
from ransim_fast.errors import refuse_past, whole_number
from ransim_fast.scenario import PRESETS, STUDY_CELLS
from ranwm import cli
from ranwm.cli.arguments import Scenarios
from ranwm.ran.reports.printing import METRICS, rate
from ranwm.ran.scenarios import load_scenarios
from ranwm.ran.stored_rules import describe_rule
from ranwm.ran.targets.service import targets_of
from ranwm.ran.tuning.search import best_point, usual_generations
from ranwm.ran.tuning.trials import Trials
from ranwm.reporting.terminal import print_table
from ranwm.runtime import jobs, locks, progress, seeds, storage
from ranwm.runtime.parallel import workers
from ranwm.runtime.parallel.local import Workers

EDGE = 0.01  # of a box's width
CELL_EPISODES, FEWEST_EPISODES = 96 * STUDY_CELLS, 24


@locks.holding
def tune(
    rule: str,
    out: Path,
    scenario: Scenarios = PRESETS,
    episodes: int | None = None,
    generations: int | None = None,
    seed: int = seeds.TUNING,
    threads: int | None = None,
    cluster: str | None = None,
) -> dict[str, Any]:
    """Find a rule's cheapest θ that meets the slices' targets, and store it as a controller.

    Args:
        rule: queue, lookahead, needs, direct, or your own as module:object.
        out: A new or empty folder.
        scenario: Presets or TOML files, which take turns over the episodes.
        episodes: To tune on. If unset, 96, and fewer with more than three cells.
        generations: The most that one search may take. If unset, 15 and 2 for each parameter.
        seed: Of the first episode.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, to run on its workers.
    """
    out, scenarios = Path(out), load_scenarios(scenario)
    box = Rule.named(rule, scenarios[0])
    episodes = _usual_episodes(scenarios) if episodes is None else episodes
    generations = usual_generations(box.size) if generations is None else generations
    tuning_seeds = seeds.episode_seeds(seed, episodes)
    later_seeds = seeds.episode_seeds(tuning_seeds.stop, episodes)
    whole_number("generations", generations, 1, 100_000)
    if untried := [each.name for each in scenarios[episodes:] if targets_of(each)]:
        raise InputError(f"with {episodes} episodes, the targets of {untried[0]} get no turn")
    options = {"rule": rule, "episodes": episodes, "generations": generations, "seed": seed}
    described = describe_rule(box) | storage.describe(scenarios)
    Simulator(scenarios[0], [seed], box.name)  # a user's rule may not compile
    held_bytes = episodes * max(engine_for(each).state_bytes for each in scenarios)
    refuse_past("bytes", held_bytes, capacity.MAX_BATCH_BYTES)
    with workers(threads, cluster) as pool:
        jobs.claim(out, options | described | {"search": "on a few episodes at a time"})
        best, starts = best_point(Trials(box, scenarios, tuning_seeds), generations, pool, out)
        targets = _targets(box, scenarios, np.array(best.unit), (tuning_seeds, later_seeds), pool)

    theta = box.centred(box.from_unit(np.array(best.unit)))
    from_middle = np.abs(box.to_unit(theta) - 0.5)
    result = {
        "rule": rule,
        "theta": dict(zip(box.names, theta.tolist(), strict=True)),
        "cost": best.cost,
        "start_costs": [start.cost for start in starts],
        "on_edge": [name for name, d in zip(box.names, from_middle, strict=True) if d > 0.5 - EDGE],
        "targets": targets,
        "targets_met": all(row["met"] for row in targets),
    }
    made = {
        "controller": "fixed",
        "command": jobs.command_line("tune", scenario=scenario, **options),
        "seeds": [[tuning_seeds.start, tuning_seeds.stop]],
    }
    storage.finish(out, "controller", result | made | described)
    if missed := dict.fromkeys(row["slice"] for row in targets if not row["met"]):
        progress.warn(
            f"no θ that was found meets the target of {', '.join(missed)}; {out} holds the nearest"
        )
    return result


def _usual_episodes(scenarios: list[Scenario]) -> int:
    cells = max(STUDY_CELLS, min(each.cells for each in scenarios))
    return max(CELL_EPISODES // cells, FEWEST_EPISODES, len(scenarios))


def _targets(
    box: Rule, scenarios: list[Scenario], unit: np.ndarray, both: tuple[range, range], pool: Workers
) -> list[dict[str, Any]]:
    """What θ achieves on the tuning seeds, and on as many that had no part in choosing it."""
    if not any(map(targets_of, scenarios)):
        return []
    tuning, unseen = (
        Trials(box, scenarios, own).run([unit], range(len(own)), pool)[0] for own in both
    )
    return [
        {
            "scenario": scenarios[turn].name,
            "slice": name,
            "metric": target.metric,
            "target": target.value,
            "achieved": own_rate,
            "achieved_unseen": unseen_rate,
            "met": bool(target.is_met(min(own_rate, unseen_rate))),
        }
        for (turn, name, target), own_rate, unseen_rate in zip(
            tuning.promises, tuning.rates(), unseen.rates(), strict=True
        )
    ]


def show(result: dict[str, Any]) -> None:
    rows = [
        (name, f"{value:.4g}", "on the edge of its box" * (name in result["on_edge"]))
        for name, value in result["theta"].items()
    ]
    starts = ", ".join(f"{cost:.3f}" for cost in result["start_costs"])
    title = f"{result['rule']}: cost {result['cost']:.3f} on the tuning seeds (starts: {starts})"
    print_table(title, ("parameter", "value", ""), rows)
    if result["targets"]:
        print_table(
            "Every target is met, on the mean over all users, cells and time"
            if result["targets_met"]
            else "No θ met every target; this is the nearest",
            ("scenario", "slice", "target", "tuning seeds", "other seeds", ""),
            [
                (
                    row["scenario"],
                    row["slice"],
                    f"{row['target']:g} {METRICS[row['metric']]}",
                    rate(row["achieved"]),
                    rate(row["achieved_unseen"]),
                    "met" if row["met"] else "missed",
                )
                for row in result["targets"]
            ],
        )


if __name__ == "__main__":
    cli.run(tune, show)
