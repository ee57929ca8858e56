"""Compare controllers on paired seeds."""

from pathlib import Path
from typing import Any

from ransim_fast.errors import require_distinct
from ranwm import cli
from ranwm.cli.arguments import Named, Scenarios
from ranwm.ran import reports
from ranwm.ran.assess.summary import episode_costs, summarise
from ranwm.ran.assess.timing import time_decisions
from ranwm.ran.control import briefing
from ranwm.ran.controllers import load_controllers
from ranwm.ran.episodes import run_pairs
from ranwm.ran.glossary import description_of
from ranwm.ran.scenarios import load_scenarios
from ranwm.reporting.exports import exporting
from ranwm.reporting.marks import marks_of
from ranwm.reporting.terminal import interval, number, print_table
from ranwm.runtime import seeds
from ranwm.runtime.workers import workers


@exporting(reports.of_evaluation)
def evaluate(
    controllers: Named,
    scenario: Scenarios = ("nominal",),
    episodes: int = 20,
    seed: int = seeds.EVALUATION,
    samples: int | None = None,
    iterations: int | None = None,
    report: Path | None = None,
    csv: Path | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    table: Path | None = None,
) -> dict[str, Any]:
    """Run controllers on the same seeds, and give each one's gain over the first.

    Args:
        controllers: Shipped names, folders, or your own as module:object.
        scenario: Presets or TOML files. Several are reported one by one, and pooled.
        episodes: For each scenario.
        seed: Of the first episode.
        samples: Of every planner's search, in place of its own.
        iterations: Likewise.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, to run on its workers.
    """
    loaded = load_controllers(controllers, samples, iterations)
    scenarios, paired = load_scenarios(scenario), seeds.episode_seeds(seed, episodes)
    require_distinct("scenario", [scene.name for scene in scenarios])
    decision_ms = {}
    for name, controller in loaded.items():
        for scene in scenarios:  # refuse a misfit before the long part
            briefing.start(controller, scene, paired[:1])
        decision_ms[name] = time_decisions(controller, scenarios[0], seed)
    with workers(threads, cluster) as pool:
        pairs = [(controller, scene) for controller in loaded.values() for scene in scenarios]
        in_order = iter(run_pairs(pairs, paired, pool, record_latency=True))
    runs = {name: [next(in_order) for _ in scenarios] for name in loaded}

    def summary(scenes: slice) -> dict[str, Any]:
        reference = episode_costs(next(iter(runs.values()))[scenes])
        rows = {
            name: summarise(loaded[name], runs[name][scenes], reference, paired) for name in loaded
        }
        for name, row in rows.items():
            row |= {"marks": list(marks_of(row).values()), "decision_ms": decision_ms[name]}
        return {"scenario": " + ".join(s.name for s in scenarios[scenes]), "controllers": rows}

    result = {"episodes": episodes, "seed": seed, **summary(slice(None))}
    if len(scenarios) > 1:
        result["scenarios"] = {s.name: summary(slice(i, i + 1)) for i, s in enumerate(scenarios)}
    result["descriptions"] = {name: description_of(own) for name, own in loaded.items()}
    result["deadlines_ms"] = {
        name: sorted({1e3 * scene.slices[name].deadline_s for scene in scenarios})
        for name in scenarios[0].slices
    }
    return result


def show(result: dict[str, Any]) -> None:
    for part in [*result.get("scenarios", {}).values(), result]:
        rows = part["controllers"]
        slices = list(next(iter(rows.values()))["on_time"])
        print_table(
            f"{part['scenario']}: {result['episodes']} paired episodes from seed {result['seed']}",
            ["controller", "cost", "gain", "95% interval"]
            + [f"{name}\non time" for name in slices]
            + ["decision\nms"],
            [_row(name, row) for name, row in rows.items()],
        )
        for name, row in rows.items():
            for mark in row["marks"]:
                print(f"* {name}: {mark}")
    print_table(
        "Latency in ms: median / 95th / 99th percentile",
        ["controller", *slices],
        [
            [name]
            + [
                " / ".join(number(ms, ".1f") for ms in of.values())
                for of in row["latency_ms"].values()
            ]
            for name, row in rows.items()
        ],
    )


def _row(name: str, row: dict[str, Any]) -> list[str]:
    return [
        name + " *" * bool(row["marks"]),
        number(row["cost"]),
        number(row["gain"], "+.1%"),
        interval(row["gain_ci95"]),
        *(number(rate, ".3f") for rate in row["on_time"].values()),
        number(row["decision_ms"], ".1f"),
    ]


if __name__ == "__main__":
    cli.run(evaluate, show)
