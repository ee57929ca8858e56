"""Hold a fitted model against another log."""

from pathlib import Path
from typing import Any

from ransim_fast.threads import thread_count
from ranwm.reporting.terminal import number, print_table

SCORES = {
    "rmse": "RMSE",
    "persistence_rmse": "persistence's",
    "mae": "MAE",
    "persistence_mae": "persistence's",
}


def score(model: Path, file: Path, /, threads: int | None = None) -> dict[str, Any]:
    """Forecast every window of a log, and give the errors beside those of repeating the last row.

    Args:
        model: A folder that `logs fit` wrote.
        file: A CSV or Parquet table with the same columns.
        threads: Every core if unset.
    """
    from ranwm.logs.log import read_like
    from ranwm.logs.model import load_model
    from ranwm.logs.scoring import judge, summarise

    fitted, _ = load_model(model)
    log = read_like(Path(file), fitted.schema)
    judged = judge(fitted, log, log.windows(Path(file)), thread_count(threads))
    return summarise(fitted, judged) | {"empty_cells": log.holes()}


def print_scores(title: str, scores: dict[str, Any], empty_cells: dict[str, int]) -> None:
    print_table(
        f"{title}: {scores['windows']:,} windows, 1 to 5 rows ahead",
        ["target", *SCORES.values(), "90% interval\ncovers"],
        [
            [name, *(number(own[key], ",.5g") for key in SCORES), number(own["coverage90"], ".1%")]
            for name, own in scores["targets"].items()
        ],
    )
    for name, count in empty_cells.items():
        print(f"No window holds the {count:,} rows where {name} is empty or has a new label.")


def show(result: dict[str, Any]) -> None:
    print_scores("Errors", result, result["empty_cells"])
