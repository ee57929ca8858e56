"""Paired comparisons."""

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtrit


def mean_interval(
    numbers: ArrayLike, low: float = -np.inf, high: float = np.inf
) -> list[float] | None:
    """Student's 95% interval for the mean, cut to the range in which the mean must lie."""
    if len(values := np.asarray(numbers)) < 2:
        return None
    half_width = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return np.clip([values.mean() - half_width, values.mean() + half_width], low, high).tolist()


def linearised_ratio(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Numbers whose mean is Σ values ÷ Σ reference, and whose spread gives that ratio's error."""
    ratio = values.sum() / reference.sum()
    return ratio + (values - ratio * reference) / reference.mean()


def paired_gain(
    costs: np.ndarray, reference: np.ndarray
) -> tuple[float | None, list[float] | None]:
    """1 - Σ costs ÷ Σ reference, and its 95% interval."""
    if not reference.sum():
        return None, None
    gains = 1 - linearised_ratio(costs, reference)
    return float(gains.mean()), mean_interval(gains, high=1)
