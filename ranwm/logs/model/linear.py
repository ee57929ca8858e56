"""A ridge regression on changes. It ignores levels, so it suits a KPI that drifts."""

from collections.abc import Sequence

import numpy as np

from ranwm.logs.data.schema import FORECAST_ROWS, HISTORY_ROWS, WINDOW_ROWS, Schema

RIDGE = 2.0  # in windows, on inputs scaled to unit size
LAST = HISTORY_ROWS - 1
OTHER_ROWS = [row for row in range(WINDOW_ROWS) if row != LAST]


def fit_linear(schema: Schema, windows: np.ndarray, subsets: Sequence[np.ndarray]) -> np.ndarray:
    """The weights from each subset of the windows: (subsets, targets, inputs, rows ahead)."""
    changes, shared = _inputs(schema, windows)
    targets, per_row = changes.shape[-1], (shared.shape[1] - 1) // len(OTHER_ROWS)
    table = np.hstack([shared, changes.reshape(len(windows), -1)])
    of_changes = shared.shape[1] + np.arange(changes[0].size).reshape(-1, targets)
    weights = np.zeros((len(subsets), targets, LAST + shared.shape[1], FORECAST_ROWS))
    for own, subset in zip(weights, subsets, strict=True):
        gram = (rows := table[subset]).T @ rows
        ridge = RIDGE * gram.diagonal() / len(rows) + 1e-12
        for target, ahead in np.ndindex(targets, FORECAST_ROWS):
            # A row's forecast never sees later controls.
            seen = np.arange(1 + per_row * (HISTORY_ROWS + ahead))
            used = np.r_[of_changes[:LAST, target], seen]
            own[target, : len(used), ahead] = np.linalg.solve(
                gram[np.ix_(used, used)] + np.diag(ridge[used]),
                gram[used, of_changes[LAST + ahead, target]],
            )
    return weights


def linear_means(schema: Schema, weights: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(windows, rows ahead, targets)."""
    changes, shared = _inputs(schema, windows)
    moves = [
        changes[:, :LAST, k] @ own[:LAST] + shared @ own[LAST:] for k, own in enumerate(weights)
    ]
    last = windows[:, LAST, None, : len(weights)]
    return schema.floored(last + np.stack(moves, axis=-1), last)


def _inputs(schema: Schema, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How the other rows differ from the history's last: the targets, then 1 and the controls."""
    targets = windows[..., : len(schema.targets)]
    controls = schema.indicators(windows, schema.places("control"))
    changes, moves = (own[:, OTHER_ROWS] - own[:, LAST, None] for own in (targets, controls))
    return changes, np.hstack([np.ones((len(windows), 1)), moves.reshape(len(windows), -1)])
