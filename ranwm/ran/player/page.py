"""Records each controller on each scenario, and makes the page that plays them."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from ransim_fast import Scenario, sites
from ransim_fast.errors import refuse_past, require_distinct
from ransim_fast.scenario import STUDY_CELLS
from ranwm.ran.control import briefing
from ranwm.ran.control.baselines import BASELINES, baseline
from ranwm.ran.control.controller import Controller
from ranwm.ran.player.charts import charts_of, cost_chart, target_charts
from ranwm.ran.player.tape import Tape, record_tape
from ranwm.ran.reports.comparison import cost_table, target_tables, verdict
from ranwm.ran.reports.evaluation import verdict_of
from ranwm.ran.reports.glossary import description_of, terms_with
from ranwm.ran.targets import service
from ranwm.reporting.figures import colour
from ranwm.reporting.marks import footnotes, labels, short_names
from ranwm.reporting.player import Run, Scene, Summary, player_page, rounded, rounded_m
from ranwm.reporting.report import caption, with_changes
from ranwm.reporting.statistics import paired_gain
from ranwm.runtime import seeds
from ranwm.runtime.parallel.local import Workers

MAX_CELL_STEPS = 100_000  # over all the episodes of a page; each takes about 1 kB
SYMBOLS = "●■▲◆"  # as map.js draws the slices
GIST = "Cost prices missed traffic, energy and cloud use. All controllers meet the same traffic."


def recorded_page(
    chosen: Mapping[str, Controller],
    scenarios: Sequence[Scenario],
    seed: int,
    threads: int | None,
    evaluation: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] = frozendict(),
) -> bytes:
    """The shipped rules run beside those chosen. `evaluation` is a result of `evaluate` to show."""
    paired = seeds.episode_seeds(seed, 1)
    require_distinct("scenario", [scene.name for scene in scenarios])
    size = len(chosen) * sum(scene.cells * scene.episode_steps for scene in scenarios)
    refuse_past("cell-steps in one page", size, MAX_CELL_STEPS)
    rules = {BASELINES.get(rule, rule): baseline(rule) for rule in (*BASELINES, "needs")}
    everyone = rules | dict(chosen)
    jobs = [(scene, name) for scene in scenarios for name in everyone]
    for scene, name in jobs:  # refuse a misfit before the long part
        briefing.start(everyone[name], scene, paired)
    recorded = iter(
        Workers(threads).tracked(
            "recording", lambda job: record_tape(everyone[job[1]], job[0], seed), jobs
        )
    )
    scenes = [
        _scene({name: next(recorded) for name in everyone}, everyone, list(chosen), paired, changes)
        for _ in scenarios
    ]
    descriptions = {name: description_of(controller) for name, controller in everyone.items()}
    evidence = None
    if evaluation:
        descriptions = evaluation["descriptions"] | descriptions
        rows = evaluation["controllers"]
        table = cost_table(caption(evaluation["scenario"], evaluation), rows)
        evidence = Summary(verdict_of(evaluation), footnotes(rows), [table])
    title, painter = "Controlling a sliced RAN", files("ranwm.ran.player") / "map.js"
    return player_page(title, GIST, scenes, terms_with(descriptions), painter, evidence=evidence)


def _scene(
    tapes: dict[str, Tape],
    controllers: dict[str, Controller],
    played: list[str],
    paired: range,
    changes: Mapping[str, Any],
) -> Scene:
    first = next(iter(tapes.values()))
    scenario, seed = first.scenario, paired[0]
    totals = {name: np.sum([*tape.running_costs().values()], 0) for name, tape in tapes.items()}
    costs = {name: running[-1, :1] for name, running in totals.items()}  # the network's, at the end
    rows = {
        name: {
            "cost": costs[name].item(),
            "episode_costs": costs[name],
            "gain": paired_gain(costs[name], next(iter(costs.values())))[0],
            "gain_ci95": None,
            **_service(tape),
            "handed_over": tape.handed_over.mean(),
            "handed_over_because": tape.handed_over_because,
            "is_constant": controllers[name].is_constant,
            "untuned": not controllers[name].was_tuned_for(scenario),
            "seen_seeds": seeds.overlap(paired, controllers[name].seen_seeds),
        }
        for name, tape in tapes.items()
    }
    title = with_changes(scenario.name, changes)
    about = f"{title}: the episode of seed {seed}"
    summary = Summary(
        verdict(rows, f"In the episode below ({title}, seed {seed})"),
        footnotes(rows),
        [cost_table(about, rows), *target_tables(about, rows)],
    )
    places, short = range(scenario.cells + 1), short_names(rows)
    marked = labels(rows)
    paid = {label: totals[name] for name, label in marked.items()}
    labelled = {label: tapes[name] for name, label in marked.items()}
    return Scene(
        title,
        seed,
        summary,
        ["all cells", *(f"cell {cell}" for cell in range(scenario.cells))],
        [[cost_chart(paid, place), *target_charts(labelled, place)] for place in places],
        [
            Run(
                short[name],
                _map(tapes[name]),
                [charts_of(tapes[name], at) for at in places],
                marked[name],
            )
            for name in played
        ],
        _ground(first),
        _key(first, any(tapes[name].handed_over.any() for name in played)),
        scenario.control.period_s,
    )


def _service(tape: Tape) -> dict[str, Any]:
    """These keys as `evaluate` gives them."""
    scenario, episode = tape.scenario, (tape.observations[None], tape.overdue[None])
    sla = service.sla(scenario, *episode)
    on_time = {
        name: service.achieved([service.service_of(scenario, name, *episode)], is_share=True)[0]
        for name in scenario.slices
        if name not in scenario.layout.buffers
    }
    missed = [name for name, own in sla.items() if not own["met"]]
    return {"on_time": on_time, "sla": sla, "missed_targets": missed}


def _ground(tape: Tape) -> dict[str, Any]:
    """What no controller can change."""
    scenario, cells_m = tape.scenario, sites.centres_m(tape.scenario)
    boxes_m, shifts_m = sites.home_boxes_m(scenario), sites.wrap_shifts_m(scenario)
    south_west_m, north_east_m = boxes_m[:, :2].min(0), boxes_m[:, 2:].max(0)
    gaps_m = np.linalg.norm(cells_m[:, None] - cells_m, axis=-1)
    across_m = (north_east_m - south_west_m).min()
    return {
        "sites_m": rounded_m(sites.positions_m(scenario), across_m),
        "cells_m": rounded_m(cells_m, across_m),
        "shifts_m": rounded_m(np.c_[shifts_m.real, shifts_m.imag], across_m),
        "hall_m": sites.hall_m(scenario),
        "spacing_m": float(gaps_m[gaps_m > 0].min(initial=(boxes_m[:, 2] - boxes_m[:, 0]).max())),
        "extent_m": [*south_west_m.tolist(), *north_east_m.tolist()],
        "colours": [colour(index) for index in range(len(scenario.slices))],
        "users": [
            rounded_m(now[["x_m", "y_m", "cell", "slice"]].tolist(), across_m) for now in tape.users
        ],
    }


def _map(tape: Tape) -> dict[str, Any]:
    scenario, cloud = tape.scenario, None
    if _has_gpus(scenario):
        jobs = tape.field("cloud.jobs").ravel()
        sharing = tape.field("cloud.wait_s").ravel() * scenario.cells / scenario.cloud.job_s
        cloud = {"jobs": rounded(jobs, 0), "tenants": rounded(sharing / STUDY_CELLS - jobs, 0)}
    cells = {
        "load": tape.field("utilization"),
        "power_db": tape.field("effective.power_db"),
        "edge_jobs": tape.field("edge_jobs"),
        "announced": tape.field("announced_sessions"),
        "handed_over": tape.handed_over,
    }
    return {"cells": {name: rounded(values, 2) for name, values in cells.items()}, "cloud": cloud}


def _key(tape: Tape, has_handovers: bool) -> list[tuple[str, str, str]]:
    scenario, has_groups = tape.scenario, bool(tape.field("announced_sessions").any())
    return [
        *((SYMBOLS[i % 4], colour(i), f"{own} user") for i, own in enumerate(scenario.slices)),
        ("—", "grey", "to its cell" + ", or its nearest copy" * bool(scenario.network.wraparound)),
        *[("◀", "blue", "a sector, from its site")] * bool(sites.aims(scenario).any()),
        ("◔", "ink", "ring: cell load"),
        ("●", "orange", "fill: power"),
        *[("▮", "pink", "jobs at a GPU")] * _has_gpus(scenario),
        *[("◌", "blue", "a group of users is announced")] * has_groups,
        *[("□", "wine", "left to the rule")] * has_handovers,
    ]


def _has_gpus(scenario: Scenario) -> bool:
    return any(item.kind == "compute" for item in scenario.slices.values())
