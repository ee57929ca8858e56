"""Compare cluster-head policies on paired seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast.threads import spans
from ranwm.adhoc import reports
from ranwm.reporting.exports import exporting
from ranwm.reporting.statistics import linearised_ratio, mean_interval
from ranwm.reporting.terminal import number, print_table
from ranwm.runtime import seeds
from ranwm.runtime.sources import load_named
from ranwm.runtime.workers import workers

NODES_IN_A_BATCH = 2000
CONNECTED = 0.82  # the connectivity from which a classic counts as keeping the network served
COLUMNS = {
    "served_rounds": ("served\nrounds", ".0f"),
    "over_best_classic": ("÷ best\nclassic", ".3f"),
    "over_best_connected_classic": ("÷ best that\nconnects", ".3f"),
    "connectivity": ("connec-\ntivity", ".3f"),
    "first_death": ("first\ndeath", ".0f"),
    "first_death_over_lowest_id": ("÷ Lowest-\nID's", ".2f"),
    "half_dead": ("half\ndead", ".0f"),
    "changes": ("changes", ".4f"),
    "fairness": ("fairness", ".2f"),
    "backbone": ("backbone", ".2f"),
}
NOTES = {
    "untuned": "not tuned for this scenario",
    "seen_seeds": "trained or tuned on some of these seeds",
}
ByEpisode = dict[str, np.ndarray]


@exporting(reports.of_evaluation)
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
) -> dict[str, Any]:
    """Run policies on the same seeds until every node is dead, or to the scenario's cap.

    Args:
        policies: wm-cluster, lowest-id, wca, leach, heed, dmac, greedy, all-heads, frozen,
            folders, or your own as module:object.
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
    """
    from ransim_fast.adhoc.places import load_places
    from ranwm.adhoc.policies import load_policy, run_policy

    loaded, paired = load_named(policies, load_policy), seeds.episode_seeds(seed, episodes)
    scenarios, followed = load_places(scenario, trace, nodes, range_m, duration_s, trace_units)
    jobs = [
        (each, name, paired[part])
        for each in scenarios
        for name in loaded
        for part in spans(episodes, max(1, NODES_IN_A_BATCH // each.nodes))
    ]
    with workers(threads, cluster) as pool:
        batches = pool.tracked(
            "evaluating",
            lambda job: run_policy(loaded[job[1]], job[0], job[2], followed),
            jobs,
            lambda job: job[0].nodes * len(job[2]),
        )

    runs: dict[str, dict[str, ByEpisode]] = {each.name: {} for each in scenarios}
    for (each, name, _), batch in zip(jobs, batches, strict=True):
        earlier = runs[each.name].get(name, {})
        runs[each.name][name] = {k: np.r_[earlier.get(k, []), v] for k, v in batch.items()}
    for by_policy in runs.values():
        _add_ratios(by_policy)

    def averaged(chosen: list[Any]) -> dict[str, Any]:
        return {
            name: _summarise([runs[each.name][name] for each in chosen])
            | _marks(policy, chosen, paired)
            for name, policy in loaded.items()
        }

    categories = dict.fromkeys(each.category for each in scenarios)
    result: dict[str, Any] = {
        "episodes": episodes,
        "seed": seed,
        "scenarios": {each.name: averaged([each]) for each in scenarios},
        "categories": {c: averaged([s for s in scenarios if s.category == c]) for c in categories},
        "mean": averaged(scenarios),
    }
    result |= {mark: [name for name, row in result["mean"].items() if row[mark]] for mark in NOTES}
    return result


def _marks(policy: Any, scenarios: list[Any], paired: range) -> dict[str, bool]:
    was_tuned_for = getattr(policy, "was_tuned_for", lambda scenario: True)
    return {
        "untuned": not all(map(was_tuned_for, scenarios)),
        "seen_seeds": seeds.overlap(paired, getattr(policy, "seen_seeds", ())),
    }


def _add_ratios(by_policy: dict[str, ByEpisode]) -> None:
    """Against whichever classics were run. Each ratio's mean over episodes is a ratio of means."""
    from ransim_fast.adhoc.classics import CLASSICS

    classics = [run for name, run in by_policy.items() if name in CLASSICS]
    connected = [run for run in classics if run["connectivity"].mean() >= CONNECTED]
    # A ratio to a lifetime that was cut off is not even a bound.
    lowest_id = by_policy.get("lowest-id")
    ended = [lowest_id] if lowest_id and not lowest_id["first_death_cut_off"].any() else []
    references = {
        "over_best_classic": ("served_rounds", classics),
        "over_best_connected_classic": ("served_rounds", connected),
        "first_death_over_lowest_id": ("first_death", ended),
    }
    for key, (metric, rivals) in references.items():
        best = max((run[metric] for run in rivals), key=np.mean, default=np.zeros(1))
        for run in by_policy.values() if best.any() else ():
            run[key] = linearised_ratio(run[metric], best)


def _summarise(runs: list[ByEpisode]) -> dict[str, Any]:
    """Means over scenarios. A seed, averaged over them, is the unit of the intervals."""
    keys = [key for key in runs[0] if all(key in run for run in runs)]
    by_seed = {key: np.mean([run[key] for run in runs], axis=0) for key in keys}
    return {key: float(values.mean()) for key, values in by_seed.items()} | {
        "lowest_connectivity": min(float(run["connectivity"].mean()) for run in runs),
        "ci95": {key: mean_interval(values) for key, values in by_seed.items()},
    }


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
            f"{title}: {result['episodes']} paired episodes from seed {result['seed']}",
            ["policy", *(header for header, _ in shown.values())],
            [
                [name + " *" * any(row[mark] for mark in NOTES), *(_cell(row, k) for k in shown)]
                for name, row in rows.items()
            ],
        )
        for name, row in rows.items():
            for mark, note in NOTES.items():
                if row[mark]:
                    print(f"* {name}: {note}")
        if any(_is_cut_off(row, key) for row in rows.values() for key in shown):
            print("> is a lower bound: the cap on rounds came before that death")


def _is_cut_off(row: dict[str, Any], key: str) -> bool:
    return bool(row.get(f"{key.removesuffix('_over_lowest_id')}_cut_off"))


def _cell(row: dict[str, Any], key: str) -> str:
    return ">" * _is_cut_off(row, key) + number(row[key], COLUMNS[key][1])
