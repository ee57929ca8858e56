"""A model's errors on a log's windows, beside those of repeating the last row."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.threads import spans
from ranwm.logs.data.log import Log, cut
from ranwm.logs.model.log_model import Judged, LogModel
from ranwm.runtime.parallel.local import Workers

WINDOWS_AT_ONCE = 1024
COVERAGE_WINDOWS = 100_000  # at most, evenly spread: checking an interval is slow


class Totals(NamedTuple):
    """Sums over windows, so that memory does not grow with the log. Targets are the last axis."""

    windows: int
    squared_errors: np.ndarray  # (the model's and persistence's, rows ahead, targets)
    absolute_errors: np.ndarray  # the same
    checked_windows: int  # against their intervals
    covered: np.ndarray  # (rows ahead, targets)
    handed_over: np.ndarray

    @classmethod
    def of(cls, judged: Judged) -> Totals:
        errors = np.stack([judged.error, judged.persistence_error])
        return cls(
            len(judged.error),
            np.square(errors).sum(1),
            np.abs(errors).sum(1),
            len(judged.is_covered),
            judged.is_covered.sum(0),
            judged.is_handed_over.sum(0),
        )


def accuracy_on(model: LogModel, log: Log, starts: np.ndarray, threads: int) -> dict[str, Any]:
    every = math.ceil(len(starts) / COVERAGE_WINDOWS)

    def work(part: slice) -> Totals:
        return Totals.of(model.judge(cut(log.values, starts[part]), every))

    parts = Workers(threads).tracked("scoring", work, spans(len(starts), WINDOWS_AT_ONCE))
    return summarise(model, Totals._make(map(sum, zip(*parts, strict=True))))


def summarise(model: LogModel, totals: Totals) -> dict[str, Any]:
    def scores(index: int) -> Iterator[tuple[str, Any]]:
        yield "forecaster", model.forecasters[index]
        squared = totals.squared_errors[..., index] / totals.windows
        absolute = totals.absolute_errors[..., index] / totals.windows
        for whose, prefix in enumerate(("", "persistence_")):
            yield f"{prefix}rmse", float(np.sqrt(squared[whose].mean()))
            yield f"{prefix}mae", float(absolute[whose].mean())
            yield f"{prefix}rmse_by_row", np.sqrt(squared[whose]).tolist()
        yield "coverage90", float(totals.covered[:, index].mean() / totals.checked_windows)
        yield "handed_over", float(totals.handed_over[index] / totals.windows)

    targets = {column.name: dict(scores(i)) for i, column in enumerate(model.schema.targets)}
    return {"windows": totals.windows, "targets": targets}
