"""Rounds of forking under the latest proposal, then learning from the recent rounds' forks."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save
from torch import Tensor

from ransim_fast import Scenario
from ranwm.learning import loop
from ranwm.learning.muon import quickest_precision
from ranwm.ran.models.general.forks import Forks, fork_episodes, joined
from ranwm.ran.models.general.losses import losses
from ranwm.ran.models.general.network import Network
from ranwm.runtime import storage
from ranwm.runtime.seeds import generator
from ranwm.runtime.threads import Workers, torch_threads

MOST_EPISODES = 16  # in one draw of a scenario
DECAY = 0.15
RECENCY = 3  # the chance of drawing a state grows as its place in the pool to this power, less 1
Pools = dict[tuple[int, int], Forks]  # by cells and slices, which a batch must share


@dataclass(frozen=True)
class Rounds:
    count: int
    settling: int  # more rounds at the end, which only learn, so that the last forks get their turn
    draws: int  # of a scenario, in each round
    steps: int  # in each round
    kept: int  # the rounds whose forks are still learned from, which bounds the memory
    learning_rate: float
    batch_tokens: int = 1024
    draw_cells: int = 6  # a draw has as many episodes as make about this many cells

    def episodes_of(self, scenario: Scenario) -> int:
        """In one draw."""
        return min(max(1, round(self.draw_cells / scenario.cells)), MOST_EPISODES)

    def seeds(self, first: int) -> range:
        return range(first, first + self.count * self.draws * MOST_EPISODES)


def train_network(
    network: Network,
    draw: Callable[[np.random.Generator], Scenario],
    rounds: Rounds,
    first_seed: int,
    folder: Path,
    threads: int,
    device: torch.device,
    is_fresh: bool = False,
) -> None:
    """Resumes from what `folder` holds, and ends on the same bits if it does."""
    precision, pools = quickest_precision(device), dict[tuple[int, int], Forks]()

    def path_of(turn: int) -> Path:
        return folder / f"forks-{turn}.checkpoint"

    def fork(index: int) -> Forks:
        scenario = draw(rng := generator("draw", first_seed, index))
        episodes = rounds.episodes_of(scenario)
        seeds = rounds.seeds(first_seed)[index * MOST_EPISODES :][:episodes]
        is_bold = is_fresh and index < rounds.draws  # a fresh network explores twice as widely
        return fork_episodes(network, scenario, seeds, rng, 1.0 + is_bold)

    def renew(turn: int) -> None:
        pools.clear()
        if not path_of(turn).exists():
            with loop.on_cpu(network, device), torch_threads(1):
                indices = range(turn * rounds.draws, (turn + 1) * rounds.draws)
                drawn = Workers(threads).map(lambda index, _: fork(index), indices)
            _write(path_of(turn), _pooled(drawn))
        recent = range(max(0, turn - rounds.kept + 1), turn + 1)
        pools.update(_pooled([part for each in recent for part in _read(path_of(each))]))
        path_of(turn - 2 * rounds.kept).unlink(missing_ok=True)

    def loss_at(step: int) -> dict[str, Tensor]:
        turn, within = divmod(step, rounds.steps)
        if not pools or (within == 0 and turn < rounds.count):
            renew(min(turn, rounds.count - 1))
        rng = generator("batch", first_seed, step)
        return losses(
            network, _batch(pools, rounds.batch_tokens, rng), rng, precision, step % 2 == 0
        )

    with torch_threads(threads), loop.on_device(network.requires_grad_(True), device):
        loop.fit(
            dict(network.named_parameters()),
            loss_at,
            (rounds.count + rounds.settling) * rounds.steps,
            rounds.learning_rate,
            folder / "training.checkpoint",
            "training",
            stride=rounds.steps,
            decay=DECAY,
            with_muon=True,
        )


def _pooled(parts: list[Forks]) -> Pools:
    """Empties `parts` as it goes, so that the forks are never held twice."""
    by_shape = defaultdict(list)
    while parts:
        part = parts.pop(0)
        by_shape[part.inputs.shape[1:3]].append(part)
    return {shape: joined(by_shape.pop(shape)) for shape in sorted(by_shape)}


def _write(path: Path, pools: Pools) -> None:
    arrays = {
        f"{index}/{name}": np.ascontiguousarray(array)
        for index, forks in enumerate(pools.values())
        for name, array in forks._asdict().items()
    }
    with storage.atomic(path) as file:
        file.write(save(arrays))


def _read(path: Path) -> list[Forks]:
    arrays = load_file(path)
    count = len(arrays) // len(Forks._fields)
    return [Forks(*(arrays[f"{index}/{name}"] for name in Forks._fields)) for index in range(count)]


def _batch(pools: Pools, tokens: int, rng: np.random.Generator) -> Forks:
    """Later states are likelier, being nearer the present proposal's and less often seen."""
    sizes = np.array(
        [len(forks.inputs) * cells * slices**0.5 for (cells, slices), forks in pools.items()]
    )
    (cells, slices), forks = list(pools.items())[rng.choice(len(pools), p=sizes / sizes.sum())]
    chosen = len(forks.inputs) * rng.random(max(2, tokens // (cells * slices))) ** (1 / RECENCY)
    return Forks(*(array[chosen.astype(int)] for array in forks))
