"""Vary scenario keys, and compare controllers at each value on the same seeds."""

import itertools
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ransim_fast import InputError, Scenario
from ransim_fast.errors import whole_number
from ranwm import cli
from ranwm.cli.arguments import Named
from ranwm.evaluate import evaluate
from ranwm.ran.assess.sweep_points import scenario_at, values_by_key
from ranwm.ran.control import briefing
from ranwm.ran.controllers import load_controller, load_controllers
from ranwm.ran.reports.glossary import description_of
from ranwm.ran.reports.sweep import of_sweep
from ranwm.ran.targets.hopeless import hopeless_slices
from ranwm.reporting.exports import as_csv, as_figures, exporting
from ranwm.reporting.statistics import mean_interval
from ranwm.runtime import files, jobs, locks, progress, seeds, storage
from ranwm.runtime.jobs import Job
from ranwm.runtime.sources import digest_of
from ranwm.tune import tune


@exporting(of_sweep)
@locks.holding
def sweep(
    vary: Sequence[str],
    out: Path | None = None,
    controllers: Named = ("tuned", "lookahead"),
    scenario: str = "nominal",
    retune: bool = False,
    tuning_episodes: int = 24,
    generations: int = 30,
    episodes: int = 30,
    seed: int = seeds.EVALUATION,
    threads: int | None = None,
    cluster: str | None = None,
    report: Path | None = None,
    table: Path | None = None,
) -> dict[str, Any]:
    """Evaluate controllers at each value of scenario keys, and write sweep.csv and sweep.html.

    Args:
        vary: KEY=V1,V2, such as control.delay_s=0,1,3. Several keys give every combination.
        out: A new or empty folder, or that of the same sweep interrupted. runs/sweep-TIME if unset.
        controllers: Shipped names, folders or module:object. Gains are over the first.
        scenario: A preset or a TOML file.
        retune: Tune each fixed rule afresh at each value. Models are never retrained.
        tuning_episodes: Of each retuning.
        generations: The most that one start of a retuning may take.
        episodes: At each value.
        seed: Of the first episode.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, to run on its workers.
        report: A new file for the figures too: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
    """
    out = Path(out or time.strftime("runs/sweep-%Y%m%d-%H%M%S"))
    arguments = dict(locals())
    where: dict[str, Any] = {"threads": threads, "cluster": cluster}
    base, named, varied = (
        Scenario.load(scenario),
        load_controllers(controllers),
        values_by_key(vary),
    )
    points = [dict(zip(varied, own, strict=True)) for own in itertools.product(*varied.values())]
    scenes = [scenario_at(base, point) for point in points]
    refusals = [_refusals(named, scene) for scene in scenes]
    for place, name in enumerate(named):
        causes = [refused[name] for refused in refusals if name in refused]
        if len(causes) >= (len(scenes) if place else 1):  # the first is everyone's reference
            raise InputError(f"{name}: {causes[0]}")
    seeds.episode_seeds(seed, episodes)
    seeds.episode_seeds(seeds.TUNING, tuning_episodes)
    whole_number("generations", generations, 1, 100_000)

    def evaluate_at(index: int) -> dict[str, Any]:
        scene = scenes[index]
        progress.note(scene.name)
        own = {name: c for name, c in named.items() if name not in refusals[index]}
        for place, (name, fixed) in enumerate(named.items()):
            if retune and fixed.is_constant:
                folder = out / f"retuned-{index}-{place}"
                size = {"episodes": tuning_episodes, "generations": generations}
                jobs.stage(tune, folder, rule=fixed.rule, scenario=[scene], **size, **where)
                own[name] = load_controller(folder)
        return evaluate(own, [scene], episodes, seed, **where)

    job = Job("sweep", arguments | {"controllers": list(named)})
    settings = {"points": points, "controllers": [digest_of(name) for name in named]}
    job.claim(rows="with targets", **settings, **storage.describe([base]))
    rows = []
    for index, point in enumerate(points):
        found = jobs.checkpointed(out, f"point-{index}", partial(evaluate_at, index))
        rows += [point | _row(*pair) for pair in found["controllers"].items()]

    result = {
        "scenario": base.name,
        "keys": list(varied),
        "episodes": episodes,
        "seed": seed,
        "retuned": retune,
        "rows": rows,
        "descriptions": {name: description_of(own) for name, own in named.items()},
        "left_out": [f"{name}: {why}" for refused in refusals for name, why in refused.items()],
        "hopeless": [*hopeless_slices(scene) for scene in scenes],
    }
    shown = of_sweep(result)
    for name, content in {"sweep.csv": as_csv(shown), "sweep.html": as_figures(shown)}.items():
        with files.atomic(out / name) as file:
            file.write(content)
    job.finish("sweep", result)
    return result | {"csv": str(out / "sweep.csv"), "plot": str(out / "sweep.html")}


def _refusals(named: dict[str, Any], scenario: Scenario) -> dict[str, str]:
    """A model belongs to its delay and slices, and is left out where they differ."""
    refused = {}
    for name, controller in named.items():
        try:
            briefing.start(controller, scenario, [0])
        except InputError as error:
            refused[name] = str(error)
    return refused


def _row(name: str, found: dict[str, Any]) -> dict[str, Any]:
    def with_ends(key: str, ends: list[float] | None) -> dict[str, Any]:
        low, high = ends or (None, None)
        return {key: found[key], f"{key}_low": low, f"{key}_high": high}

    return {
        "controller": name,
        **with_ends("cost", mean_interval(found["episode_costs"], low=0)),
        **with_ends("gain", found["gain_ci95"]),
        **{f"on_time.{own}": share for own, share in found["on_time"].items()},
        **{f"latency_p95_ms.{own}": ms["p95"] for own, ms in found["latency_ms"].items()},
        **{f"latency_p999_ms.{own}": ms["p999"] for own, ms in found["latency_ms"].items()},
        **{f"mbit_per_s.{own}": mean for own, mean in found["mbit_per_s"].items()},
        **{
            f"sla_{key}.{own}": sla[key]
            for own, sla in found["sla"].items()
            for key in ("target", "achieved", "violations")
        },
        **{flag: found[flag] for flag in ("untuned", "seen_seeds", "handed_over")},
        "handed_over_because": found.get("handed_over_because", []),  # 0.3.0's points have none
        "episode_costs": found["episode_costs"],
        "marks": "; ".join(found["marks"]),
    }


def show(result: dict[str, Any]) -> None:
    of_sweep(result).show()
    print(f"Wrote {result['csv']} and {result['plot']}")


if __name__ == "__main__":
    cli.run(sweep, show)
