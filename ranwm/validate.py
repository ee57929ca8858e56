"""Hold world models against the true simulator: how they rank plans, and how they forecast."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import History, InputError, Scenario, Simulator, capacity
from ransim_fast.errors import whole_number
from ransim_fast.threads import thread_count
from ranwm import cli
from ranwm.cli.arguments import Named
from ranwm.ran import reports
from ranwm.ran.assess.probes import Probes, probe
from ranwm.ran.control.baselines import baseline
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.protocol import disclosed
from ranwm.ran.control.world_model import Distributions, Forecast
from ranwm.ran.controllers import load_controllers
from ranwm.ran.scenarios import load_scenarios
from ranwm.reporting import forecast_metrics
from ranwm.reporting.exports import exporting
from ranwm.reporting.terminal import number, print_table
from ranwm.runtime import progress, seeds
from ranwm.runtime.threads import Workers

SAMPLES = 40  # from a forecast
PLOTTED_PLANS = 400
GROUP_ONSET_S = 2  # the first seconds of an announced group
LARGE_BACKLOG_S = 1.0  # of a cell's nominal compute traffic


@exporting(reports.of_validation)
def validate(
    controllers: Named,
    scenario: str = "nominal",
    episodes: int = 32,
    states: int = 12,
    plans: int = 32,
    futures: int = 64,
    seed: int = seeds.VALIDATION,
    report: Path | None = None,
    csv: Path | None = None,
    threads: int | None = None,
    table: Path | None = None,
) -> dict[str, Any]:
    """Score each controller's model against the true simulator, on episodes under the tuned θ.

    Args:
        controllers: Shipped names, folders or module:object, each with a world model.
        scenario: A preset or a TOML file.
        episodes: Forecasts are scored at each of their seconds.
        states: In each episode, at which plans are ranked.
        plans: At each state: half near the tuned θ, half uniform.
        futures: Over which a plan's true cost is averaged.
        seed: Of the first episode.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        threads: Every core if unset.
    """
    (scene,), threads = load_scenarios([scenario]), thread_count(threads)
    unseen = seeds.episode_seeds(seed, episodes)
    counts = (
        min(whole_number("states", states, 1, 10_000), scene.control.episode_s),
        whole_number("plans", plans, 2, 4096),
        whole_number("futures", futures, 1, 100_000),
    )
    held_bytes = 64 * episodes * scene.control.episode_s * scene.layout.width
    capacity.refuse_past("bytes", held_bytes, capacity.MAX_BATCH_BYTES)
    planners = {}
    for name, controller in load_controllers(controllers).items():
        if not isinstance(controller, Planner):
            raise InputError(f"{name} has no learned world model to validate")
        controller.start(scene, unseen[:1])
        planners[name] = controller

    rows = {}
    probed: dict[object, Probes] = {}
    for name, planner in planners.items():
        tuned = planner.baseline or baseline(planner.rule)
        shape = (_horizon_s(planner, scene), planner.search.per_cell)
        key = (planner.rule, tuned.theta_for(scene).tobytes(), shape)
        if key not in probed:
            with progress.bar(f"true costs for {name}", counts[0]) as advance:
                probed[key] = probe(scene, unseen, tuned, *shape, counts, threads, advance)
        rows[name] = _score(planner, scene, probed[key], name, threads) | {
            "untuned": not planner.was_tuned_for(scene),
            "seen_seeds": seeds.overlap(unseen, planner.seen_seeds),
        }
    return {"scenario": scene.name, "episodes": episodes, "seed": seed, "controllers": rows}


def _hold(planner: Planner, scenario: Scenario, history: History, theta: np.ndarray) -> Forecast:
    """The forecast if θ stays as it is."""
    plans = np.tile(theta, (len(history.theta), 1, 2, 1, 1))
    return planner.model.forecast(planner.model.encode(disclosed(scenario), history), plans)


def _horizon_s(planner: Planner, scenario: Scenario) -> int:
    simulator = Simulator(scenario, [0], planner.rule)
    forecast = _hold(planner, scenario, simulator.history, simulator.rule.default)
    return forecast.mean("energy").shape[-2]


def _score(
    planner: Planner, scenario: Scenario, probes: Probes, name: str, threads: int
) -> dict[str, Any]:
    def work(episode: int) -> dict[Any, np.ndarray]:
        sums = _forecast_sums(planner, scenario, probes, episode)
        return sums | {"costs": _predicted_costs(planner, scenario, probes, episode)}

    by_episode = Workers(threads).tracked(f"scoring {name}", work, range(len(probes.futures)))
    predicted = np.stack([sums.pop("costs") for sums in by_episode])
    totals = {key: np.sum([sums[key] for sums in by_episode], axis=0) for key in by_episode[0]}
    true = probes.true_costs
    plotted = seeds.generator("plotted").permutation(true.size)[:PLOTTED_PLANS]
    picked = np.take_along_axis(true, predicted.argmin(-1)[..., None], axis=-1)[..., 0]
    return {
        "rank_correlation": float(forecast_metrics.rank_correlation(predicted, true).mean()),
        "regret": float((picked - true.min(-1)).mean()),
        "regret_of_chance": float((true.mean(-1) - true.min(-1)).mean()),
        "plan_costs": {
            label: (costs - costs.mean(-1, keepdims=True)).ravel()[plotted].round(4).tolist()
            for label, costs in (("true", true), ("predicted", predicted.astype(float)))
        },
        "xr_peak_ratio": _ratio(*totals["xr_peak"]),
        "ai_peak_ratio": _ratio(*totals["ai_peak"]),
        **_probabilistic(scenario, totals),
    }


def _predicted_costs(
    planner: Planner, scenario: Scenario, probes: Probes, episode: int
) -> np.ndarray:
    history = History(*(past[episode, probes.ranked_seconds] for past in probes.histories))
    context = planner.model.encode(disclosed(scenario), history)
    costs = planner.plan_costs(scenario, context, probes.plans[episode]).sum(-1).mean(0)
    return np.nan_to_num(costs, nan=1e30)


def _forecast_sums(
    planner: Planner, scenario: Scenario, probes: Probes, episode: int
) -> dict[Any, np.ndarray]:
    """For one episode: the peaks' sums, and each field's scores by second of the horizon."""
    history = History(*(past[episode] for past in probes.histories))
    forecast = _hold(planner, scenario, history, probes.theta)
    past, future = (
        scenario.layout.view(x) for x in (history.observations, probes.futures[episode])
    )
    sums: dict[Any, np.ndarray] = {"xr_peak": np.zeros(2), "ai_peak": np.zeros(2)}

    def add_peak(key: str, field: str, chosen: np.ndarray) -> None:
        mean = forecast.mean(field).mean(0)[:, 0]
        sums[key] += [mean[chosen].sum(), future[field][chosen].sum()]

    # A group counts if it was announced before the forecast: announcements end as it starts.
    announced = np.concatenate(
        [past["announced_sessions"][:, -1:], future["announced_sessions"]], 1
    )
    starts = (np.diff(announced, axis=1) < 0) & (np.minimum.accumulate(announced, 1)[:, :-1] > 0)
    onset = starts.copy()
    for lag in range(1, GROUP_ONSET_S):
        onset[:, lag:] |= starts[:, :-lag]
    if name := capacity.group_slice(scenario):
        add_peak("xr_peak", f"{name}.queue_mbit", onset)
    for name, item in scenario.slices.items():
        if item.kind == "compute":
            large = past[f"{name}.queue_mbit"][:, -1:] > LARGE_BACKLOG_S * item.nominal_mbit_per_s
            add_peak("ai_peak", f"{name}.queue_mbit", np.broadcast_to(large, onset.shape))

    if isinstance(forecast, Distributions):
        rng = seeds.generator("scores", episode)
        for field in scenario.layout.targets:
            truth = future[field.name][:, None]
            samples = forecast.sample(field.name, SAMPLES, rng)
            parts = (
                forecast.log_likelihood(field.name, truth),
                forecast_metrics.crps(samples, truth),
                np.abs(past[field.name][:, None, -1:] - truth),
                np.ones(truth.shape),
                *forecast_metrics.covered(samples, truth, rng),
            )
            sums[field.name] = np.stack([part.sum((0, 1, 3), dtype=float) for part in parts])
    return sums


def _probabilistic(scenario: Scenario, totals: dict[Any, np.ndarray]) -> dict[str, Any]:
    groups = defaultdict(list)
    for field in scenario.layout.targets:
        if field.name in totals:
            groups[field.group].append(totals[field.name])
    if not groups:
        return {"log_likelihood": None, "coverage90": None, "crps_skill": None, "groups": {}}

    def pooled(sums: np.ndarray) -> dict[str, float | None]:
        """Skill is taken field by field, since their units differ, and then averaged."""
        likelihood, crps, persistence, count, *_, covered = sums.sum(-1).T
        moving = persistence > 0
        return {
            "log_likelihood": _ratio(likelihood.sum(), count.sum()),
            "coverage90": _ratio(covered.sum(), count.sum()),
            "crps_skill": _ratio((1 - crps[moving] / persistence[moving]).sum(), moving.sum()),
        }

    stacked = {group: np.stack(sums) for group, sums in groups.items()}
    everything = np.concatenate(list(stacked.values()))
    count, *covered = everything.sum((0, 2))[-len(forecast_metrics.LEVELS) - 1 :]
    return pooled(everything) | {
        "calibration": [float(inside / count) for inside in covered],
        "groups": {
            group: pooled(sums)
            | {"by_second": [pooled(s[..., None]) for s in np.moveaxis(sums, -1, 0)]}
            for group, sums in stacked.items()
        },
    }


def _ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def show(result: dict[str, Any]) -> None:
    columns = reports.VALIDATION_COLUMNS
    rows = result["controllers"]
    print_table(
        f"{result['scenario']}: {result['episodes']} episodes from seed {result['seed']}",
        ["controller", *columns.values()],
        [[name, *(number(row[key], ".3f") for key in columns)] for name, row in rows.items()],
    )
    for name, row in rows.items():
        if row["untuned"]:
            print(f"{name} was not trained on this scenario")
        if row["seen_seeds"]:
            print(f"{name} was trained on some of these seeds")
        if row["groups"]:
            horizon_s = len(next(iter(row["groups"].values()))["by_second"])
            print_table(
                f"{name}, by seconds ahead",
                ["fields", "score", *(str(second + 1) for second in range(horizon_s))],
                [
                    [group, key, *(number(second[key]) for second in scored["by_second"])]
                    for group, scored in row["groups"].items()
                    for key in scored["by_second"][0]
                ],
            )


if __name__ == "__main__":
    cli.run(validate, show)
