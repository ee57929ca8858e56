"""Forecast the rows after a log's last, under controls that the user sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ransim_fast import InputError
from ransim_fast.errors import require_distinct, unknown
from ranwm.logs import reports
from ranwm.logs.coverage import covered_value, with_ties_kept
from ranwm.logs.schema import FORECAST_ROWS, HISTORY_ROWS, Schema
from ranwm.reporting.exports import require_new, write_report
from ranwm.reporting.terminal import print_table

if TYPE_CHECKING:
    from ranwm.logs.log import Log

CAUTION = "A log cannot be forked: an effect is only as sound as the variation in its controls."
ENDS = ("mean", "low", "high")


def whatif(
    model: Path,
    file: Path,
    /,
    set: Sequence[str] = (),
    run: str | None = None,
    report: Path | None = None,
) -> dict[str, Any]:
    """Forecast 5 rows with 90% intervals, beside what keeping the last controls would give.

    Args:
        model: A folder that `logs fit` wrote.
        file: A table with the same columns, whose last 4 rows are the history.
        set: COL=VALUE, or COL=V1,V2,V3,V4,V5 row by row. Other controls stay, unless tied to these.
        run: Go on from this run. That of the file's last row if unset.
        report: A new HTML file for the plot.
    """
    from ranwm.logs.log import read_like
    from ranwm.logs.model import load_model

    require_new(report)
    fitted, manifest = load_model(model)
    schema = fitted.schema
    chosen = _parse([set] if isinstance(set, str) else set, schema)
    log = read_like(Path(file), schema)
    end = _last_row(log, run, file)
    past = log.values[end + 1 - HISTORY_ROWS : end + 1]
    ahead = [
        with_ties_kept(schema, manifest["settings"], past[-1], {k: v[t] for k, v in chosen.items()})
        for t in range(FORECAST_ROWS)
    ]
    controls = {place: schema.columns[place] for place in schema.places("control")}
    for place, column in controls.items():
        if place not in chosen and ahead[0][place] == past[-1, place]:
            covered_value(column, str(column.shown(past[-1, place])))
    windows = np.stack([np.r_[past, ahead], np.r_[past, [past[-1]] * FORECAST_ROWS]])
    changed, kept = schema.decode(fitted.forecast(schema.encode(windows))).swapaxes(0, 1)

    def by_target(found: np.ndarray) -> dict[str, Any]:
        return {
            column.name: dict(zip(ENDS, found[..., index].tolist(), strict=True))
            for index, column in enumerate(schema.targets)
        }

    result = {
        "run": log.run_names[log.run[end]],
        "step_s": schema.step_s,
        "controls": {c.name: [c.shown(row[i]) for row in ahead] for i, c in controls.items()},
        "last_controls": {c.name: c.shown(past[-1, i]) for i, c in controls.items()},
        "history": {c.name: past[:, i].tolist() for i, c in enumerate(schema.targets)},
        "targets": by_target(changed),
        "if_unchanged": by_target(kept),
    }
    if report:
        write_report(Path(report), _title(result), reports.of_whatif(result), CAUTION)
    return result


def _parse(settings: Sequence[str], schema: Schema) -> dict[int, list[float]]:
    """By place among the columns, a value for each row ahead."""
    from ransim_fast.tables import key_of

    places = {schema.columns[place].name: place for place in schema.places("control")}
    by_key = {key_of(name): place for name, place in places.items()}
    pairs = [setting.partition("=") for setting in settings]
    require_distinct("control", [key_of(name) for name, _, _ in pairs])
    chosen = {}
    for name, _, text in pairs:
        if key_of(name) not in by_key:
            raise unknown("control", name, places)
        column = schema.columns[place := by_key[key_of(name)]]
        words = [text] if text.strip().lower() in column.labels else text.split(",")
        if not text or len(words) not in (1, FORECAST_ROWS):
            raise InputError(
                f"write {name}=VALUE, or {FORECAST_ROWS} values between commas; "
                "decimals take a point"
            )
        chosen[place] = [covered_value(column, w) for w in words] * (FORECAST_ROWS // len(words))
    return chosen


def _last_row(log: "Log", run: str | None, file: Path) -> int:
    if run is not None and run not in log.run_names:
        raise unknown("run", run, log.run_names[:100])
    written_last = int(log.places.argmax())
    own = log.run[written_last] if run is None else log.run_names.index(run)
    end = int(np.flatnonzero(log.run == own)[-1])
    if run is None and end != written_last and len(log.run_names) > 1:
        raise InputError(
            f"{file} has several runs and is not in order of time; choose one with --run"
        )
    if end + 1 - HISTORY_ROWS not in log.starts(HISTORY_ROWS):
        raise InputError(
            f"{file}: a forecast needs the last {HISTORY_ROWS} rows of run {log.run_names[own]} "
            "without a gap, an empty cell or a label that the model has not seen"
        )
    return end


def _title(result: dict[str, Any]) -> str:
    changes = [
        f"{name} = {', '.join(map(_text, values if len({*values}) > 1 else values[:1]))}"
        for name, values in result["controls"].items()
        if {*values} != {result["last_controls"][name]}
    ]
    return f"After run {result['run']}, with {'; '.join(changes) or 'the controls unchanged'}"


def _text(value: str | float) -> str:
    return (
        value
        if isinstance(value, str)
        else f"{value:,.4g}"
        if abs(value) < 1e3
        else f"{value:,.0f}"
    )


def show(result: dict[str, Any]) -> None:
    print_table(
        _title(result),
        ["target", "rows\nahead", "mean", "90% interval", "mean if\nunchanged"],
        [
            [
                name,
                str(t + 1),
                _text(own["mean"][t]),
                f"{_text(own['low'][t])} to {_text(own['high'][t])}",
                _text(result["if_unchanged"][name]["mean"][t]),
            ]
            for name, own in result["targets"].items()
            for t in range(FORECAST_ROWS)
        ],
    )
    print(CAUTION)
