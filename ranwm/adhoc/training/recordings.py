"""Recorded ad hoc episodes, and stretches cut from them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.adhoc import AdHocScenario, Network
from ranwm.adhoc.training.conditions import conditions
from ranwm.runtime import storage
from ranwm.runtime.shards import open_checked, read_shards
from ranwm.runtime.stored_array import StoredArray

KIND = "data set of ad hoc episodes"
# Those of the state hold one more round than the others: the one after the last step.
STATE_ARRAYS, STEP_ARRAYS = ("position_m", "energy_j", "active"), ("heads", "served", "spent_j")
ARRAYS = STATE_ARRAYS + STEP_ARRAYS
NODE_COST_LINKS = 8  # a node takes as long to learn from as this many links


class Stretch(NamedTuple):
    scenarios: list[AdHocScenario]  # by episode
    networks: list[Network]  # steps + 1
    heads: np.ndarray  # (steps, episodes, nodes)
    served: np.ndarray
    spent_j: np.ndarray


@dataclass(frozen=True, eq=False)
class Recordings:
    """Episodes with equally many nodes, each as arrays by round."""

    scenarios: list[AdHocScenario]
    episodes: Sequence[Mapping[str, np.ndarray | StoredArray]]
    by_cost: bool = False  # draw so that each episode, not each round, gets equal computing time

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(episode["heads"]) for episode in self.episodes])

    @cached_property
    def _costs(self) -> np.ndarray:
        return NODE_COST_LINKS + np.array([conditions(s)["neighbours"] for s in self.scenarios])

    def only(self, episodes: np.ndarray) -> Recordings:
        scenarios = [self.scenarios[e] for e in episodes]
        return replace(self, scenarios=scenarios, episodes=[self.episodes[e] for e in episodes])

    def draw(
        self, rng: np.random.Generator, count: int, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Episodes and starts, with `steps` recorded rounds after each."""
        room = (self.lengths - steps).clip(0)
        odds = (room > 0) / self._costs if self.by_cost else room
        episodes = rng.choice(len(room), count, p=odds / odds.sum())
        return episodes, 1 + rng.integers(room[episodes])

    def movement(
        self, episodes: np.ndarray, starts: np.ndarray, steps: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions, and who is present, after each step. After an episode, none moves."""

        def rounds(name: str) -> np.ndarray:
            pairs, later = zip(episodes, starts, strict=True), np.arange(1, steps + 1)
            spans = [self.episodes[e][name][t : t + steps + 1] for e, t in pairs]
            return np.stack([span.take(later, 0, mode="clip") for span in spans], 1)

        present = rounds("active") | (rounds("energy_j") == 0)
        return zip(rounds("position_m").astype(float), present, strict=True)

    def cut(self, episodes: np.ndarray, starts: np.ndarray, steps: int) -> Stretch:
        """Starts are 1 or more, since the round before gives velocities and sitting heads."""

        def rounds(name: str, extra: int) -> np.ndarray:
            pairs = zip(episodes, starts, strict=True)
            return np.stack(
                [self.episodes[e][name][t - 1 : t + steps + extra] for e, t in pairs], 1
            )

        position_m, energy_j, active = (rounds(name, 1) for name in STATE_ARRAYS)
        heads, served, spent_j = (rounds(name, 0) for name in STEP_ARRAYS)
        position_m, energy_j = position_m.astype(float), energy_j.astype(float)
        velocity = np.diff(position_m, axis=0) * (active[:-1] & active[1:])[..., None]
        scenarios = [self.scenarios[e] for e in episodes]
        range_m = np.array([s.range_m for s in scenarios])
        size_m = np.array([(s.area.width_m, s.area.depth_m, s.area.height_m) for s in scenarios])
        networks = [
            Network(
                position_m[t],
                velocity[t - 1],
                energy_j[t],
                heads[t - 1] & active[t],
                active[t],
                range_m,
                size_m,
            )
            for t in range(1, steps + 2)
        ]
        return Stretch(scenarios, networks, heads[1:], served[1:], spent_j[1:])


def load_recordings(folder: str | os.PathLike[str]) -> tuple[Recordings, dict[str, Any]]:
    """A data set that `adhoc collect` wrote, and its manifest. The arrays stay on disk."""
    with storage.opened(Path(folder), KIND) as manifest:
        scenarios = [AdHocScenario.from_dict(table) for table in manifest["scenarios"]]
        shards = read_shards(Path(folder), manifest, scenarios)
        episodes = [open_checked(*pair) for pair in zip(shards, manifest["shards"], strict=True)]
        return Recordings([shard.scenario for shard in shards], episodes), manifest
