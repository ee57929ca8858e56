"""Hold world models against the true simulator, at sizes it was never trained on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError
from ransim_fast.errors import whole_number
from ranwm.adhoc import reports
from ranwm.adhoc.compiling import noting_compilation
from ranwm.adhoc.reports import QUANTITIES
from ranwm.reporting.exports import exporting
from ranwm.reporting.report import changed, with_changes
from ranwm.reporting.statistics import linearised_ratio, mean_interval
from ranwm.reporting.terminal import number, print_table
from ranwm.runtime import seeds
from ranwm.runtime.parallel.local import Workers
from ranwm.runtime.sources import load_named
lazy from ransim_fast.adhoc.selection import select_scenarios
lazy from ranwm.adhoc import forecasts
lazy from ranwm.adhoc.policies import load_policy


@exporting(reports.of_validation)
@noting_compilation
def validate(
    policies: Sequence[str] = ("wm-cluster",),
    scenario: str = "manet",
    nodes: Sequence[int] = (50, 200, 1000),
    episodes: int = 2,
    starts: int = 8,
    seed: int = seeds.VALIDATION,
    report: Path | None = None,
    csv: Path | None = None,
    threads: int | None = None,
    table: Path | None = None,
    beacon_loss: float | None = None,
) -> dict[str, Any]:
    """Score each policy's world model 1, 5 and 15 rounds ahead, and its imagined return.

    Args:
        policies: Shipped names or folders, each with a world model.
        scenario: A preset or a TOML file.
        nodes: The sizes to try, all at the scenario's density.
        episodes: Of each size, run under the noisy policies that data is collected with.
        starts: Of forecasts in each episode, evenly spread over it.
        seed: Of the first episode.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        threads: Every core if unset.
        beacon_loss: Another chance that a neighbour misses a beacon.
    """
    loaded, unseen = load_named(policies, load_policy), seeds.episode_seeds(seed, episodes)
    whole_number("the number of sizes", len(nodes), 1, 100)
    whole_number("starts", starts, 1, 10_000)
    for name, policy in loaded.items():
        if getattr(policy, "world_model", None) is None:
            raise InputError(f"{name} has no world model to validate")
    sized = {count: select_scenarios(scenario, nodes=count)[0][0] for count in nodes}
    if beacon_loss is not None:
        sized = {count: each.replace(beacon_loss=beacon_loss) for count, each in sized.items()}
    jobs = [(count, own) for count in sized for own in unseen]
    by_job = Workers(threads).tracked(
        "validating",
        lambda job: list(forecasts.examine(loaded, sized[job[0]], job[1], starts)),
        jobs,
        lambda job: job[0],
    )

    sizes = {}
    for count in sized:
        pooled = defaultdict(list)
        for job, samples in zip(jobs, by_job, strict=True):
            for key, values in samples if job[0] == count else ():
                pooled[key].append((job[1], *values))
        sizes[str(count)] = _summarise(pooled)
    result = {"scenario": sized[nodes[0]].name, "episodes": episodes, "seed": seed, "nodes": sizes}
    return result | {"changed": changed(beacon_loss=beacon_loss)}


def _summarise(pooled: dict[tuple[str, str, int], list[tuple[float, ...]]]) -> dict[str, Any]:
    """An episode is the unit of the intervals."""
    rows: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for (forecaster, quantity, ahead), samples in pooled.items():
        episode = np.unique([sample[0] for sample in samples], return_inverse=True)[1]
        first, second = np.array([sample[1:] for sample in samples], float).T
        sums, counts = np.bincount(episode, first), np.bincount(episode, second)
        intervals = rows[forecaster]["ci95"].setdefault(quantity, {})
        if quantity == "return":
            intervals["imagined_less_real"] = mean_interval((sums - counts) / np.bincount(episode))
            varies = np.ptp(first) > 0 and np.ptp(second) > 0
            rows[forecaster][quantity] = {
                "imagined": float(first.mean()),
                "real": float(second.mean()),
                "each_imagined": first.tolist(),
                "each_real": second.tolist(),
                "correlation": float(np.corrcoef(first, second)[0, 1]) if varies else None,
            }
        else:
            errors = linearised_ratio(sums, counts) if counts.any() else np.zeros(0)
            rows[forecaster][quantity][str(ahead)] = float(errors.mean()) if len(errors) else None
            intervals[str(ahead)] = mean_interval(errors, low=0)
    return {name: dict(row) for name, row in rows.items()}


def show(result: dict[str, Any]) -> None:
    scenario = with_changes(result["scenario"], result["changed"])
    for count, rows in result["nodes"].items():
        print_table(
            f"{scenario}, {count} nodes: mean error 1 / 5 / 15 rounds ahead",
            ["forecast", *QUANTITIES.values()],
            [
                [
                    name,
                    *(
                        " / ".join(number(e, ".3g") for e in row.get(key, {"1": None}).values())
                        for key in QUANTITIES
                    ),
                ]
                for name, row in rows.items()
            ],
        )
        for name, row in rows.items():
            if own := row.get("return"):
                print(
                    f"{name}: reward per node-round {own['imagined']:.3f} imagined, "
                    f"{own['real']:.3f} real, correlation {number(own['correlation'])}\n"
                )
