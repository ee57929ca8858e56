"""A controller's episodes as the row that `evaluate` reports."""

from typing import Any

import numpy as np

from ransim_fast import Rule, cost
from ransim_fast.records import OUTCOMES
from ranwm.ran import reports
from ranwm.ran.control.protocol import Controller
from ranwm.ran.episodes import Episodes
from ranwm.ran.latency import LatencyHistogram
from ranwm.reporting.statistics import paired_gain
from ranwm.runtime import seeds

PERCENTILES = (50, 95, 99)


def episode_costs(runs: list[Episodes]) -> np.ndarray:
    """Scenarios share their seeds' traffic, so a seed, averaged over them, is the unit."""
    return np.mean([run.episode_costs for run in runs], axis=0)


def summarise(
    controller: Controller, runs: list[Episodes], reference: np.ndarray, paired: range
) -> dict[str, Any]:
    """`runs` has one entry for each scenario, and the gain is over the `reference` costs."""
    scenario, costs = runs[0].scenario, episode_costs(runs)
    gain, ends = paired_gain(costs, reference)
    latency = LatencyHistogram.pooled([run.latency for run in runs if run.latency])
    totals = [_totals(run) for run in runs]

    def total(field: str) -> float:
        return sum(float(own[field].sum()) for own in totals)

    ended = {name: sum(total(f"{name}.{end}") for end in OUTCOMES) for name in scenario.slices}
    parts = [cost.stage_cost(run.scenario, own) for run, own in zip(runs, totals, strict=True)]
    names = Rule.named(controller.rule, scenario).names
    theta = np.concatenate([run.actions.reshape(-1, len(names)) for run in runs])
    search = controller.search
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
        "untuned": not all(controller.was_tuned_for(run.scenario) for run in runs),
        "seen_seeds": seeds.overlap(paired, controller.seen_seeds),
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
