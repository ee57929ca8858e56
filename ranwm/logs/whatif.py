"""Forecast the rows after a log's last, under controls that the user sets."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError
from ransim_fast.errors import require_distinct, unknown
from ranwm.logs.data.log import Log
from ranwm.logs.data.schema import FORECAST_ROWS, HISTORY_ROWS, Schema, plain_label
from ranwm.logs.model import controls
from ranwm.logs.reports import of_whatif
from ranwm.reporting.exports import exporting
lazy from ransim_fast.inputs.tables import key_of
lazy from ranwm.logs.data.reading import read_like
lazy from ranwm.logs.model import refusals
lazy from ranwm.logs.model.log_model import load_model

ENDS = ("mean", "low", "high")


@exporting(of_whatif)
def whatif(
    model: Path,
    file: Path,
    /,
    set: Sequence[str] = (),
    run: str | None = None,
    report: Path | None = None,
    time_unit: str | None = None,
    table: Path | None = None,
    csv: Path | None = None,
) -> dict[str, Any]:
    """Forecast 5 rows with 90% intervals, beside what keeping the last controls would give.

    Args:
        model: A folder that `logs fit` wrote.
        file: A table with the same columns, whose last 4 rows are the history.
        set: COL=VALUE, or COL=V1,V2,V3,V4,V5 row by row. Other controls stay, unless tied to these.
        run: Go on from this run. That of the file's last row if unset.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        time_unit: Of times that are plain numbers: s, ms, us, ns, min, h or days. `fit`'s if unset.
    """
    fitted, covered = load_model(model)
    refusals.require_sound(schema := fitted.schema)
    chosen = _parse([set] if isinstance(set, str) else set, schema)
    log = read_like(Path(file), schema, time_unit)
    end = _last_row(log, run, file)
    history = slice(end + 1 - HISTORY_ROWS, end + 1)
    past = log.values[history]
    ahead = controls.rows_ahead(log, past[-1], chosen, covered)
    windows = np.stack([np.r_[past, ahead], np.r_[past, [past[-1]] * FORECAST_ROWS]])
    refusals.require_familiar(fitted, log, end)
    refusals.require_known_effect(fitted, *windows)
    changed, kept = fitted.forecast(windows).swapaxes(0, 1)

    def by_target(found: np.ndarray) -> dict[str, Any]:
        last_totals = [log.totals[i][end] if i in log.totals else 0 for i in range(len(targets))]
        ends = np.moveaxis(found + last_totals, -1, 0).tolist()
        return {name: dict(zip(ENDS, ends[i], strict=True)) for i, name in enumerate(targets)}

    targets = [column.name for column in schema.targets]
    columns = {place: schema.columns[place] for place in schema.places("control")}
    return {
        "run": log.run_names[log.run[end]],
        "step_s": schema.step_s,
        "set": [columns[place].name for place in chosen],
        "controls": {c.name: [c.shown(row[i]) for row in ahead] for i, c in columns.items()},
        "last_controls": {c.name: c.shown(past[-1, i]) for i, c in columns.items()},
        "history": {
            name: log.totals.get(i, log.values[:, i])[history].tolist()
            for i, name in enumerate(targets)
        },
        "forecasters": dict(zip(targets, fitted.forecasters, strict=True)),
        "targets": by_target(changed),
        "if_unchanged": by_target(kept),
    }


def _parse(settings: Sequence[str], schema: Schema) -> dict[int, list[float]]:
    """By place among the columns, a value for each row ahead."""
    places = {schema.columns[place].name: place for place in schema.places("control")}
    by_key = {key_of(name): place for name, place in places.items()}
    pairs = [setting.partition("=") for setting in settings]
    require_distinct("control", [key_of(name) for name, _, _ in pairs])
    chosen = {}
    for name, _, text in pairs:
        if key_of(name) not in by_key:
            raise unknown("control", name, places)
        column = schema.columns[place := by_key[key_of(name)]]
        words = [text] if plain_label(text) in column.labels else text.split(",")
        if not text or len(words) not in (1, FORECAST_ROWS):
            raise InputError(
                f"write {name}=VALUE, or {FORECAST_ROWS} values between commas; "
                "decimals take a point"
            )
        values = [controls.covered_value(column, word) for word in words]
        chosen[place] = values * (FORECAST_ROWS // len(words))
    return chosen


def _last_row(log: Log, run: str | None, file: Path) -> int:
    run = run and unicodedata.normalize("NFKC", run)
    if run is not None and run not in log.run_names:
        raise unknown("run", run, log.run_names[:100])
    written_last = int(log.lines.argmax())
    own = log.run[written_last] if run is None else log.run_names.index(run)
    end = int(np.flatnonzero(log.run == own)[-1])
    if run is None and end != written_last and len(log.run_names) > 1:
        raise InputError(
            f"{file} has several runs and is not in order of time; choose one with --run"
        )
    first = max(end + 1 - HISTORY_ROWS, 0)
    for row, place in np.argwhere(log.is_wild[first : end + 1])[-1:]:
        raise InputError(
            f"{file}: line {log.lines[first + row]} is in the history, and has a wild value or a "
            f"counter reset in {log.schema.columns[place].name}"
        )
    if end + 1 - HISTORY_ROWS not in log.starts(HISTORY_ROWS):
        raise InputError(
            f"{file}: a forecast needs the last {HISTORY_ROWS} rows of run {log.run_names[own]} "
            "without a gap, an empty cell or a label that the model has not seen"
        )
    return end


def show(result: dict[str, Any]) -> None:
    of_whatif(result).show()
