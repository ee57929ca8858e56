"""How the model is trained from nothing, and how it is trained further on one scenario."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ransim_fast import Scenario
from ranwm.ran.control.cem import Search
from ranwm.ran.world_model import profile, scenarios
from ranwm.ran.world_model.forks import FORKS, SPREADS
from ranwm.ran.world_model.model import new_network
from ranwm.ran.world_model.network import LATER_S, Network
from ranwm.ran.world_model.training import Rounds, train_network

WIDTH = 128
# The proposal acts alone, unless a user asks for iterations.
SEARCH = Search(samples=32, iterations=0, spread=0.1, knot_correlation=1, risk=0, per_cell=True)
FROM_NOTHING = {
    "any": Rounds(90, 8, draws=1100, steps=280, kept=22, learning_rate=2e-3, batch_tokens=2048),
    "any-quick": Rounds(count=10, settling=1, draws=250, steps=160, kept=10, learning_rate=2e-3),
    "any-tiny": Rounds(2, 1, draws=2, steps=2, kept=2, learning_rate=2e-3, batch_tokens=64),
}
ADAPTING = Rounds(12, 2, draws=0, steps=180, kept=12, learning_rate=5e-4, draw_cells=48)
ADAPTING_MINUTES = 3
# What forking takes of a core. These only size the work, so that it does not depend on the clock.
FORKING_S = 130
S_PER_JOB = {False: 15e-9, True: 70e-9}  # by whether cells are served by event
S_PER_CELL_SECOND = 8e-6


def from_nothing(
    rounds: Rounds, seed: int, first_seed: int, folder: Path, threads: int, device: torch.device
) -> Network:
    network, traces = new_network(WIDTH, seed), scenarios.write_traces(folder)

    def draw(rng: np.random.Generator) -> Scenario:
        return scenarios.draw_scenario(rng, traces)

    train_network(network, draw, rounds, first_seed, folder, threads, device, is_fresh=True)
    return network


def adapting_rounds(scenario: Scenario, minutes: float) -> Rounds:
    """As many forks as fit in the time: far fewer on a busy network than on a quiet one."""
    effort = minutes / ADAPTING_MINUTES
    jobs_per_s = sum(profile.mean_jobs_per_s(item) for item in scenario.slices.values())
    cell_second_s = S_PER_CELL_SECOND + jobs_per_s * S_PER_JOB[scenario.is_served_by_event]
    forked_s = FORKS * (len(SPREADS) + 3) * LATER_S
    episodes = ADAPTING.episodes_of(scenario)
    draw_s = episodes * scenario.cells * forked_s * cell_second_s + FORKS * 2e-3
    # More time brings more rounds and not larger ones, so that no more is held at once.
    count = max(1, round(ADAPTING.count * max(effort, math.sqrt(effort))))
    return replace(
        ADAPTING,
        count=count,
        draws=max(1, round(effort * FORKING_S / count / draw_s)),
        settling=round(count * ADAPTING.settling / ADAPTING.count),
        steps=max(1, round(effort * ADAPTING.count * ADAPTING.steps / count)),
    )
