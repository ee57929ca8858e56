"""A data set on disk: memory-mapped `.npy` shards and a JSON manifest."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError, Rule, Scenario
from ranwm import storage

KIND = "data set"
EPISODE_ARRAYS = ("observations", "actions", "costs")
BRANCH_ARRAYS = ("branch_seconds", "branch_plans", "branch_costs", "branch_first", "branch_others")


@dataclass(frozen=True, eq=False)
class Shard:
    """Episodes of one scenario. `shard["observations"]` maps that array from disk."""

    folder: Path
    index: int
    scenario: Scenario
    seeds: range

    def path(self, name: str) -> Path:
        return self.folder / f"{self.index:05d}.{name}.npy"

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self.path(name), mmap_mode="r", allow_pickle=False)

    def write(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            with storage.atomic(self.path(name)) as file:
                np.save(file, array, allow_pickle=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    folder: Path
    manifest: dict[str, Any]
    scenarios: list[Scenario]
    shards: list[Shard]

    @property
    def rule(self) -> Rule:
        return Rule.named(self.manifest["rule"], self.scenarios[0])

    @property
    def seeds(self) -> range:
        return range(*self.manifest["seeds"][0])

    @property
    def observations(self) -> np.ndarray:
        """(episodes, warm-up + T, fields)."""
        return self.gather("observations")

    @property
    def actions(self) -> np.ndarray:
        """(episodes, T, P), or (episodes, T, cells, P)."""
        return self.gather("actions")

    @property
    def costs(self) -> np.ndarray:
        """(episodes, T)."""
        return self.gather("costs")

    def __len__(self) -> int:
        return len(self.seeds)

    def gather(self, name: str) -> np.ndarray:
        """One array of every shard, read into memory in the order of the seeds."""
        first = self.shards[0][name]
        whole = np.empty((len(self), *first.shape[1:]), first.dtype)
        for shard in self.shards:
            if shard[name].shape[1:] != first.shape[1:]:
                raise InputError(f"the scenarios in {self.folder} differ in size; use its shards")
            whole[np.asarray(shard.seeds) - self.seeds.start] = shard[name]
        return whole


def array_names(branched: bool) -> tuple[str, ...]:
    return EPISODE_ARRAYS + BRANCH_ARRAYS * branched


def digest(arrays: Iterable[np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def load_dataset(folder: str | os.PathLike[str]) -> Dataset:
    folder = Path(folder)
    with storage.opened(folder, KIND) as manifest:
        scenarios = [Scenario.from_dict(table) for table in manifest["scenarios"]]
        shards = [
            Shard(folder, index, scenarios[entry["scenario"]], range(*entry["seeds"]))
            for index, entry in enumerate(manifest["shards"])
        ]
        for shard in shards:
            for name in array_names(manifest["recipe"]["branches"] > 0):
                try:
                    rows = len(shard[name])
                except (ValueError, EOFError):
                    raise ValueError(f"{shard.path(name).name} is cut short") from None
                if name != "branch_seconds" and rows != len(shard.seeds):
                    raise ValueError(f"{shard.path(name).name} belongs to another data set")
        return Dataset(folder, manifest, scenarios, shards)
