"""RAN tapes as the player's charts. A place is 0 for the network, or a cell's number plus one."""

from collections.abc import Mapping

import numpy as np

from ransim_fast import Rule
from ranwm.ran.player.tape import Tape, shown_sums, with_total
from ranwm.ran.targets.service import WINDOW_S, targets_of
from ranwm.reporting.figures import DOTTED, SOLID, colour
from ranwm.reporting.player import Chart, Line, compared, decimals_for, rounded

FORECAST_NOTE = "Dashed: the forecast made at the cursor. Shaded: its 90% band."
PENDING_NOTE = "A command is pending until the control delay has passed."


def cost_chart(totals: Mapping[str, np.ndarray], place: int) -> Chart:
    """`totals` has each controller's running cost, (steps, places)."""
    lines = compared({name: paid[:, place] for name, paid in totals.items()})
    return Chart("Running cost on this seed", "cost", lines, "Lower is better.")


def target_charts(tapes: Mapping[str, Tape], place: int) -> list[Chart]:
    """Every controller against each slice's target."""
    scenario = next(iter(tapes.values())).scenario
    steps = scenario.steps(WINDOW_S)

    def lately(by_cell: np.ndarray) -> np.ndarray:
        return np.convolve(with_total(by_cell)[:, place], np.ones(steps))[: len(by_cell)]

    charts = []
    for name, target in targets_of(scenario).items():
        title, unit, scale = f"{name} jobs on time", "% of jobs", 100
        if name in scenario.layout.buffers:
            title, unit, scale = f"{name} throughput", "Mbit/s a user", 1
        with np.errstate(invalid="ignore"):  # where no job ended
            values = {k: np.divide(*map(lately, tape.service(name))) for k, tape in tapes.items()}
        lines = compared({k: scale * own for k, own in values.items()}, digits=3)
        level = round(scale * target.value, 8)
        note = f"The mean over the last {WINDOW_S} s{' and all cells' * (not place)}."
        charts.append(Chart(f"{title}, against its target", unit, lines, note, level))
    return charts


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
        Line(part, colour(index), rounded(paid[:, place]))
        for index, (part, paid) in enumerate(tape.running_costs().items())
    ]
    parameters = [
        Line(own.name, colour(index), rounded(theta, 2), lane=(own.low, own.high))
        for index, (own, theta) in enumerate(zip(rule.parameters, mean(tape.theta).T, strict=True))
    ]
    mbit_per_s = tape.delivered_mbit / scenario.control.period_s
    delivered = [
        Line(name, colour(index), rounded(with_total(mbit_per_s[..., index])[:, place]))
        for index, name in enumerate(scenario.slices)
    ]
    shares = {name: f"{name}_share" for name in scenario.slices}
    charts = [
        Chart("Running cost by component", "cost", components),
        _forecast_chart("Queues", "Mbit", tape, "queues", place),
        _forecast_chart("Late or dropped jobs", "jobs a second", tape, "missed", place),
        *_handover_charts(tape, place),
        Chart("Throughput", "Mbit/s delivered", delivered),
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


def _forecast_chart(title: str, unit: str, tape: Tape, sums: str, place: int) -> Chart:
    """No forecast is shown where the planner itself would not trust it."""
    is_trusted = with_total(tape.handed_over)[:, place] == 0
    are_counts = sums == "missed"
    per = tape.scenario.control.period_s if are_counts else 1  # a count becomes a rate
    lines = []
    for name, fields in shown_sums(tape.scenario)[sums].items():
        values = with_total(np.sum([tape.field(field) for field in fields], axis=0))[:, place]
        digits = 0 if are_counts else decimals_for(values)
        forecasts = [
            {part: rounded(own[:, place] / per, digits) for part, own in made[fields].items()}
            if made and trusted
            else None
            for made, trusted in zip(tape.forecasts, is_trusted, strict=True)
        ]
        shade, shown = colour(list(tape.scenario.slices).index(name)), rounded(values / per, digits)
        lines.append(Line(name, shade, shown, forecasts=forecasts if any(forecasts) else None))
    return Chart(title, unit, lines, FORECAST_NOTE * any(line.forecasts for line in lines))


def _handover_charts(tape: Tape, place: int) -> list[Chart]:
    if not tape.handed_over.any():
        return []
    line = Line("left to the rule", "wine", rounded(with_total(tape.handed_over)[:, place], 0))

    return [Chart("Hand-overs", "cells", [line], " ".join(tape.handed_over_because))]
