"""A controller's episodes as the row that `evaluate` reports."""

from typing import Any

import numpy as np

from ransim_fast import Rule, cost
from ranwm.ran.control.controller import Controller
from ranwm.ran.episodes import Episodes
from ranwm.ran.latency import CURVE_PERCENTS, LatencyHistogram
from ranwm.ran.scenarios import are_alike
from ranwm.ran.targets import service
from ranwm.reporting.statistics import paired_gain
from ranwm.runtime import seeds

PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "p999": 99.9}
# These are left empty where scenarios with other slices or timing are pooled.
POOLED_IF_ALIKE = (
    *("cost_by_component", "on_time", "on_time_ci95", "mbit_per_s", "sla"),
    *("latency_ms", "latency_curve_ms", "mean_theta"),
)


def episode_costs(runs: list[Episodes]) -> np.ndarray:
    """Scenarios share their seeds' traffic, so a seed, averaged over them, is the unit."""
    return np.mean([run.episode_costs for run in runs], axis=0)


def summarise(
    controller: Controller, runs: list[Episodes], reference: np.ndarray, paired: range
) -> dict[str, Any]:
    """`runs` has one entry for each scenario, and the gain is over the `reference` costs."""
    costs, search = episode_costs(runs), controller.search
    gain, ends = paired_gain(costs, reference)
    is_poolable = are_alike([run.scenario for run in runs])
    slas = [service.sla(run.scenario, run.scored, run.overdue) for run in runs]
    missed = [name for sla in slas for name, own in sla.items() if not own["met"]]
    return {
        "cost": float(costs.mean()),
        "episode_costs": costs.tolist(),
        "gain": gain,
        "gain_ci95": ends,
        **(
            _details(controller.rule, runs) if is_poolable else {key: {} for key in POOLED_IF_ALIKE}
        ),
        "missed_targets": list(dict.fromkeys(missed)),
        "search": search and {"samples": search.samples, "iterations": search.iterations},
        "handed_over": float(np.concatenate([run.handed_over.ravel() for run in runs]).mean()),
        "handed_over_because": list(dict.fromkeys(*run.handed_over_because for run in runs)),
        "is_constant": controller.is_constant,
        "untuned": not all(controller.was_tuned_for(run.scenario) for run in runs),
        "seen_seeds": seeds.overlap(paired, controller.seen_seeds),
    }


def _details(rule: str, runs: list[Episodes]) -> dict[str, Any]:
    scenario, episodes = runs[0].scenario, len(runs[0].seeds)
    latency = LatencyHistogram.pooled([run.latency for run in runs if run.latency])
    parts = [cost.stage_cost(run.scenario, _totals(run)) for run in runs]
    services = {
        name: [service.service_of(run.scenario, name, run.scored, run.overdue) for run in runs]
        for name in scenario.slices
    }
    on_time = {
        name: (None, None) if name in scenario.layout.buffers else service.achieved(own, True)
        for name, own in services.items()
    }
    names = Rule.named(rule, scenario).names
    theta = np.concatenate([run.actions.reshape(-1, len(names)) for run in runs])
    return {
        "cost_by_component": {
            name: float(np.mean([part[name].sum() / episodes for part in parts]))
            for name in parts[0]
        },
        "on_time": {name: rate for name, (rate, _) in on_time.items()},
        "on_time_ci95": {name: ends for name, (_, ends) in on_time.items()},
        "mbit_per_s": _mbit_per_s(runs),
        "sla": {
            name: service.sla_of(target, services[name])
            for name, target in service.targets_of(scenario).items()
            if all(service.targets_of(run.scenario).get(name) == target for run in runs)
        },
        "latency_ms": {
            name: {key: latency.percentile_ms(name, own) for key, own in PERCENTILES.items()}
            for name in scenario.slices
        },
        "latency_curve_ms": {name: _latency_curve(latency, name) for name in scenario.slices},
        "mean_theta": dict(zip(names, theta.mean(0, dtype=np.float64).tolist(), strict=True)),
    }


def _mbit_per_s(runs: list[Episodes]) -> dict[str, float]:
    """Delivered in a cell, on time or not."""
    rates = [
        run.delivered_mbit.mean((0, 1), dtype=np.float64)
        / (run.costs.shape[1] * run.scenario.control.period_s)
        for run in runs
    ]
    return dict(zip(runs[0].scenario.slices, np.mean(rates, axis=0).tolist(), strict=True))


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
        for percent in CURVE_PERCENTS
    ]
