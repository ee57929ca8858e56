"""Cross-validation: its folds, the choice of each target's forecaster, and the intervals."""

import numpy as np

from ranwm.logs.data.schema import WINDOW_ROWS
from ranwm.logs.model.log_model import is_within

FOLDS = 5
STRETCHES = 8
STRETCH_WINDOWS = 200  # at least


def is_apart(starts: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Which windows share no row with a held-out one."""
    first, last = (np.searchsorted(held_out, starts + k) for k in (1 - WINDOW_ROWS, WINDOW_ROWS))
    return first == last


def best_forecasters(errors: dict[str, np.ndarray]) -> list[str]:
    """For each target, the lowest squared error among those that clearly beat persistence.

    Clearly is by more than a standard error, over stretches of the held-out windows.
    """
    squares = {name: np.square(own).mean(1) for name, own in errors.items()}
    count = min(2 * STRETCHES, len(squares["persistence"]))
    totals = []
    for name, own in squares.items():
        parts = np.array_split(squares["persistence"] - own, count)
        gains = np.stack([part.mean(0) for part in parts])
        is_clear = gains.mean(0) > 1.01 * gains.std(0, ddof=1) / count**0.5
        totals.append(np.where(is_clear | (name == "persistence"), own.sum(0), np.inf))
    return [list(squares)[best] for best in np.argmin(totals, axis=0)]


def tail_levels(tails: np.ndarray) -> np.ndarray:
    """The chance to leave out on each side of a network's forecast, so that 90% are inside."""
    # Each stretch gives the level that holds 90% of it. Pooled, the oddest run would decide.
    stretches = np.array_split(tails, np.clip(len(tails) // STRETCH_WINDOWS, 1, STRETCHES))
    return np.mean([np.quantile(own, 0.1, axis=(0, 1)) for own in stretches], 0).clip(1e-5, 0.45)


def margins_of(error: np.ndarray) -> np.ndarray:
    """From a forecast to the ends of its 90% interval: (2, rows ahead, targets)."""
    low, high = np.quantile(-error, [0.05, 0.95], axis=0, method="weibull")
    return np.stack([np.minimum(low, 0), np.maximum(high, 0)])


def covered_out_of_fold(
    fold: np.ndarray, error: np.ndarray, tails: np.ndarray, has_own_intervals: np.ndarray
) -> np.ndarray:
    """Whether each truth is inside the interval that the other folds would have set."""
    is_covered = np.empty(error.shape, bool)
    for index in np.unique(fold):
        own = fold == index
        is_covered[own] = np.where(
            has_own_intervals,
            tails[own] >= tail_levels(tails[~own]),
            is_within(margins_of(error[~own]), error[own]),
        )
    return is_covered
