"""A data set's arrays on disk, as memory-mapped `.npy` shards that its manifest lists."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError
from ranwm.runtime import files
from ranwm.runtime.jobs import Job
from ranwm.runtime.parallel import workers
from ranwm.runtime.stored_array import StoredArray

MAX_EPISODE_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Shard[ScenarioT]:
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
            with files.atomic(self.path(name)) as file:
                np.save(file, array, allow_pickle=False)


def digest(arrays: Iterable[np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def write_dataset(
    job: Job,
    kind: str,
    settings: dict[str, Any],
    shards: Sequence[Shard[Any]],
    names: Sequence[str],
    simulate: Callable[[Shard[Any]], Mapping[str, np.ndarray]],
    cluster: str | None,
) -> dict[str, Any]:
    """Simulate the shards that are not there yet and store them here, then the manifest."""

    def entry_of(shard: Shard[Any], arrays: Any) -> dict[str, Any]:
        return {
            "scenario": (shard.seeds.start - shards[0].seeds.start) % len(settings["scenarios"]),
            "seeds": [shard.seeds.start, shard.seeds.stop, shard.seeds.step],
            "shapes": {name: arrays[name].shape for name in names},
            "digest": digest(arrays[name] for name in names),
        }

    def store(index: int, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        shards[index].write(arrays)
        return entry_of(shards[index], arrays)

    with workers(job.threads, cluster) as pool:
        job.claim(**settings)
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
    episodes = sum(len(shard.seeds) for shard in shards)
    return job.finish(kind, {"episodes": episodes, "digest": whole}, shards=entries)


def read_shards[ScenarioT](
    folder: Path, manifest: dict[str, Any], scenarios: Sequence[ScenarioT]
) -> list[Shard[ScenarioT]]:
    shards = []
    for index, entry in enumerate(manifest["shards"]):
        shard = Shard(folder, index, scenarios[entry["scenario"]], range(*entry["seeds"]))
        for name, shape in entry["shapes"].items():
            try:
                found = shard[name].shape
            except ValueError, EOFError:
                raise ValueError(f"{shard.path(name).name} is cut short") from None
            if list(found) != shape:
                raise ValueError(f"{shard.path(name).name} belongs to another data set")
        shards.append(shard)
    return shards


def open_checked(shard: Shard[Any], entry: dict[str, Any]) -> dict[str, StoredArray]:
    """Every array of a shard, if they are what its manifest entry says was written."""
    if digest(shard[name] for name in entry["shapes"]) != entry["digest"]:
        raise InputError(f"{shard.path('*')} are damaged, or belong to another data set")
    return {name: StoredArray(shard.path(name)) for name in entry["shapes"]}
