"""What each slice was promised, and what it got: jobs on time, or a full-buffer user's rate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import betaincinv

from ransim_fast import Scenario
from ransim_fast.engine.records import OUTCOMES
from ransim_fast.scenario import ticks
from ranwm.reporting.statistics import linearised_ratio, mean_interval

WINDOW_S = 10
ROUNDING = 1e-6  # observations are float32, and a target that is met exactly is met


class Target(NamedTuple):
    metric: str  # on_time or mbit_per_s
    value: float

    def is_met(self, achieved: Any) -> Any:
        return achieved >= self.value * (1 - ROUNDING)


class Service(NamedTuple):
    """Jobs on time out of jobs ended, or a full buffer's Mbit out of its users' seconds."""

    got: np.ndarray  # (episodes, windows, cells)
    out_of: np.ndarray

    def by_episode(self) -> Service:
        return Service(self.got.sum((1, 2)), self.out_of.sum((1, 2)))


def targets_of(scenario: Scenario) -> dict[str, Target]:
    return {
        name: Target(metric, value)
        for name, item in scenario.slices.items()
        for metric, value in (
            ("on_time", item.target_on_time),
            ("mbit_per_s", item.target_mbit_per_s),
        )
        if value is not None
    }


def service_of(scenario: Scenario, name: str, scored: np.ndarray, overdue: np.ndarray) -> Service:
    """From the rows after warm-up (episodes, steps, fields) and overdue (episodes, cells, slices).

    Overdue jobs are missed in the last window, which also takes what is too short to be one.
    """
    fields, window = scenario.layout.view(scored), ticks(WINDOW_S)
    windows = max(1, scored.shape[1] * scenario.period_ticks // window)
    firsts = [scenario.steps(WINDOW_S * index) for index in range(windows)]

    def summed(field: str) -> np.ndarray:
        return np.add.reduceat(fields[f"{name}.{field}"], firsts, axis=1, dtype=np.float64)

    if name in scenario.layout.buffers:
        return Service(summed("served_mbit"), summed("sessions") * scenario.control.period_s)
    on_time, late, dropped = map(summed, OUTCOMES)
    late[:, -1] += overdue[..., list(scenario.slices).index(name)]
    return Service(on_time, on_time + late + dropped)


def achieved(
    services: Sequence[Service], is_share: bool
) -> tuple[float | None, list[float] | None]:
    """The rate over scenarios that share their seeds, and its 95% interval."""
    got, out_of = np.sum([service.by_episode() for service in services], axis=0)
    if not out_of.sum():
        return None, None
    ends = mean_interval(linearised_ratio(got, out_of), 0, 1 if is_share else np.inf)
    if ends and is_share:
        low, high = _binomial_interval(got.sum(), out_of.sum())
        ends = [min(ends[0], low), max(ends[1], high)]
    return float(got.sum() / out_of.sum()), ends


def sla_of(target: Target, services: Sequence[Service]) -> dict[str, Any]:
    """A window in which the slice had no job or no user is neither kept nor violated."""
    rate, ends = achieved(services, target.metric == "on_time")
    rates = np.concatenate([got[out_of > 0] / out_of[out_of > 0] for got, out_of in services])
    return {
        "metric": target.metric,
        "target": target.value,
        "achieved": rate,
        "achieved_ci95": ends,
        "violations": float(np.mean(~target.is_met(rates))) if len(rates) else None,
        "met": rate is None or bool(target.is_met(rate)),
    }


def sla(scenario: Scenario, scored: np.ndarray, overdue: np.ndarray) -> dict[str, dict[str, Any]]:
    """For each slice that has a target. The arrays are those of `service_of`."""
    return {
        name: sla_of(target, [service_of(scenario, name, scored, overdue)])
        for name, target in targets_of(scenario).items()
    }


def _binomial_interval(on_time: float, jobs: float) -> tuple[float, float]:
    """Clopper and Pearson's. Where few jobs are missed, episodes agree by luck and show less."""
    missed = jobs - on_time
    return (
        float(betaincinv(on_time, missed + 1, 0.025)) if on_time else 0.0,
        float(betaincinv(on_time + 1, missed, 0.975)) if missed else 1.0,
    )
