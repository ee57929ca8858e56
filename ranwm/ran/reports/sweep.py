"""The report of `sweep`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ranwm.ran.reports.comparison import TARGET_NOTE, VIOLATIONS_NOTE, share
from ranwm.ran.reports.glossary import terms_with
from ranwm.ran.targets.service import Target
from ranwm.reporting.figures import (
    DASHES,
    Axis,
    Estimate,
    Figure,
    Series,
    category_axis,
    estimated,
    styled,
    whole_axis,
)
from ranwm.reporting.marks import MARKED_HANDOVER, marked, marks_of, short_names
from ranwm.reporting.report import Report, Table, caption, counted, with_interval
from ranwm.reporting.statistics import paired_gain
from ranwm.reporting.terminal import number

MAX_LINES = 12  # in one figure
LISTS = ("episode_costs", "handed_over_because")  # of a row's keys; the CSV file leaves them out
Row = dict[str, Any]


class Metric(NamedTuple):
    key: str  # of a row
    title: str
    y: Axis
    target_key: str = ""
    note: str = ""


def of_sweep(result: dict[str, Any]) -> Report:
    rows = [row | {"missed_targets": _missed_targets(row)} for row in result["rows"]]
    keys, names = result["keys"], short_names(result["descriptions"])
    first = names[rows[0]["controller"]]
    with_intervals = ", with 95% intervals" * (result["episodes"] > 1)
    metrics = [
        Metric("cost", f"Cost{with_intervals}", Axis("cost of an episode", from_zero=True)),
        Metric("gain", f"Gain over {first}{with_intervals}", Axis("cost saved", percent=True)),
        *_slice_metrics(rows),
    ]
    retuned = ", with each fixed rule tuned afresh for it" * result["retuned"]
    about = f"{caption(result['scenario'], result)} at each point{retuned}"
    method = f"Gains are over {first}." + " In brackets: 95% intervals." * bool(with_intervals)
    notes = [method, *[TARGET_NOTE, VIOLATIONS_NOTE] * bool(_slices(rows, "sla_target"))]
    warnings = _warnings(rows, result["left_out"], names) + result["hopeless"]
    header = list(dict.fromkeys(key for row in result["rows"] for key in row if key not in LISTS))
    return Report(
        f"{', '.join(keys)} on {result['scenario']}",
        f"{about}.",
        [figure for metric in metrics for figure in _figures(rows, keys, names, metric)],
        [_table(rows, keys, names, about, notes + warnings)],
        warnings,
        _verdict(rows, keys, names),
        terms=terms_with(result["descriptions"]),
        numbers=[header, *([row.get(key) for key in header] for row in rows)],
    )


def _verdict(rows: list[Row], keys: list[str], names: dict[str, str]) -> str:
    """Who cost least at which points, and by how much less than the next best there."""
    points, wins = defaultdict(list), defaultdict(list)
    for row in rows:
        points[_setting(row, keys)].append(row)
    for setting, own in points.items():
        if len(ranked := sorted(own, key=lambda row: row["cost"])[:2]) > 1:
            gain, ends = paired_gain(*(np.array(row["episode_costs"]) for row in ranked))
            wins[ranked[0]["controller"] if gain else ""].append((setting, ranked[0], gain, ends))
    words = []
    for name in sorted(wins, key=lambda name: -len(wins[name])):
        settings, won, gains, intervals = zip(*wins[name], strict=True)
        where = f"at {len(won)} of {counted(len(points), 'point')}"
        where += f" ({'; '.join(settings)})" * (len(won) < min(len(points), 4))
        if not name:
            words.append(f"The cheapest two tied {where}.")
            continue
        lead = " to ".join(dict.fromkeys(f"{end(gains):.1%}" for end in (min, max)))
        words.append(f"{marked(names[name], *won)} cost least {where}, {lead} below the next best.")
        if unsure := sum(not ends or ends[0] <= 0 for ends in intervals):
            words.append(f"At {unsure} of them its lead may be chance.")
        if missed := sum(bool(row["missed_targets"]) for row in won):
            words.append(f"At {missed} of them it missed a target.")
    return " ".join(words)


def _slice_metrics(rows: list[Row]) -> Iterator[Metric]:
    jobs, windows = Axis("share of jobs", percent=True), Axis("share of windows", percent=True)
    for own in _slices(rows, "on_time"):
        yield Metric(f"on_time.{own}", f"{own} jobs on time", jobs, f"sla_target.{own}")
    for own in _rated_slices(rows):
        rate = Axis("mean Mbit/s of a user", from_zero=True)
        yield Metric(f"sla_achieved.{own}", f"Rate of {own}", rate, f"sla_target.{own}")
    for own in _slices(rows, "sla_violations"):
        yield Metric(f"sla_violations.{own}", f"Violations of {own}", windows, note=VIOLATIONS_NOTE)
    for own in _slices(rows, "mbit_per_s"):
        delivered = Axis("Mbit/s in a cell", from_zero=True)
        yield Metric(f"mbit_per_s.{own}", f"Throughput of {own}", delivered)


def _figures(
    rows: list[Row], keys: list[str], names: dict[str, str], metric: Metric
) -> Iterator[Figure]:
    """The first key runs along each figure, and a colour is a controller.

    The second key sets the dashes, if there are enough. Each value of any other has its figure.
    """
    along, *others = keys
    values = {key: list(dict.fromkeys(row[key] for row in rows)) for key in keys}
    most_dashes = min(len(DASHES), MAX_LINES // len(names))
    dashed = [key for key in others[:1] if len(values[key]) <= most_dashes]
    x, places = _axis(along, values[along])
    panels: dict[str, dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: places[row[along]]):
        if metric.key != "gain" or row["controller"] != rows[0]["controller"]:
            panel = _setting(row, others[len(dashed) :])
            panels[panel][row["controller"], _setting(row, dashed)].append(row)

    for panel, curves in panels.items():
        series = []
        targets: dict[tuple[Any, ...], Series] = {}
        for (name, setting), own in curves.items():
            label = ", ".join(filter(None, [marked(names[name], *own), setting]))
            at = [places[row[along]] for row in own]
            found = (Estimate(row.get(metric.key), _ends(row, metric.key)) for row in own)
            pattern = values[dashed[0]].index(own[0][dashed[0]]) if dashed else None
            line = estimated(label, at, found, "line+points")
            series.append(styled(line, list(names).index(name), pattern))
            if name == rows[0]["controller"] and own[0].get(metric.target_key) is not None:
                levels = [row.get(metric.target_key) for row in own]
                targets[tuple(levels)] = Series("" if targets else "target", at, levels)
        title = f"{metric.title}, at {panel}" if panel else metric.title
        notes = [metric.note] if metric.note else []
        yield Figure(title, x, metric.y, [*series, *targets.values()], notes)


def _axis(key: str, values: list[Any]) -> tuple[Axis, dict[Any, float]]:
    """The axis, and each value's place on it."""
    if not all(type(value) in (int, float) and abs(value) < 1e15 for value in values):
        return category_axis(key, [*map(str, values)]), {v: i for i, v in enumerate(values)}
    are_whole = all(type(value) is int for value in values)
    return whole_axis(key, values) if are_whole else Axis(key), {v: v for v in values}


