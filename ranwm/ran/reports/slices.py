"""What each slice got under each controller: the figures and tables of `evaluate` that say so."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ransim_fast import Scenario
from ranwm.ran.latency import CURVE_PERCENTS
from ranwm.ran.reports.comparison import TARGET_NOTE, VIOLATIONS_NOTE, Rows, slices_with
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
OUTLIER = 20  # times as far from a target as the nearest controller, or as 100% is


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
    with_jobs, served = slices_with(rows, "on_time"), slices_with(rows, "mbit_per_s")

    def on_time(row: Any, own: str) -> Estimate:
        return Estimate(row["on_time"][own], row["on_time_ci95"][own])

    def delivered(row: Any, own: str) -> Estimate:
        return Estimate(row["mbit_per_s"][own])

    return [
        _by_slice(
            "Jobs on time", Axis("share of jobs", percent=True), rows, with_jobs, on_time, "points"
        ),
        _by_slice("Throughput", Axis("Mbit/s in a cell"), rows, served, delivered),
        *(f for own in with_jobs for f in _latency(rows, own, part["deadlines_ms"][own])),
    ]


def target_figures(rows: Rows) -> list[Figure]:
    """Of one scenario. Each target has a scale of its own, as 99.9% is lost beside 80%."""
    promised, windows = (
        [*next(iter(rows.values()))["sla"]],
        Axis("share of windows", True, from_zero=True),
    )
    violations = _by_slice(
        "Violations",
        windows,
        rows,
        promised,
        lambda row, own: Estimate(row["sla"][own]["violations"]),
    )
    return [
        *(_against_target(rows, own) for own in promised),
        replace(violations, notes=[VIOLATIONS_NOTE]),
    ]


def _against_target(rows: Rows, slice_name: str) -> Figure:
    """A share far below the target goes in a note, where it cannot squeeze the others."""
    slas = {label: rows[name]["sla"][slice_name] for name, label in labels(rows).items()}
    first = next(iter(slas.values()))
    target, is_share = first["target"], first["metric"] == "on_time"
    gaps = {k: target - sla["achieved"] for k, sla in slas.items() if sla["achieved"] is not None}
    reach = OUTLIER * (max(min(map(abs, gaps.values()), default=0), 1 - target) or 1)
    far = [label for label, gap in gaps.items() if is_share and gap > reach]
    groups = {
        label: {} if label in far else {slice_name: Estimate(sla["achieved"], sla["achieved_ci95"])}
        for label, sla in slas.items()
    }
    title = f"{slice_name} against its target" + ", with 95% intervals" * bool(
        first["achieved_ci95"]
    )
    y = Axis("share of jobs on time", percent=True) if is_share else Axis("mean Mbit/s of a user")
    figure = by_category(
        title, "slice", y, groups, "points" if is_share else "bars", {slice_name: target}
    )
    below = [f"{label} lies below the axis, at {slas[label]['achieved']:.2%}." for label in far]
    return replace(figure, notes=[*below, TARGET_NOTE])


def _by_slice(
    title: str,
    y: Axis,
    rows: Rows,
    slices: list[str],
    estimate: Callable[[Any, str], Estimate],
    kind: Kind = "bars",
) -> Figure:
    groups = {
        label: {own: estimate(rows[k], own) for own in slices} for k, label in labels(rows).items()
    }
    drawn = by_category(title, "slice", y, groups, kind)
    return replace(drawn, title=title + ", with 95% intervals" * any(s.low for s in drawn.series))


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
