"""RAN tapes as the player's maps and charts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ransim_fast import Rule, cost, sites
from ransim_fast.scenario import STUDY_CELLS
from ranwm.ran.player.tape import Tape, shown_sums, with_total
from ranwm.reporting.page import colour, rounded, series_of

SYMBOLS = "●■▲◆"  # as maps.js draws the slices
BLACK = 6  # in the palette
FORECAST_NOTE = "Dashed: the forecast made at the cursor, with its 90% band."


def scene_of(tape: Tape) -> dict[str, Any]:
    """What no controller can change."""
    scenario, sites_m = tape.scenario, sites.positions_m(tape.scenario)
    reach_m = scenario.users.radius_m
    gaps_m = np.linalg.norm(sites_m[:, None] - sites_m, axis=-1)
    return {
        "sites_m": rounded(sites_m, 0),
        "spacing_m": float(gaps_m[gaps_m > 0].min(initial=2 * reach_m)),
        "extent_m": rounded([*sites_m.min(0) - reach_m, *sites_m.max(0) + reach_m], 0),
        "colours": [colour(index) for index in range(len(scenario.slices))],
        "users": [rounded(now[["x_m", "y_m", "cell", "slice"]].tolist(), 0) for now in tape.users],
    }


def map_of(tape: Tape, scene_index: int, name: str) -> dict[str, Any]:
    scenario = tape.scenario
    fields = scenario.layout.view(tape.observations)
    shown = ("utilization", "effective.power_db", "edge_jobs", "announced_sessions")
    cloud = None
    if any(item.kind == "compute" for item in scenario.slices.values()):
        sharing = fields["cloud.wait_s"] * scenario.cells / (scenario.cloud.job_s * STUDY_CELLS)
        cloud = rounded(np.c_[fields["cloud.jobs"], sharing - fields["cloud.jobs"]], 0)
    return {
        "kind": "ran",
        "title": f"{scenario.name} under {name}",
        "scene": scene_index,
        "cells": rounded(np.stack([fields[field] for field in shown], axis=-1), 2),
        "cloud": cloud,
        "key": [
            *((SYMBOLS[i % 4], colour(i), f"{own} user") for i, own in enumerate(scenario.slices)),
            ("—", "#aeb6c2", "to its cell"),
            ("◔", "#1d2430", "ring: cell load"),
            ("●", "#ffc33c", "fill: power"),
            ("▮", "#CC79A7", "jobs at a GPU"),
            ("◌", "#0072B2", "group announced"),
        ],
    }


def charts_of(
    tape: Tape, name: str, baselines: Mapping[str, Tape], place: int
) -> list[dict[str, Any]]:
    """`place` is 0 for the whole network, or a cell's number plus one."""
    scenario = tape.scenario
    fields = scenario.layout.view(tape.observations)

    def mean(by_cell: np.ndarray) -> np.ndarray:
        return by_cell[:, place - 1] if place else by_cell.mean(1)

    def forecast(title: str, unit: str, group: str, digits: int) -> dict[str, Any]:
        series = []
        for i, (own, summed) in enumerate(
            zip(scenario.slices, shown_sums(scenario)[group], strict=True)
        ):
            values = with_total(np.sum([fields[field] for field in summed], axis=0))[:, place]
            series.append(series_of(own, i, values, digits))
            if tape.forecasts:
                series[-1]["forecasts"] = rounded(tape.forecasts[summed][..., place], digits)
        return {
            "title": title,
            "unit": unit,
            "series": series,
            "note": FORECAST_NOTE * bool(tape.forecasts),
        }

    def commands(title: str, unit: str, parts: Mapping[str, str]) -> dict[str, Any]:
        series = [
            series_of(f"{label} {word}", i, mean(fields[f"{stage}.{part}"]), 2, stage == "pending")
            for i, (label, part) in enumerate(parts.items())
            for stage, word in (("effective", "in effect"), ("pending", "pending"))
        ]
        return {"title": title, "unit": unit, "series": series}

    def running(of: Tape) -> dict[str, np.ndarray]:
        parts = cost.stage_cost(scenario, of.observations.astype(float))
        return {part: with_total(paid)[:, place].cumsum() for part, paid in parts.items()}

    rule = Rule.named(tape.rule_name, scenario)
    theta = mean(tape.theta)
    totals = {
        own: np.sum(list(running(of).values()), axis=0)
        for own, of in {name: tape, **baselines}.items()
    }
    return [
        forecast("Queues", "Mbit", "queues", 2),
        forecast("Late or dropped jobs", "jobs a second", "missed", 0),
        {
            "title": "Running cost on this seed",
            "unit": "cost",
            "series": [
                series_of(own, i + 2 if i else BLACK, paid, 2, i > 0)
                for i, (own, paid) in enumerate(totals.items())
            ],
        },
        {
            "title": "Running cost by component",
            "unit": "cost",
            "series": [
                series_of(part, i, paid, 2) for i, (part, paid) in enumerate(running(tape).items())
            ],
        },
        commands(
            "Radio shares", "share of the band", {own: f"{own}_share" for own in scenario.slices}
        ),
        {
            "title": f"θ of the {rule.name} rule",
            "unit": "each in its box",
            "series": [
                series_of(own.name, i, theta[:, i], 2)
                | {"lane": [own.low, own.high, rule.size - 1 - i]}
                for i, own in enumerate(rule.parameters)
            ],
        },
        commands("Transmit power", "dB from full", {"power": "power_db"}),
        commands("Offload to the cloud", "share of jobs", {"offload": "offload"}),
    ]
