"""Whether a row is like those that the model learned from."""

from typing import NamedTuple

import numpy as np

from ranwm.logs.data.schema import Schema

MARGIN = 0.1  # of a logged range, on each side
LONE_SHARE = 0.002  # of the rows, at each end
SAMPLE_ROWS = 30_000


class UsualLevels(NamedTuple):
    """Each target as a sum of effects of the controls and context, and how far rows strayed."""

    weights: np.ndarray  # (inputs, targets)
    limits: np.ndarray  # (2, targets): the lowest and highest residual that is familiar

    @classmethod
    def fit(cls, schema: Schema, values: np.ndarray) -> UsualLevels:
        rows, targets = values[~np.isnan(values).any(1)], len(schema.targets)
        sample = rows[:: 1 + len(rows) // SAMPLE_ROWS]
        weights = np.linalg.lstsq(_inputs(schema, sample), sample[:, :targets], rcond=1e-4)[0]
        parts = np.array_split(rows, 1 + len(rows) // SAMPLE_ROWS)
        residuals = np.concatenate([_residuals(schema, weights, part) for part in parts])
        # A lone spike must not vouch for every level below it.
        residuals.sort(axis=0)
        lone = min(max(2, int(LONE_SHARE * len(rows))), len(rows) // 2)
        low = np.maximum(residuals[0], 2 * residuals[lone].clip(max=0))
        high = np.minimum(residuals[-1], 2 * residuals[-1 - lone].clip(min=0))
        margin = MARGIN * (high - low + [column.unit for column in schema.targets])
        return cls(weights, np.stack([low - margin, high + margin]))

    def is_unusual(self, schema: Schema, rows: np.ndarray) -> np.ndarray:
        """(..., targets): too high or too low for the row's controls and context."""
        residuals, (low, high) = _residuals(schema, self.weights, rows), self.limits
        return (residuals < low) | (residuals > high)


def is_out_of_range(schema: Schema, rows: np.ndarray) -> np.ndarray:
    """(..., columns)."""
    low, high = np.array([(c.low, c.high or len(c.labels)) for c in schema.columns]).T
    margin = MARGIN * (high - low)
    return (rows < low - margin) | (rows > high + margin)


def _residuals(schema: Schema, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[..., : len(schema.targets)] - _inputs(schema, rows) @ weights


def _inputs(schema: Schema, rows: np.ndarray) -> np.ndarray:
    given = schema.indicators(rows, [*schema.places("control"), *schema.places("context")])
    return np.concatenate([given, np.ones((*rows.shape[:-1], 1))], axis=-1)
