"""Compare controllers on paired seeds."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Rule, Scenario, Simulator, cost
from ransim_fast.errors import require_distinct
from ransim_fast.records import OUTCOMES
from ranwm import cli
from ranwm.cli.arguments import Named, Scenarios
from ranwm.ran import reports
from ranwm.ran.control import briefing
from ranwm.ran.control.protocol import Controller
from ranwm.ran.controllers import is_untuned, load_named, search_of, with_budget
from ranwm.ran.episodes import Episodes, run_pairs
from ranwm.ran.glossary import description_of
from ranwm.ran.latency import LatencyHistogram
from ranwm.ran.variations import load_scenarios
from ranwm.reporting.exports import exporting
from ranwm.reporting.marks import marks_of
from ranwm.reporting.statistics import paired_gain
from ranwm.reporting.terminal import interval, number, print_table
from ranwm.runtime import seeds
from ranwm.runtime.workers import torch_threads, workers

PERCENTILES = (50, 95, 99)
TIMED_DECISIONS = 15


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
    loaded = {
        name: with_budget(controller, samples, iterations)
        for name, controller in load_named(controllers).items()
    }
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
        reference = _episode_costs(next(iter(runs.values()))[scenes])
        rows = {
            name: _summarise(loaded[name], runs[name][scenes], reference, paired) for name in loaded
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


def time_decisions(controller: Controller, scenario: Scenario, seed: int) -> float:
    """The median milliseconds of a decision for one episode on one thread."""
    simulator = Simulator(scenario, [seed], controller.rule)
    state = briefing.start(controller, scenario, [seed])
    times_s: list[float] = []
    with torch_threads(1):
        while len(times_s) < 3 or (len(times_s) < TIMED_DECISIONS and sum(times_s) < 1):
            history, began_s = simulator.history, time.perf_counter()
            theta, state = controller.act(state, history)
            times_s.append(time.perf_counter() - began_s)
            simulator.step(theta)
    return 1e3 * float(np.median(times_s))


def _episode_costs(runs: list[Episodes]) -> np.ndarray:
    """Scenarios share their seeds' traffic, so a seed, averaged over them, is the unit."""
    return np.mean([run.episode_costs for run in runs], axis=0)


def _summarise(
    controller: Controller, runs: list[Episodes], reference: np.ndarray, paired: range
) -> dict[str, Any]:
    scenario, costs = runs[0].scenario, _episode_costs(runs)
    gain, ends = paired_gain(costs, reference)
    latency = LatencyHistogram(scenario)
    latency.counts += sum(run.latency.counts for run in runs if run.latency)

    totals = [_totals(run) for run in runs]

    def total(field: str) -> float:
        return sum(float(own[field].sum()) for own in totals)

    ended = {name: sum(total(f"{name}.{end}") for end in OUTCOMES) for name in scenario.slices}
    parts = [cost.stage_cost(run.scenario, own) for run, own in zip(runs, totals, strict=True)]
    names = Rule.named(controller.rule, scenario).names
    theta = np.concatenate([run.actions.reshape(-1, len(names)) for run in runs])
    search = search_of(controller)
    return {
        "cost": float(costs.mean()),
        "episode_costs": costs.tolist(),
        "gain": gain,
        "gain_ci95": ends,
        "cost_by_component": {
            name: float(np.mean([part[name].sum() / len(paired) for part in parts]))
            for name in parts[0]
        },
        "on_time": {
            name: total(f"{name}.on_time") / jobs if jobs else None for name, jobs in ended.items()
        },
        "latency_ms": {
            name: {f"p{percent}": latency.percentile_ms(name, percent) for percent in PERCENTILES}
            for name in scenario.slices
        },
        "latency_curve_ms": {name: _latency_curve(latency, name) for name in scenario.slices},
        "mean_theta": dict(zip(names, theta.mean(0, dtype=np.float64).tolist(), strict=True)),
        "search": search and {"samples": search.samples, "iterations": search.iterations},
        "handed_over": float(np.concatenate([run.handed_over.ravel() for run in runs]).mean()),
        "untuned": is_untuned(controller, [run.scenario for run in runs]),
        "seen_seeds": seeds.overlap(paired, getattr(controller, "seen_seeds", ())),
    }


def _totals(run: Episodes) -> dict[str, np.ndarray]:
    """The cost's fields by cell, over all episodes. Jobs that are overdue at the end are late."""
    totals = {f: run.field(f).sum((0, 1), dtype=np.float64) for f in cost.cost_fields(run.scenario)}
    for name, overdue in zip(run.scenario.slices, run.overdue.sum(0).T, strict=True):
        totals[f"{name}.late"] += overdue
    return totals


def _latency_curve(latency: LatencyHistogram, name: str) -> list[float | None]:
    """It ends where no job lies beyond the percentile, since the tail is unknown from there on."""
    jobs = latency.counts[latency.slices.index(name)].sum()
    return [
        latency.percentile_ms(name, percent) if jobs * (100 - percent) >= 100 else None
        for percent in reports.CURVE_PERCENTS
    ]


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
