"""Episodes grouped so that any of one group can share a batch, and split for validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario, cost
from ransim_fast.sites import coupling, positions_m
from ranwm.learning.holdout import is_held_out
from ranwm.ran.specialists.data.dataset import Dataset
from ranwm.runtime.shards import open_checked
from ranwm.runtime.stored_array import StoredArray

VALIDATION_EVERY = 20  # episodes
SHARDS_IN_A_BATCH = 16


class Part(NamedTuple):
    """Some episodes of a shard, whose arrays stay on disk."""

    scenario: Scenario
    arrays: dict[str, StoredArray]
    episodes: np.ndarray
    forked_steps: np.ndarray


@dataclass
class Pool:
    """Parts with the same sites, prices and array shapes."""

    parts: list[Part]
    sizes: np.ndarray  # of each part, in episodes

    def draw(self, rng: np.random.Generator, count: int) -> Iterable[tuple[Part, np.ndarray]]:
        """`count` episodes from a few parts; reading from every part would be slow."""
        chosen = rng.choice(len(self.parts), SHARDS_IN_A_BATCH, p=self.sizes / self.sizes.sum())
        for turn, index in enumerate(chosen[:count]):
            part, own = self.parts[index], len(range(turn, count, SHARDS_IN_A_BATCH))
            yield part, part.episodes[rng.integers(len(part.episodes), size=own)]


def make_pools(datasets: Sequence[Dataset], names: Sequence[str]) -> tuple[list[Pool], list[Pool]]:
    """Training and validation pools, split by episode. One lone episode serves as both."""
    splits: tuple[dict[object, list[Part]], ...] = ({}, {})
    for dataset in datasets:
        for shard, entry in zip(dataset.shards, dataset.manifest["shards"], strict=True):
            arrays = {k: array for k, array in open_checked(shard, entry).items() if k in names}
            forked_steps = arrays["branch_seconds"][:] if "branch_seconds" in names else np.zeros(0)
            shapes = tuple(array.shape[2:] for array in arrays.values())
            unit_prices = repr(cost.prices(cost.unweighted(shard.scenario)))
            places = positions_m(shard.scenario).tobytes() + coupling(shard.scenario).tobytes()
            key = (places, unit_prices, shapes)
            held_out = is_held_out(shard.seeds, VALIDATION_EVERY)
            for split, chosen in zip(splits, (~held_out, held_out), strict=True):
                if chosen.any():
                    part = Part(shard.scenario, arrays, np.flatnonzero(chosen), forked_steps)
                    split.setdefault(key, []).append(part)
    training, validation = (
        [Pool(parts, np.array([len(p.episodes) for p in parts], float)) for parts in split.values()]
        for split in splits
    )
    return training or validation, validation or training


def choose_pool(pools: list[Pool], rng: np.random.Generator) -> Pool:
    """In proportion to cell-episodes, since batches hold equal numbers of cells."""
    sizes = np.array([pool.sizes.sum() * pool.parts[0].scenario.cells for pool in pools])
    return pools[rng.choice(len(pools), p=sizes / sizes.sum())]


def history_before(part: Part, episodes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The observations that a controller saw before deciding each scored step."""
    length = part.scenario.history_steps
    firsts = steps + (part.scenario.warmup_steps - length)
    return part.arrays["observations"].stretches(pairs(episodes, firsts), length, axis=1)


def pairs(episodes: np.ndarray, rows: np.ndarray) -> list[tuple[int, int]]:
    return list(zip(episodes.tolist(), rows.tolist(), strict=True))
