"""The report of `sweep`."""

from collections import Counter, defaultdict
from typing import Any

from ranwm.ran.comparison import share
from ranwm.ran.reports import terms_with
from ranwm.reporting.figures import (
    DASHES,
    Axis,
    Estimate,
    Figure,
    category_axis,
    estimated,
    styled,
    whole_axis,
)
from ranwm.reporting.marks import MARKED_HANDOVER, marked, marks_of, short_names
from ranwm.reporting.report import Report, Table, paired_episodes, with_interval

MAX_LINES = 12  # in one figure
Row = dict[str, Any]


def of_sweep(result: dict[str, Any]) -> Report:
    """The first key runs along each figure, and a colour is a controller.

    The second key sets the dashes, if there are enough. Each value of any other has its figures.
    """
    rows, (along, *others) = result["rows"], result["keys"]
    names = short_names(result["descriptions"])
    values = {key: list(dict.fromkeys(row[key] for row in rows)) for key in result["keys"]}
    most_dashes = min(len(DASHES), MAX_LINES // len(names))
    dashed = [key for key in others[:1] if len(values[key]) <= most_dashes]
    x, places = _axis(along, values[along])
    panels: dict[str, dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: places[row[along]]):
        panel = _setting(row, others[len(dashed) :])
        panels[panel][row["controller"], _setting(row, dashed)].append(row)

    def figure(title: str, metric: str, y: Axis, panel: str) -> Figure:
        series = []
        for (name, setting), own in panels[panel].items():
            if metric == "gain" and name == rows[0]["controller"]:
                continue
            label = ", ".join(filter(None, [marked(names[name], *own), setting]))
            found = (Estimate(row.get(metric), _ends(row, metric)) for row in own)
            line = estimated(label, [places[row[along]] for row in own], found, "line+points")
            pattern = values[dashed[0]].index(own[0][dashed[0]]) if dashed else None
            series.append(styled(line, list(names).index(name), pattern))
        return Figure(f"{title}, at {panel}" if panel else title, x, y, series)

    first = names[rows[0]["controller"]]
    with_intervals = ", with 95% intervals" * (result["episodes"] > 1)
    header = list(dict.fromkeys(key for row in rows for key in row))
    metrics = {
        "cost": (f"Cost{with_intervals}", Axis("cost of an episode", from_zero=True)),
        "gain": (f"Gain over {first}{with_intervals}", Axis("cost saved", percent=True)),
        **{
            key: (f"{own} jobs on time", Axis("share of jobs", percent=True))
            for key, own in _by_slice(header, "on_time").items()
        },
    }
    retuned = ", with each fixed rule tuned afresh for it" * result["retuned"]
    about = f"{result['scenario']}: {paired_episodes(result)} at each point{retuned}"
    warnings = _warnings(result, names)
    return Report(
        f"{', '.join(result['keys'])} on {result['scenario']}",
        f"{about}.",
        [figure(title, key, y, panel) for key, (title, y) in metrics.items() for panel in panels],
        [_table(result, about, names, _by_slice(header, "on_time"), warnings)],
        warnings,
        terms=terms_with(result["descriptions"]),
        numbers=[header, *([row.get(key) for key in header] for row in rows)],
    )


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


def _by_slice(header: list[str], metric: str) -> dict[str, str]:
    return {key: key.partition(".")[2] for key in header if key.startswith(f"{metric}.")}


def _warnings(result: dict[str, Any], names: dict[str, str]) -> list[str]:
    warnings = []
    for name, short in names.items():
        own = [row for row in result["rows"] if row["controller"] == name]
        counts = Counter(mark for row in own for mark in marks_of(row | {"handed_over": 0}).items())
        if handed := [row["handed_over"] for row in own if row["handed_over"] >= MARKED_HANDOVER]:
            (mean_mark,) = marks_of({"handed_over": sum(handed) / len(handed)}).items()
            counts[mean_mark] = len(handed)
        warnings += [
            f"{symbol} {short}, at {count} of {len(own)} points: {words}."
            for (symbol, words), count in sorted(counts.items())
        ]
        causes = [line for line in result["left_out"] if line.startswith(f"{name}: ")]
        if causes:
            cause = causes[0].removeprefix(f"{name}: ")
            where = f"at {len(causes)} of {len(causes) + len(own)} points"
            warnings.append(f"{short} was left out {where}: {cause}.")
    return warnings


def _table(
    result: dict[str, Any],
    about: str,
    names: dict[str, str],
    rates: dict[str, str],
    warnings: list[str],
) -> Table:
    keys, first = result["keys"], result["rows"][0]["controller"]
    header = [".\n".join(key.rsplit(".", 1)) for key in keys]
    header += ["controller", "cost", "gain", *(f"{own}\non time" for own in rates.values())]
    cells = [
        [
            *(str(row[key]) for key in keys),
            marked(names[row["controller"]], row),
            with_interval(row["cost"], _ends(row, "cost"), ".2f"),
            with_interval(row["gain"], _ends(row, "gain"), "+.1%")
            if row["controller"] != first
            else "-",
            *(share(row.get(key)) for key in rates),
        ]
        for row in result["rows"]
    ]
    method = f"Gains are over {names[first]}."
    method += " In brackets: 95% intervals." * (result["episodes"] > 1)
    return Table(about, header, cells, [method, *warnings], named_columns=len(keys) + 1)
