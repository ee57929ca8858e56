"""A model's errors on a log's windows, beside those of repeating the last row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.threads import spans
from ranwm.logs.log import Log
from ranwm.logs.model import LogModel
from ranwm.logs.schema import FORECAST_ROWS, HISTORY_ROWS, WINDOW_ROWS
from ranwm.workers import Workers

WINDOWS_AT_ONCE = 512


class Judged(NamedTuple):
    """Each is (windows, rows ahead, targets)."""

    error: np.ndarray
    persistence_error: np.ndarray
    tail: np.ndarray


def cut(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return rows[starts[..., None] + np.arange(WINDOW_ROWS)]


def judge(
    model: LogModel, log: Log, starts: np.ndarray, threads: int, heard: np.ndarray | None = None
) -> Judged:
    schema = log.schema
    judged = Judged(*np.empty((3, len(starts), FORECAST_ROWS, len(schema.targets)), np.float32))

    def work(part: slice) -> None:
        windows = cut(log.values, starts[part])
        mean, tail = model.judge(schema.encode(windows), None if heard is None else heard[:, part])
        last, truth = np.split(windows[:, HISTORY_ROWS - 1 :, : mean.shape[-1]], [1], axis=1)
        judged.error[part] = schema.decode(mean) - truth
        judged.persistence_error[part], judged.tail[part] = last - truth, tail

    Workers(threads).tracked("scoring", work, spans(len(starts), WINDOWS_AT_ONCE))
    return judged


def summarise(model: LogModel, judged: Judged) -> dict[str, Any]:
    def scores(index: int) -> Iterator[tuple[str, Any]]:
        for prefix, errors in (("", judged.error), ("persistence_", judged.persistence_error)):
            own = errors[..., index].astype(float)
            yield f"{prefix}rmse", float(np.sqrt(np.square(own).mean()))
            yield f"{prefix}mae", float(np.abs(own).mean())
            yield f"{prefix}rmse_by_row", np.sqrt(np.square(own).mean(0)).tolist()
        yield "coverage90", float((judged.tail[..., index] >= float(model.tails[index])).mean())

    targets = {column.name: dict(scores(i)) for i, column in enumerate(model.schema.targets)}
    return {"windows": len(judged.error), "targets": targets}
