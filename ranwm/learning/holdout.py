"""Which data a model is checked on and not trained on. Whole episodes or runs are held out."""

import numpy as np
from numpy.typing import ArrayLike

FIBONACCI_HASH = np.uint64(0x9E3779B97F4A7C15)


def is_held_out(seeds: ArrayLike, one_in: int) -> np.ndarray:
    """By a hash of each episode's seed, since scenarios take turns and a stride could skip some."""
    return ((np.asarray(seeds, np.uint64) * FIBONACCI_HASH) >> 40) % one_in == 1


def folds_of(runs: np.ndarray, folds: int) -> np.ndarray:
    """Each window's fold, given its run. A lone run is cut into stretches of time instead."""
    _, run, sizes = np.unique(runs, return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return np.arange(len(runs)) * min(folds, len(runs)) // len(runs)
    fold, filled = np.zeros(len(sizes), int), np.zeros(min(folds, len(sizes)))
    for index in np.argsort(-sizes, kind="stable"):
        fold[index] = filled.argmin()
        filled[fold[index]] += sizes[index]
    return fold[run]
