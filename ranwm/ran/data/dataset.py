"""A data set on disk: memory-mapped `.npy` shards and a JSON manifest."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ransim_fast import InputError, Rule, Scenario
from ranwm.ran.stored_rules import stored_rule
from ranwm.runtime import storage
from ranwm.runtime.workers import workers

ScenarioT = TypeVar("ScenarioT")
KIND = "data set"
EPISODE_ARRAYS = ("observations", "actions", "costs")
BRANCH_ARRAYS = ("branch_seconds", "branch_plans", "branch_costs", "branch_first", "branch_others")


@dataclass(frozen=True, eq=False)
class Shard(Generic[ScenarioT]):
    """Episodes of one scenario. `shard["observations"]` maps that array from disk."""

    folder: Path
    index: int
    scenario: ScenarioT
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
    shards: list[Shard[Scenario]]

    @property
    def rule(self) -> Rule:
        with storage.blamed(self.folder, KIND):
            return stored_rule(self.manifest, self.scenarios[0])

    @property
    def seeds(self) -> range:
        return range(*self.manifest["seeds"][0])

    @property
    def seen_seeds(self) -> list[range]:
        """Its own, and those that made the controller that it explored around."""
        return [self.seeds, *(range(*span) for span in self.manifest.get("controller_seeds", ()))]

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
            own = shard[name]
            if own.shape[1:] != first.shape[1:]:
                raise InputError(f"the scenarios in {self.folder} differ in size; use its shards")
            whole[np.asarray(shard.seeds) - self.seeds.start] = own
        return whole


def array_names(branched: bool) -> tuple[str, ...]:
    return EPISODE_ARRAYS + BRANCH_ARRAYS * branched


def digest(arrays: Iterable[np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def write_dataset(
    job: dict[str, Any],
    kind: str,
    shards: Sequence[Shard[Any]],
    names: Sequence[str],
    simulate: Callable[[Shard[Any]], Mapping[str, np.ndarray]],
    threads: int | None,
    cluster: str | None,
) -> dict[str, Any]:
    """Simulate the shards that are not there yet and store them here, then the manifest."""
    folder, episodes = shards[0].folder, sum(len(shard.seeds) for shard in shards)

    def entry_of(shard: Shard[Any], arrays: Any) -> dict[str, Any]:
        return {
            "scenario": (shard.seeds.start - shards[0].seeds.start) % len(job["scenarios"]),
            "seeds": [shard.seeds.start, shard.seeds.stop, shard.seeds.step],
            "shapes": {name: arrays[name].shape for name in names},
            "digest": digest(arrays[name] for name in names),
        }

    def store(index: int, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        shards[index].write(arrays)
        return entry_of(shards[index], arrays)

    with workers(threads, cluster) as pool:
        storage.claim(folder, job)
        missing = [s.index for s in shards if not all(s.path(name).exists() for name in names)]
        stored = pool.tracked(
            "collecting",
            lambda index: simulate(shards[index]),
            missing,
            lambda index: len(shards[index].seeds),
            store,
        )
    fresh = dict(zip(missing, stored, strict=True))
    entries = [fresh.get(shard.index) or entry_of(shard, shard) for shard in shards]
    whole = hashlib.sha256("".join(entry["digest"] for entry in entries).encode()).hexdigest()
    result = {"episodes": episodes, "digest": whole}
    storage.finish(folder, kind, result | job | {"shards": entries})
    return result | {"out": str(folder)}


def read_shards(
    folder: Path, manifest: dict[str, Any], scenarios: Sequence[ScenarioT]
) -> list[Shard[ScenarioT]]:
    shards = []
    for index, entry in enumerate(manifest["shards"]):
        shard = Shard(folder, index, scenarios[entry["scenario"]], range(*entry["seeds"]))
        for name, shape in entry["shapes"].items():
            try:
                found = shard[name].shape
            except (ValueError, EOFError):
                raise ValueError(f"{shard.path(name).name} is cut short") from None
            if list(found) != shape:
                raise ValueError(f"{shard.path(name).name} belongs to another data set")
        shards.append(shard)
    return shards


def read_checked(shard: Shard[Any], entry: dict[str, Any]) -> dict[str, np.ndarray]:
    """Every array of a shard in memory, if they are what its manifest entry says was written."""
    arrays = {name: np.array(shard[name]) for name in entry["shapes"]}
    if digest(arrays.values()) != entry["digest"]:
        raise InputError(f"{shard.path('*')} are damaged, or belong to another data set")
    return arrays


def load_dataset(folder: str | os.PathLike[str]) -> Dataset:
    folder = Path(folder)
    with storage.opened(folder, KIND) as manifest:
        scenarios = [Scenario.from_dict(table) for table in manifest["scenarios"]]
        return Dataset(folder, manifest, scenarios, read_shards(folder, manifest, scenarios))
