"""RAN tapes as the player's charts. A place is 0 for the network, or a cell's number plus one."""

from collections.abc import Mapping

import numpy as np

from ransim_fast import Rule
from ranwm.ran.player.tape import Tape, shown_sums, with_total
from ranwm.reporting.figures import DASHES, DOTTED, SOLID, colour
from ranwm.reporting.player import Chart, Line, rounded

FORECAST_NOTE = "Dashed: the forecast made at the cursor. Shaded: its 90% band."
PENDING_NOTE = "A command is pending until the control delay has passed."


def cost_chart(totals: Mapping[str, np.ndarray], place: int) -> Chart:
    """`totals` has each controller's running cost, (steps, places)."""
    lines = [
        Line(name, colour(index), rounded(paid[:, place], 2), DASHES[index % len(DASHES)])
        for index, (name, paid) in enumerate(totals.items())
    ]
    return Chart("Running cost on this seed", "cost", lines, "Lower is better.")


def charts_of(tape: Tape, place: int) -> list[Chart]:
    """Those of one controller."""
    scenario, rule = tape.scenario, Rule.named(tape.rule_name, tape.scenario)

    def mean(by_cell: np.ndarray) -> np.ndarray:
        return by_cell[:, place - 1] if place else by_cell.mean(1)

    def commands(title: str, unit: str, parts: Mapping[str, str], note: str = "") -> Chart:
        stages = {"effective": ("in effect", SOLID), "pending": ("pending", DOTTED)}
        lines = [
            Line(f"{name} {word}", colour(i), rounded(mean(tape.field(f"{stage}.{part}")), 2), dash)
            for i, (name, part) in enumerate(parts.items())
            for stage, (word, dash) in stages.items()
        ]
        return Chart(title, unit, lines, note)

    components = [
        Line(part, colour(index), rounded(paid[:, place], 2))
        for index, (part, paid) in enumerate(tape.running_costs().items())
    ]
    parameters = [
        Line(own.name, colour(index), rounded(theta, 2), lane=(own.low, own.high))
        for index, (own, theta) in enumerate(zip(rule.parameters, mean(tape.theta).T, strict=True))
    ]
    shares = {name: f"{name}_share" for name in scenario.slices}
    charts = [
        Chart("Running cost by component", "cost", components),
        _forecast_chart("Queues", "Mbit", tape, "queues", place, digits=2),
        _forecast_chart("Late or dropped jobs", "jobs a second", tape, "missed", place, digits=0),
        *_handover_charts(tape, place),
        commands("Radio shares", "share of the band", shares, PENDING_NOTE),
        Chart(
            f"θ of the {rule.name.rpartition('/')[-1]} rule",
            "",
            parameters,
            "Each strip spans its parameter's range.",
        ),
        commands("Transmit power", "dB from full", {"power": "power_db"}),
    ]
    if any(item.kind == "compute" for item in scenario.slices.values()):
        charts.append(commands("Offload to the cloud", "share of jobs", {"offload": "offload"}))
    return [chart for chart in charts if chart.lines]


def _forecast_chart(title: str, unit: str, tape: Tape, sums: str, place: int, digits: int) -> Chart:
    """No forecast is shown where the planner itself would not trust it."""
    is_trusted = with_total(tape.handed_over)[:, place] == 0
    lines = []
    for name, fields in shown_sums(tape.scenario)[sums].items():
        values = with_total(np.sum([tape.field(field) for field in fields], axis=0))[:, place]
        forecasts = [
            {part: rounded(own[:, place], digits) for part, own in made[fields].items()}
            if made and trusted
            else None
            for made, trusted in zip(tape.forecasts, is_trusted, strict=True)
        ]
        shade, shown = colour(list(tape.scenario.slices).index(name)), rounded(values, digits)
        lines.append(Line(name, shade, shown, forecasts=forecasts if any(forecasts) else None))
    return Chart(title, unit, lines, FORECAST_NOTE * any(line.forecasts for line in lines))


def _handover_charts(tape: Tape, place: int) -> list[Chart]:
    if not tape.handed_over.any():
        return []
    line = Line("left to the rule", "wine", rounded(with_total(tape.handed_over)[:, place], 0))
    note = "The planner hands a cell to its rule while the cell's inputs are unlike its training."
    return [Chart("Hand-overs", "cells", [line], note)]
