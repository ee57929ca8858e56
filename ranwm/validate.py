"""Hold world models against the true simulator: how they rank plans, and how they forecast."""

from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.engine import capacity
from ransim_fast.errors import refuse_past, whole_number
from ranwm import cli
from ranwm.cli.arguments import Named
from ranwm.ran.assess.forecasts import forecast_scores
from ranwm.ran.assess.probes import Counts, Probes, horizon_steps_of, probe
from ranwm.ran.assess.ranking import ranking_scores
from ranwm.ran.control import briefing
from ranwm.ran.control.planner import Planner
from ranwm.ran.controllers import load_controllers
from ranwm.ran.reports.validation import of_validation
from ranwm.ran.scenarios import load_scenarios
from ranwm.reporting.exports import exporting
from ranwm.reporting.terminal import number, print_table
from ranwm.runtime import progress, seeds
from ranwm.runtime.parallel.local import Workers


@exporting(of_validation)
def validate(
    controllers: Named,
    scenario: str = "nominal",
    episodes: int = 32,
    states: int = 12,
    plans: int = 32,
    futures: int = 64,
    seed: int = seeds.VALIDATION,
    report: Path | None = None,
    csv: Path | None = None,
    threads: int | None = None,
    table: Path | None = None,
) -> dict[str, Any]:
    """Score each controller's model against the true simulator, on episodes under the tuned θ.

    Args:
        controllers: Shipped names, folders or module:object, each with a world model.
        scenario: A preset or a TOML file.
        episodes: Forecasts are scored at each of their steps.
        states: In each episode, at which plans are ranked.
        plans: At each state: half near the tuned θ, half uniform.
        futures: Over which a plan's true cost is averaged.
        seed: Of the first episode.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        threads: Every core if unset.
    """
    (scene,), pool = load_scenarios([scenario]), Workers(threads)
    unseen = seeds.episode_seeds(seed, episodes)
    counts = Counts(
        min(whole_number("states", states, 1, 10_000), scene.episode_steps),
        whole_number("plans", plans, 2, 4096),
        whole_number("futures", futures, 1, 100_000),
    )
    held_bytes = 64 * episodes * scene.episode_steps * scene.layout.width
    refuse_past("bytes", held_bytes, capacity.MAX_BATCH_BYTES)
    planners = {}
    for name, controller in load_controllers(controllers).items():
        if not isinstance(controller, Planner):
            raise InputError(f"{name} has no learned world model to validate")
        briefing.start(controller, scene, unseen[:1])
        planners[name] = controller

    rows = {}
    probed: dict[object, Probes] = {}
    for name, planner in planners.items():
        tuned = planner.baseline_theta(scene)
        shape = (horizon_steps_of(planner, scene), planner.search.per_cell)
        key = (planner.rule, tuned.tobytes(), shape)
        if key not in probed:
            with progress.bar(f"true costs for {name}", counts.states) as advance:
                probed[key] = probe(
                    scene, unseen, planner.rule, tuned, *shape, counts, pool.count, advance
                )
        rows[name] = {
            **ranking_scores(planner, scene, probed[key], pool),
            **forecast_scores(planner, scene, probed[key], pool),
            "untuned": not planner.was_tuned_for(scene),
            "seen_seeds": seeds.overlap(unseen, planner.seen_seeds),
        }
    return {"scenario": scene.name, "episodes": episodes, "seed": seed, "controllers": rows}


def show(result: dict[str, Any]) -> None:
    of_validation(result).show()
    for name, row in result["controllers"].items():
        if row["groups"]:
            print_table(
                f"{name}, by seconds ahead",
                ["fields", "score", *map(str, row["seconds_ahead"])],
                [
                    [group, key, *(number(second[key]) for second in scored["by_second"])]
                    for group, scored in row["groups"].items()
                    for key in scored["by_second"][0]
                ],
            )


if __name__ == "__main__":
    cli.run(validate, show)
