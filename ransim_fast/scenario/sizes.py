"""The distribution of a slice's job sizes."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ransim_fast._core.engine import SIZES
from ransim_fast.scenario.sections import Slice


def relative_sizes(item: Slice) -> np.ndarray:
    """Log-normal for Poisson jobs; otherwise Gaussian, cut to 50-150% as in TR 38.838."""
    if item.kind in ("compute", "poisson") or not item.size_spread:
        sizes = np.exp(math.sqrt(math.log1p(item.size_spread**2)) * normal_quantiles())
        return sizes / sizes.mean()
    return 1 + item.size_spread * normal_quantiles(0.5 / item.size_spread)


@lru_cache(maxsize=16)
def normal_quantiles(cut_sd: float = math.inf) -> np.ndarray:
    normal, count = NormalDist(), SIZES["quantiles"]
    tail = normal.cdf(-cut_sd)
    levels = tail + (1 - 2 * tail) * (np.arange(count) + 0.5) / count
    return np.array([normal.inv_cdf(level) for level in levels.tolist()])
