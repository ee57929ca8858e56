"""Rounds of learning from recent forks, while other processes fork under the latest proposal."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ransim_fast import Scenario
from ranwm.learning import loop
from ranwm.learning.muon import quickest_precision
from ranwm.ran.world_model.forks import Forks, fork_episodes
from ranwm.ran.world_model.losses import losses
from ranwm.ran.world_model.network import Network
from ranwm.ran.world_model.replay import Replay
from ranwm.runtime.parallel.local import torch_threads
from ranwm.runtime.parallel.processes import Processes
from ranwm.runtime.seeds import generator

MOST_EPISODES = 16  # in one draw of a scenario
DECAY = 0.1
MOST_FORKERS = 3  # each takes half a GB, and more would only wait for the learning
Draw = Callable[[np.random.Generator], Scenario]


@dataclass(frozen=True)
class Rounds:
    count: int
    settling: int  # more rounds at the end, which only learn, so that the last forks get their turn
    draws: int  # of a scenario, in each round
    steps: int  # in each round
    kept: int  # the rounds whose forks are still learned from, which bounds the disk space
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
    draw: Draw,
    rounds: Rounds,
    first_seed: int,
    folder: Path,
    threads: int,
    device: torch.device,
    is_fresh: bool = False,
) -> None:
    """Resumes from what `folder` holds, and ends on the same bits if it does.

    Each round's forks are made during the round before, from the weights at its start.
    """
    # torch would keep oneDNN's kernels for every shape of batch, which takes 0.5 GB for no gain.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    precision, replay = quickest_precision(device), Replay(folder, rounds.kept)
    learning_threads = max(1, threads // 2)
    forkers = Processes(min(threads - learning_threads, MOST_FORKERS))
    begun: dict[int, Callable[[], list[Forks]]] = {}

    def begin_forking(turn: int) -> None:
        if turn < rounds.count and not replay.has(turn):
            boldness = 2.0 if is_fresh and turn < 2 else 1.0  # while the proposal knows nothing
            actor = copy.deepcopy(network).cpu()
            work = partial(_fork, actor, draw, rounds, first_seed, boldness)
            begun[turn] = forkers.begin(work, range(turn * rounds.draws, (turn + 1) * rounds.draws))

    def finish_forking(turn: int) -> None:
        if turn in begun:
            with loop.on_cpu(network, device):  # with one thread, the forking is done here
                replay.add(turn, begun.pop(turn)())

    def loss_at(step: int) -> dict[str, Tensor]:
        turn, within = divmod(step, rounds.steps)
        if within == 0:
            begin_forking(turn)  # only the first round's are not there yet
            finish_forking(turn)
            begin_forking(turn + 1)
            replay.advance_to(min(turn, rounds.count - 1))
        if within == rounds.steps - 1:  # before the checkpoint, which outdates their weights
            finish_forking(turn + 1)
        rng = generator("batch", first_seed, step)
        batch = replay.batch(rounds.batch_tokens, rng)
        return losses(network, batch, rng, precision, with_fields=step % 2 == 0)

    with forkers, torch_threads(learning_threads), loop.on_device(network, device):
        loop.fit(
            dict(network.requires_grad_(True).named_parameters()),
            loss_at,
            (rounds.count + rounds.settling) * rounds.steps,
            rounds.learning_rate,
            folder / "training.checkpoint",
            "training",
            stride=rounds.steps,
            decay=DECAY,
            with_muon=True,
        )


def _fork(
    network: Network, draw: Draw, rounds: Rounds, first_seed: int, boldness: float, index: int
) -> Forks:
    scenario = draw(rng := generator("draw", first_seed, index))
    seeds = rounds.seeds(first_seed)[index * MOST_EPISODES :][: rounds.episodes_of(scenario)]
    with torch_threads(1):
        return fork_episodes(network, scenario, seeds, rng, boldness)
