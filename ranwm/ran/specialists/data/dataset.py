"""A stored data set of RAN episodes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import PHYSICS_VERSION, InputError, Rule, Scenario
from ranwm.ran.scenarios import require_alike
from ranwm.ran.stored_rules import stored_rule
from ranwm.runtime import progress, storage
from ranwm.runtime.shards import Shard, read_shards

KIND = "data set"
EPISODE_ARRAYS = ("observations", "actions", "costs")
BRANCH_ARRAYS = ("branch_seconds", "branch_plans", "branch_costs", "branch_first", "branch_others")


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
        return [self.seeds, *(range(*span) for span in self.manifest["controller_seeds"])]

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


def load_dataset(folder: str | os.PathLike[str]) -> Dataset:
    """Opens what `collect` stored. `.shards[0]["actions"]` maps one array from the disk."""
    folder = Path(folder)
    with storage.opened(folder, KIND, lambda stored: {"controller_seeds": []} | stored) as manifest:
        scenarios = [Scenario.from_dict(table) for table in manifest["scenarios"]]
        return Dataset(folder, manifest, scenarios, read_shards(folder, manifest, scenarios))


def load_alike(folders: Sequence[Path | str]) -> list[Dataset]:
    """Data sets that one model can learn from together."""
    if not folders:
        raise InputError("name at least one data set")
    datasets = [load_dataset(folder) for folder in folders]
    first = datasets[0]
    for dataset in datasets:
        require_alike(first.scenarios[0], dataset.scenarios[0], f"data set {first.folder}")
        if dataset.rule != first.rule:
            raise InputError(
                f"{first.folder} was collected under the {first.rule.name} rule, "
                f"but {dataset.folder} under {dataset.rule.name}"
            )
        if dataset.manifest["physics_version"] != PHYSICS_VERSION:
            progress.note(f"{dataset.folder} comes from another version of the simulator's physics")
    return datasets
