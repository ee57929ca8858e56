"""What each slice got under each controller: the figures and tables of `evaluate` that say so."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ransim_fast import Scenario
from ranwm.ran.latency import CURVE_PERCENTS
from ranwm.ran.reports.comparison import VIOLATIONS_NOTE, Rows, slices_with
from ranwm.reporting.figures import (
    Axis,
    Estimate,
    Figure,
    Kind,
    Series,
    by_category,
    lines,
    log_axis,
)
from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import Table
from ranwm.reporting.terminal import number

LATENCY_NOTE = "A dropped job counts at the age when it was dropped."


def deadlines_ms(scenarios: Sequence[Scenario]) -> dict[str, list[float]]:
    """By slice that has jobs, each deadline that the scenarios give it."""
    found = defaultdict(set)
    for scenario in scenarios:
        for name, item in scenario.slices.items():
            if name not in scenario.layout.buffers:
                found[name].add(1e3 * item.deadline_s)
    return {name: sorted(own) for name, own in found.items()}


def slice_figures(part: Mapping[str, Any]) -> list[Figure]:
    """Of one scenario's result, or the pooled result of scenarios that are alike."""
    rows = part["controllers"]
    names, promised = labels(rows), next(iter(rows.values()))["sla"]
    rated = [own for own, sla in promised.items() if sla["metric"] == "mbit_per_s"]
    with_jobs = slices_with(rows, "on_time")

    def figure(
        title: str,
        y: Axis,
        slices: list[str],
        estimate: Callable[[Any, str], Estimate],
        kind: Kind = "bars",
        shows_targets: bool = False,
    ) -> Figure:
        groups = {names[k]: {own: estimate(row, own) for own in slices} for k, row in rows.items()}
        targets = {own: sla["target"] for own, sla in promised.items() if shows_targets}
        drawn = by_category(title, "slice", y, groups, kind, targets)
        has_intervals = any(series.low for series in drawn.series)
        return replace(drawn, title=title + ", with 95% intervals" * has_intervals)

    def on_time(row: Any, own: str) -> Estimate:
        return Estimate(row["on_time"][own], row["on_time_ci95"][own])

    def rate(row: Any, own: str) -> Estimate:
        return Estimate(row["sla"][own]["achieved"], row["sla"][own]["achieved_ci95"])

    def violations(row: Any, own: str) -> Estimate:
        return Estimate(row["sla"][own]["violations"])

    def delivered(row: Any, own: str) -> Estimate:
        return Estimate(row["mbit_per_s"][own])

    jobs, windows = (
        Axis("share of jobs", percent=True),
        Axis("share of windows", True, from_zero=True),
    )
    return [
        figure("Jobs on time", jobs, with_jobs, on_time, "points", shows_targets=True),
        # On a scale of its own, since a target of 99.9% is lost beside a slice at 80%.
        *(
            figure(f"{own} against its target", jobs, [own], on_time, "points", shows_targets=True)
            for own in promised
            if own in with_jobs and len(with_jobs) > 1
        ),
        figure("Rate against its target", Axis("Mbit/s a user"), rated, rate, shows_targets=True),
        replace(figure("Violations", windows, [*promised], violations), notes=[VIOLATIONS_NOTE]),
        figure("Throughput", Axis("Mbit/s in a cell"), slices_with(rows, "mbit_per_s"), delivered),
        *(f for own in with_jobs for f in _latency(rows, own, part["deadlines_ms"][own])),
    ]


def slice_tables(about: str, rows: Rows) -> list[Table]:
    with_jobs = slices_with(rows, "on_time")
    latency = [_latency_table(about, rows, with_jobs)] if with_jobs else []
    return [_throughput_table(about, rows), *latency]


def _throughput_table(about: str, rows: Rows) -> Table:
    names, slices = labels(rows), list(next(iter(rows.values()))["mbit_per_s"])
    cells = [
        [names[name], *(number(row["mbit_per_s"][own], ",.3f") for own in slices)]
        for name, row in rows.items()
    ]
    title = f"Mbit/s delivered in a cell, on {about}"
    return Table(title, ["controller", *slices], cells, footnotes(rows))


def _latency(rows: Rows, slice_name: str, deadlines_ms: list[float]) -> list[Figure]:
    """The whole distribution, and then its tail."""
    names, within, beyond = labels(rows), {}, {}
    for name, row in rows.items():
        curve = zip(row["latency_curve_ms"][slice_name], CURVE_PERCENTS, strict=True)
        known = [(ms, percent / 100) for ms, percent in curve if ms is not None]
        within[names[name]] = [ms for ms, _ in known], [share for _, share in known]
        # Jobs are dropped at one age, and the sheer fall there would squeeze the rest.
        known = known[: 2 + sum(ms < known[-1][0] / 1.02 for ms, _ in known)]
        beyond[names[name]] = [ms for ms, _ in known], [1 - share for _, share in known]
    x = log_axis("latency, ms", [*deadlines_ms, *(ms for own, _ in within.values() for ms in own)])
    cumulative = Axis("cumulative share of jobs", percent=True, range=(0, 1.02))
    tail_shares = [1, *(share for _, own in beyond.values() for share in own)]
    tail = log_axis("share of slower jobs", tail_shares, percent=True)
    return [
        Figure(title, x, y, lines(curves), [LATENCY_NOTE]).with_series(
            *(Series(f"deadline, {ms:,g} ms", [ms, ms], y.range or ()) for ms in deadlines_ms)
        )
        for title, y, curves in (
            (f"Latency of {slice_name} jobs", cumulative, within),
            (f"The slowest {slice_name} jobs", tail, beyond),
        )
    ]


def _latency_table(about: str, rows: Rows, slices: list[str]) -> Table:
    names = labels(rows)
    percentiles = next(iter(rows.values()))["latency_ms"][slices[0]]
    header = ["slice", "controller", *(key.replace("p999", "p99.9") for key in percentiles)]
    cells = [
        [own, names[name], *(number(ms, ",.2f") for ms in row["latency_ms"][own].values())]
        for own in slices
        for name, row in rows.items()
    ]
    notes = [LATENCY_NOTE, *footnotes(rows)]
    return Table(f"Percentiles of latency in ms, on {about}", header, cells, notes, named_columns=2)
