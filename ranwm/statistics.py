"""Paired comparisons."""

import numpy as np


def paired_gain(
    costs: np.ndarray, reference: np.ndarray
) -> tuple[float | None, list[float] | None]:
    """1 - Σ costs ÷ Σ reference, with a 95% Student interval for a ratio of paired means."""
    from scipy.special import stdtrit

    if not reference.sum():
        return None, None
    ratio, count = costs.sum() / reference.sum(), len(costs)
    if count < 2:
        return float(1 - ratio), None
    error = (costs - ratio * reference).std(ddof=1) / (np.sqrt(count) * reference.mean())
    half_width = stdtrit(count - 1, 0.975) * error
    return float(1 - ratio), [float(1 - ratio - half_width), float(1 - ratio + half_width)]
