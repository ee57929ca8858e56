"""How well a model forecasts the fields while θ stays at its tuned value."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ransim_fast import History, Scenario
from ransim_fast.scenario import TICKS_PER_S, population
from ranwm.ran.assess.probes import Probes, steady_forecast
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.world_model import Distributions
from ranwm.reporting import forecast_metrics
from ranwm.runtime import seeds
from ranwm.runtime.parallel.local import Workers

SAMPLES = 40  # from a forecast
GROUP_ONSET_S = 2  # the first seconds of an announced group
LARGE_BACKLOG_S = 1.0  # of a cell's nominal compute traffic
STEADY = 1e-3  # a field that persistence misses by a smaller share leaves no skill to be shown
PEAK = np.dtype([("forecast", float), ("true", float)])
SCORES = np.dtype(
    [(name, float) for name in ("count", "size", "log_likelihood", "crps", "persistence_error")]
    + [("covered", float, len(forecast_metrics.LEVELS))]
)


def forecast_scores(
    planner: Planner, scenario: Scenario, probes: Probes, pool: Workers
) -> dict[str, Any]:
    layout, episodes = scenario.layout, range(len(probes.futures))
    peaks = {key: np.zeros(len(episodes), PEAK) for key in ("xr_peak_ratio", "ai_peak_ratio")}

    def score(episode: int) -> np.ndarray | None:
        history = History(*(past[episode] for past in probes.histories))
        forecast = steady_forecast(planner, scenario, history, probes.theta)
        past, future = layout.view(history.observations), layout.view(probes.futures[episode])
        for key, field, chosen in _peaks(scenario, past, future):
            peaks[key]["forecast"][episode] += forecast.mean(field).mean(0)[:, 0][chosen].sum()
            peaks[key]["true"][episode] += future[field][chosen].sum()
        if not isinstance(forecast, Distributions):
            return None
        rng = seeds.generator("scores", episode)
        return np.stack([_sums(forecast, f.name, past, future, rng) for f in layout.targets])

    scored = pool.tracked("scoring forecasts", score, episodes)
    result = {key: _ratio(own["forecast"].sum(), own["true"].sum()) for key, own in peaks.items()}
    if scored[0] is None:
        return result | {
            "log_likelihood": None,
            "coverage90": None,
            "crps_skill": None,
            "groups": {},
        }
    sums = np.stack(scored, axis=1)  # (fields, episodes, steps ahead)
    # Steps are pooled by the second in which they end.
    ends_s = -(-np.arange(1, sums.shape[-1] + 1) * scenario.period_ticks // TICKS_PER_S)
    seconds = np.unique(ends_s).tolist()
    of_field = np.array([field.group for field in layout.targets])
    groups = {group: sums[of_field == group] for group in dict.fromkeys(of_field.tolist())}
    return (
        result
        | _pooled(sums)
        | {
            "calibration": (sums["covered"].sum((0, 1, 2)) / sums["count"].sum()).tolist(),
            "seconds_ahead": seconds,
            "groups": {
                group: _pooled(own)
                | {"by_second": [_pooled(own[..., ends_s == second]) for second in seconds]}
                for group, own in groups.items()
            },
        }
    )


def _peaks(scenario: Scenario, past: Any, future: Any) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each ratio's key and field, and where it is taken: (states, steps ahead, cells)."""
    # A group counts if it was announced before the forecast: announcements end as it starts.
    announced = np.concatenate(
        [past["announced_sessions"][:, -1:], future["announced_sessions"]], 1
    )
    starts = (np.diff(announced, axis=1) < 0) & (np.minimum.accumulate(announced, 1)[:, :-1] > 0)
    onset = starts.copy()
    for lag in range(1, scenario.steps(GROUP_ONSET_S)):
        onset[:, lag:] |= starts[:, :-lag]
    if name := population.group_slice(scenario):
        yield "xr_peak_ratio", f"{name}.queue_mbit", onset
    for name, item in scenario.slices.items():
        if item.kind == "compute":
            large = past[f"{name}.queue_mbit"][:, -1:] > LARGE_BACKLOG_S * item.nominal_mbit_per_s
            yield "ai_peak_ratio", f"{name}.queue_mbit", np.broadcast_to(large, onset.shape)


def _sums(
    forecast: Distributions, field: str, past: Any, future: Any, rng: np.random.Generator
) -> np.ndarray:
    """SCORES for each step ahead, summed over one episode's states and cells."""
    truth = future[field][:, None]
    samples, sums = forecast.sample(field, SAMPLES, rng), np.zeros(truth.shape[-2], SCORES)
    parts = {
        "count": np.ones(truth.shape),
        "size": np.abs(truth),
        "log_likelihood": forecast.log_likelihood(field, truth),
        "crps": forecast_metrics.crps(samples, truth),
        "persistence_error": np.abs(past[field][:, None, -1:] - truth),
        "covered": np.moveaxis(forecast_metrics.covered(samples, truth, rng), 0, -1),
    }
    for name, part in parts.items():
        sums[name] = part.sum((0, 1, 3), dtype=float)
    return sums


def _pooled(sums: np.ndarray) -> dict[str, Any]:
    """Skill is taken field by field, since their units differ, and then averaged."""
    crps, persistence = sums["crps"].sum((1, 2)), sums["persistence_error"].sum((1, 2))
    count, moving = sums["count"].sum(), persistence > STEADY * sums["size"].sum((1, 2))
    return {
        "log_likelihood": _ratio(sums["log_likelihood"].sum(), count),
        "coverage90": _ratio(sums["covered"][..., forecast_metrics.LEVELS.index(0.9)].sum(), count),
        "crps_skill": _ratio((1 - crps[moving] / persistence[moving]).sum(), moving.sum()),
    }


def _ratio(numerator: float, denominator: float | np.integer) -> float | None:
    return float(numerator / denominator) if denominator else None
