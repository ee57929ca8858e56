"""Hold a fitted model against another log."""

from pathlib import Path
from typing import Any

from ransim_fast.threads import thread_count
from ranwm.logs.reports import print_left_out, print_scores
lazy from ranwm.logs.data.reading import read_like
lazy from ranwm.logs.model.accuracy import accuracy_on
lazy from ranwm.logs.model.log_model import load_model


def score(
    model: Path, file: Path, /, threads: int | None = None, time_unit: str | None = None
) -> dict[str, Any]:
    """Forecast every window of a log, and give the errors beside those of repeating the last row.

    Args:
        model: A folder that `logs fit` wrote.
        file: A CSV or Parquet table with the same columns.
        threads: Every core if unset.
        time_unit: Of times that are plain numbers: s, ms, us, ns, min, h or days. `fit`'s if unset.
    """
    fitted, _ = load_model(model)
    log = read_like(Path(file), fitted.schema, time_unit)
    scores = accuracy_on(fitted, log, log.window_starts(Path(file)), thread_count(threads))
    left_out = {"empty_cells": log.empty_cells(), "wild_values": log.wild_values()}
    return scores | left_out


def show(result: dict[str, Any]) -> None:
    print_scores("Errors", result)
    print_left_out(result)
