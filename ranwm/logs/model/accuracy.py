"""A model's errors on a log's windows, beside those of repeating the last row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ransim_fast.threads import spans
from ranwm.logs.data.log import Log, cut
from ranwm.logs.model.log_model import Judged, LogModel
from ranwm.runtime.workers import Workers

WINDOWS_AT_ONCE = 512
COVERAGE_WINDOWS = 100_000  # at most, evenly spread: checking an interval is slow


def judge(model: LogModel, log: Log, starts: np.ndarray, threads: int) -> Judged:
    def work(part: slice) -> Judged:
        return model.judge(cut(log.values, starts[part]), 1 + len(starts) // COVERAGE_WINDOWS)

    parts = Workers(threads).tracked("scoring", work, spans(len(starts), WINDOWS_AT_ONCE))
    return Judged(*map(np.concatenate, zip(*parts, strict=True)))


def summarise(model: LogModel, judged: Judged) -> dict[str, Any]:
    def scores(index: int) -> Iterator[tuple[str, Any]]:
        yield "forecaster", model.forecasters[index]
        for prefix, errors in (("", judged.error), ("persistence_", judged.persistence_error)):
            by_row = np.square(errors[..., index]).mean(0)
            yield f"{prefix}rmse", float(np.sqrt(by_row.mean()))
            yield f"{prefix}mae", float(np.abs(errors[..., index]).mean())
            yield f"{prefix}rmse_by_row", np.sqrt(by_row).tolist()
        yield "coverage90", float(judged.is_covered[..., index].mean())
        yield "handed_over", float(judged.is_handed_over[:, index].mean())

    targets = {column.name: dict(scores(i)) for i, column in enumerate(model.schema.targets)}
    return {"windows": len(judged.error), "targets": targets}
