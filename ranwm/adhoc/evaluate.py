"""Compare cluster-head policies on paired seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast.threads import spans
from ranwm.adhoc import reports
from ranwm.adhoc.comparison import ByEpisode, add_ratios, marks, summarise
from ranwm.adhoc.compiling import noting_compilation
from ranwm.reporting.exports import exporting
from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import caption, changed
from ranwm.reporting.terminal import number, print_table
from ranwm.runtime import seeds
from ranwm.runtime.parallel import workers
from ranwm.runtime.parallel.local import Workers
from ranwm.runtime.sources import load_named
lazy from ransim_fast.adhoc import AdHocSimulator
lazy from ransim_fast.adhoc.bound import served_rounds_bound
lazy from ransim_fast.adhoc.selection import select_scenarios
lazy from ranwm.adhoc.policies import (
    checked_connectivity,
    load_policy,
    run_policy,
    takes_connectivity,
    with_connectivity,
)

NODES_IN_A_BATCH = 2000
CURVE = (0.8, 0.9, 0.95, 0.99)  # the coverages that a report asks for
QUICK_BOUND_LINKS = 10_000  # up to here, the linear programme takes about a second
COLUMNS = {
    "served_rounds": ("served\nrounds", ".0f"),
    "over_best_classic": ("÷ best\nclassic", ".3f"),
    "over_best_connected_classic": ("÷ best that\nconnects", ".3f"),
    "over_best_classic_at_coverage": ("÷ best at\ncoverage", ".3f"),
    "over_greedy": ("÷\ngreedy", ".3f"),
    "over_bound": ("÷\nbound", ".3f"),
    "connectivity": ("connec-\ntivity", ".3f"),
    "worst_unserved": ("worst\nunserved", ".2f"),
    "longest_outage": ("longest\noutage", ".0f"),
    "first_death": ("first\ndeath", ".0f"),
    "first_death_over_lowest_id": ("÷ Lowest-\nID's", ".2f"),
    "half_dead": ("half\ndead", ".0f"),
    "changes": ("changes", ".4f"),
    "fairness": ("fairness", ".2f"),
    "backbone": ("backbone", ".2f"),
}
MARKS = ("untuned", "seen_seeds")


@exporting(reports.of_evaluation)
@noting_compilation
def evaluate(
    policies: Sequence[str],
    scenario: Sequence[str] = ("manet",),
    trace: Path | None = None,
    nodes: int | None = None,
    range_m: float | None = None,
    duration_s: int | None = None,
    episodes: int = 5,
    seed: int = seeds.EVALUATION,
    report: Path | None = None,
    csv: Path | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    trace_units: str | None = None,
    table: Path | None = None,
    connectivity: float | None = None,
    beacon_loss: float | None = None,
    curve: Sequence[float] = (),
    bound: bool = False,
) -> dict[str, Any]:
    """Run policies on the same seeds until every node is dead, or to the scenario's cap.

    Args:
        policies: g-rssm, wm-cluster, savings, lowest-id, wca, leach, heed, dmac, greedy,
            all-heads, frozen, folders, or your own as module:object.
        scenario: Presets, TOML files, or `all` for the 27 presets.
        trace: An ns-2, BonnMotion, SUMO FCD or CSV file of the nodes' positions.
        nodes: Another number of nodes, at the same density.
        range_m: Another radio range.
        duration_s: Another cap on the rounds; for a trace, its last move if unset.
        episodes: For each scenario.
        seed: Of the first episode.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, to run on its workers.
        trace_units: The trace's units of length and time, such as km,ms; checked if unset.
        connectivity: The coverage to ask of greedy, savings and learned policies; else their own.
        beacon_loss: Another chance that a neighbour misses a beacon.
        curve: Coverages to run those policies at too; for a report, 0.8 0.9 0.95 0.99 if unset.
        bound: Bound the served rounds of large static networks too, which may take minutes.
    """
    asked = None if connectivity is None else checked_connectivity(connectivity)
    points = sorted({*map(checked_connectivity, curve or (CURVE if report else ()))})
    loaded, paired = load_named(policies, load_policy), seeds.episode_seeds(seed, episodes)
    scenarios, followed = select_scenarios(scenario, trace, nodes, range_m, duration_s, trace_units)
    if beacon_loss is not None:
        scenarios = [each.replace(beacon_loss=beacon_loss) for each in scenarios]
    adjustable = [name for name, policy in loaded.items() if takes_connectivity(policy)]
    entrants = {
        (name, own): with_connectivity(policy, own)
        for name, policy in loaded.items()
        for own in [asked, *points * (name in adjustable)]
    }
    with workers(threads, cluster) as pool:
        runs = _run(pool, entrants, scenarios, followed, paired)
        bounds = _bounds(pool, scenarios, followed, paired, bound)
    for each in scenarios:
        add_ratios({n: runs[each.name, n, asked] for n in loaded}, asked, bounds.get(each.name))

    def row(name: str, own: float | None, chosen: list[Any]) -> dict[str, Any]:
        summary = summarise([runs[each.name, name, own] for each in chosen])
        return summary | marks(loaded[name], chosen, paired)

    def averaged(chosen: list[Any]) -> dict[str, Any]:
        return {name: row(name, asked, chosen) for name in loaded}

    categories = dict.fromkeys(each.category for each in scenarios)
    result: dict[str, Any] = {
        "episodes": episodes,
        "seed": seed,
        "asked_connectivity": asked,
        "changed": changed(nodes=nodes, range_m=range_m, duration_s=duration_s)
        | changed(trace_units=trace_units, beacon_loss=beacon_loss, connectivity=asked),
        "scenarios": {each.name: averaged([each]) for each in scenarios},
        "categories": {c: averaged([s for s in scenarios if s.category == c]) for c in categories},
        "mean": averaged(scenarios),
        "bounds": {name: float(by_seed.mean()) for name, by_seed in bounds.items()},
        "curve": {
            name: [row(name, own, scenarios) | {"asked": own} for own in points]
            for name in (adjustable if points else ())
        },
    }
    return result | {key: [name for name in loaded if result["mean"][name][key]] for key in MARKS}


def _run(
    pool: Workers,
    entrants: dict[tuple[str, float | None], Any],
    scenarios: list[Any],
    trace: Any,
    paired: range,
) -> dict[tuple[str, str, float | None], ByEpisode]:
    """By scenario, policy and the coverage asked of it."""
    jobs = [
        (each, entrant, paired[part])
        for each in scenarios
        for entrant in entrants
        for part in spans(len(paired), max(1, NODES_IN_A_BATCH // each.nodes))
    ]
    batches = pool.tracked(
        "evaluating",
        lambda job: run_policy(entrants[job[1]], job[0], job[2], trace),
        jobs,
        lambda job: job[0].nodes * len(job[2]),
    )
    runs: dict[tuple[str, str, float | None], ByEpisode] = {}
    for (each, entrant, _), batch in zip(jobs, batches, strict=True):
        earlier = runs.get((each.name, *entrant), {})
        runs[each.name, *entrant] = {k: np.r_[earlier.get(k, []), v] for k, v in batch.items()}
    return runs


def _bounds(
    pool: Workers, scenarios: list[Any], trace: Any, paired: range, however_large: bool
) -> dict[str, np.ndarray]:
    """For each network that stands still, the most served rounds in each episode."""

    def start_of(scenario: Any, seed: int) -> Any:
        return AdHocSimulator(scenario, [seed], trace).network

    def is_quick(scenario: Any) -> bool:
        return len(start_of(scenario, paired[0]).links.neighbour) <= 2 * QUICK_BOUND_LINKS

    still = [
        s
        for s in scenarios
        if s.mobility.model == "static" and not (trace and len(trace.present) > 1)
    ]
    if not (chosen := [each for each in still if however_large or is_quick(each)]):
        return {}
    jobs = [(each, own) for each in chosen for own in paired]
    found = pool.tracked("bounding", lambda job: served_rounds_bound(job[0], start_of(*job)), jobs)
    return dict(zip((s.name for s in chosen), np.reshape(found, (len(chosen), -1)), strict=True))


def show(result: dict[str, Any]) -> None:
    groups = result["scenarios"]
    if len(groups) > 1:
        by_category = {
            f"mean of category {name}": rows for name, rows in result["categories"].items()
        }
        groups = groups | by_category | {f"mean of all {len(groups)} scenarios": result["mean"]}
    for title, rows in groups.items():
        shown = {key: COLUMNS[key] for key in COLUMNS if key in next(iter(rows.values()))}
        print_table(
            caption(title, result),
            ["policy", *(header for header, _ in shown.values())],
            [
                [label, *(_cell(rows[name], k) for k in shown)]
                for name, label in labels(rows).items()
            ],
        )
        for note in reports.ratio_notes(shown) + footnotes(rows):
            print(note)
        if title in result["bounds"]:
            print(f"No policy can serve more than {result['bounds'][title]:.0f} rounds a node")
        if any(_is_cut_off(row, key) for row in rows.values() for key in shown):
            print("> is a lower bound: the cap on rounds came before that death")
    if result["curve"]:
        keys = ("connectivity", "served_rounds", "first_death", "half_dead", "worst_unserved")
        print_table(
            f"Lifetime against coverage, on {caption(reports.scenarios_in(result), result)}",
            ["policy", "asked", *(COLUMNS[key][0] for key in keys)],
            [
                [name, number(row["asked"], "g"), *(_cell(row, key) for key in keys)]
                for name, points in result["curve"].items()
                for row in points
            ],
        )


def _is_cut_off(row: dict[str, Any], key: str) -> bool:
    return bool(row.get(f"{key.removesuffix('_over_lowest_id')}_cut_off"))


def _cell(row: dict[str, Any], key: str) -> str:
    return ">" * _is_cut_off(row, key) + number(row[key], COLUMNS[key][1])
