"""Default seeds. Episode i takes the first seed + i, and these ranges never meet."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ransim_fast.errors import whole_number
from ransim_fast.simulator import MAX_EPISODES, MAX_SEED

TRAINING = 0
TUNING = 10_000_000
EVALUATION = 20_000_000
VALIDATION = 30_000_000
STUDY = 1_000_000_000  # and up: a study's data sets
ADAPTING = 1 << 50  # and up, past every study's


def episode_seeds(first: int, episodes: int) -> range:
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    first = whole_number("seed", first, 0, MAX_SEED - episodes)
    return range(first, first + episodes)


def overlap(used: range, seen: Iterable[range]) -> bool:
    return any(used.start < span.stop and span.start < used.stop for span in seen)


def generator(purpose: str, *keys: int) -> np.random.Generator:
    """An independent stream for each purpose and keys, so nothing depends on batching or order."""
    return np.random.default_rng([int.from_bytes(purpose.encode()), *map(int, keys)])


class OwnSeed(int):
    """A controller's seed for an episode, which is not the seed of its traffic."""

    planning: Callable[[int], np.random.Generator]  # the episode's stream for each step's search

    @classmethod
    def of_episode(cls, seed: int) -> OwnSeed:
        own = cls(generator("controller", seed).integers(2**32))
        own.planning = partial(generator, "plan", seed)
        return own


def planning_generator(seed: int, step: int) -> np.random.Generator:
    """The same whether a planner was started with an episode's seed, or with its own for it."""
    return seed.planning(step) if isinstance(seed, OwnSeed) else generator("plan", seed, step)
