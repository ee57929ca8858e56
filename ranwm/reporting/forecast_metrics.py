"""Scores for forecasts that come as samples along the first axis."""

import numpy as np
lazy from scipy.stats import rankdata

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)


def crps(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score, in its form that is unbiased for few samples."""
    count = len(samples)
    ranks = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.abs(samples - truth).mean(0) - np.tensordot(ranks, np.sort(samples, axis=0), 1)


def covered(samples: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whether the truth is in each of the central intervals in LEVELS, along a new first axis.

    Ties, as of counts or exact zeros, break at random.
    """
    below, tied = (samples < truth).sum(0), (samples == truth).sum(0)
    place = (below + rng.random(truth.shape) * (tied + 1)) / (len(samples) + 1)
    return np.greater_equal.outer(LEVELS, 2 * np.abs(place - 0.5))


def rank_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Spearman's, along the last axis; 0 where either side ranks nothing."""
    a, b = (rankdata(x, axis=-1) - (x.shape[-1] + 1) / 2 for x in (first, second))
    return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1)).clip(1e-12)