def _setting(row: Row, keys: list[str]) -> str:
    return ", ".join(f"{key}={row[key]}" for key in keys)


def _ends(row: Row, metric: str) -> list[float] | None:
    ends = [row[key] for key in (f"{metric}_low", f"{metric}_high") if row.get(key) is not None]
    return ends or None


def _slices(rows: list[Row], metric: str) -> list[str]:
    """Those that have a value of it in some row."""
    keys = dict.fromkeys(key for row in rows for key, value in row.items() if value is not None)
    return [key.partition(".")[2] for key in keys if key.startswith(f"{metric}.")]


def _rated_slices(rows: list[Row]) -> list[str]:
    """Those whose target is a rate: they have no jobs."""
    with_jobs = _slices(rows, "on_time")
    return [own for own in _slices(rows, "sla_achieved") if own not in with_jobs]


def _missed_targets(row: Row) -> list[str]:
    return [
        own
        for own in _slices([row], "sla_achieved")
        if not Target("", row[f"sla_target.{own}"]).is_met(row[f"sla_achieved.{own}"])
    ]


def _warnings(rows: list[Row], left_out: list[str], names: dict[str, str]) -> list[str]:
    warnings = []
    for name, short in names.items():
        own = [row for row in rows if row["controller"] == name]
        counts = Counter(mark for row in own for mark in marks_of(row | {"handed_over": 0}).items())
        if handed := [row["handed_over"] for row in own if row["handed_over"] >= MARKED_HANDOVER]:
            because = dict.fromkeys(*row["handed_over_because"] for row in own)
            mean = {"handed_over": sum(handed) / len(handed), "handed_over_because": because}
            (mean_mark,) = marks_of(mean).items()
            counts[mean_mark] = len(handed)
        warnings += [
            f"{symbol} {short}, at {count} of {len(own)} points: {words}."
            for (symbol, words), count in sorted(counts.items())
        ]
        if causes := [line for line in left_out if line.startswith(f"{name}: ")]:
            cause = causes[0].removeprefix(f"{name}: ")
            where = f"at {len(causes)} of {len(causes) + len(own)} points"
            warnings.append(f"{short} was left out {where}: {cause}.")
    return warnings


def _table(
    rows: list[Row], keys: list[str], names: dict[str, str], title: str, notes: list[str]
) -> Table:
    first, with_jobs, rated = rows[0]["controller"], _slices(rows, "on_time"), _rated_slices(rows)
    promised = _slices(rows, "sla_violations")
    header = [
        *(".\n".join(key.rsplit(".", 1)) for key in keys),
        *("controller", "cost", "gain"),
        *(f"{own}\non time" for own in with_jobs),
        *(f"{own}\nMbit/s a user" for own in rated),
        *(f"{own}\nviolations" for own in promised),
    ]
    cells = [
        [
            *(str(row[key]) for key in keys),
            marked(names[row["controller"]], row),
            with_interval(row["cost"], _ends(row, "cost"), ".2f"),
            with_interval(row["gain"], _ends(row, "gain"), "+.1%")
            if row["controller"] != first
            else "-",
            *(share(row.get(f"on_time.{own}")) for own in with_jobs),
            *(number(row.get(f"sla_achieved.{own}")) for own in rated),
            *(number(row.get(f"sla_violations.{own}"), ".1%") for own in promised),
        ]
        for row in rows
    ]
    return Table(title, header, cells, notes, named_columns=len(keys) + 1)
