"""How every ad hoc kernel is compiled, and its source of randomness."""

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

# Kernels never allocate, so arrays need no reference counts (`_nrt`). That speeds up their calls.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Cached on disk, and free of the GIL so that batches of episodes run side by side."""
    return cast(Function, numba.njit(cache=True, **OPTIONS)(function))


def record(**fields: Any) -> np.dtype:
    """An array type with named fields, which kernels read as attributes."""
    return np.dtype(list(fields.items()), align=True)


@kernel
def mix(key: Any, label: Any) -> Any:
    """SplitMix64. Draws are hashes of (seed, round, node), so there is no generator to copy."""
    z = np.uint64(key) + (np.uint64(label) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def uniform(key: Any, label: Any) -> float:
    return (mix(key, label) >> np.uint64(11)) / 9007199254740992.0


@kernel
def normal(key: Any, label: int) -> float:
    radius = math.sqrt(-2 * math.log(1 - uniform(key, 2 * label)))
    return radius * math.cos(2 * math.pi * uniform(key, 2 * label + 1))


def node_draws(seeds: np.ndarray, purpose: int, round_: int, nodes: int) -> np.ndarray:
    """(episodes, nodes) on [0, 1), the same whatever else is in the batch."""
    draws = np.empty((len(seeds), nodes))
    _fill_draws(seeds, purpose, round_, draws)
    return draws


@kernel
def _fill_draws(seeds: np.ndarray, purpose: int, round_: int, draws: np.ndarray) -> None:
    for e in range(len(seeds)):
        key = mix(mix(mix(seeds[e], 0), purpose), round_)
        for i in range(draws.shape[1]):
            draws[e, i] = uniform(key, i)
