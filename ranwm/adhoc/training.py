"""The three kinds of ad hoc training: the model, a policy inside it, and a policy without it."""

from itertools import count
from pathlib import Path

import numpy as np
import torch

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, Network
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc import ppo
from ranwm.adhoc.behaviour import LAST_SHARE
from ranwm.adhoc.grssm import GRSSM
from ranwm.adhoc.imagination import Dream, sequence_loss
from ranwm.adhoc.policy import ActorCritic
from ranwm.adhoc.sequences import Recordings
from ranwm.learning.loop import fit, mean_losses
from ranwm.runtime import seeds

SEQUENCE = 6  # rounds
NODES_IN_A_BATCH = 800
WARM_UP = 2  # recorded rounds before a dream
HELD_OUT_EVERY = 11  # episodes
MODEL_FREE_SEEDS = 5_000_000  # and up
MODEL_FREE_PASSES = 8  # real rounds are scarce, so each is used more often than an imagined one


def train_model(
    model: GRSSM, recordings: Recordings, steps: int, seed: int, folder: Path
) -> dict[str, dict[str, float]]:
    """Returns the loss on held-out episodes, before and after."""
    usable = np.flatnonzero(recordings.lengths > SEQUENCE)
    held_out = usable[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    training = recordings.only(np.setdiff1d(usable, held_out))
    validation = recordings.only(held_out) if len(held_out) else training

    def loss(source: Recordings, rng: np.random.Generator) -> dict[str, torch.Tensor]:
        return sequence_loss(
            model, source.draw(rng, max(1, NODES_IN_A_BATCH // model.nodes), SEQUENCE), rng
        )

    def held_out_loss() -> dict[str, float]:
        return mean_losses(lambda i: loss(validation, seeds.generator("validation", i)), 8)

    before = held_out_loss()
    fit(
        dict(model.named_parameters()),
        lambda step: loss(training, seeds.generator("sequence", seed, step)),
        steps,
        1e-3 if model.coupling == "flat" else 6e-3,
        folder / "model.checkpoint",
        "training G-RSSM",
    )
    return {"loss_before": before, "loss": held_out_loss()}


def train_in_imagination(
    policy: ActorCritic,
    model: GRSSM,
    recordings: Recordings,
    rollouts: int,
    seed: int,
    folder: Path,
) -> None:
    def dream(rng: np.random.Generator) -> Dream:
        return Dream(
            model, recordings.draw(rng, ppo.networks_in_a_rollout(model.nodes), WARM_UP), rng
        )

    ppo.train_policy(policy, dream, rollouts, 2, seed, folder / "policy.checkpoint")


class Simulators:
    """Real episodes of different scenarios as one world. Each is replaced when it runs out."""

    def __init__(self, scenarios: list[AdHocScenario], first_seed: int) -> None:
        self._scenarios, self.seeds = scenarios, count(first_seed)
        self._running = [
            self._fresh() for _ in range(ppo.networks_in_a_rollout(scenarios[0].nodes))
        ]

    def renewed(self, rng: np.random.Generator) -> "Simulators":
        for i, simulator in enumerate(self._running):
            if simulator.done or simulator.network.active.mean() <= LAST_SHARE:
                self._running[i] = self._fresh()
        self.network = Network.join([simulator.network for simulator in self._running])
        return self

    def step(self, heads: np.ndarray) -> Outcome:
        outcomes = [s.step(own[None]) for s, own in zip(self._running, heads, strict=True)]
        self.network = Network.join([simulator.network for simulator in self._running])
        return Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))

    def _fresh(self) -> AdHocSimulator:
        seed = next(self.seeds)
        return AdHocSimulator(self._scenarios[seed % len(self._scenarios)], [seed])


def train_in_simulator(
    policy: ActorCritic, recordings: Recordings, seed: int, folder: Path
) -> range:
    """On the data's scenarios, for as many rounds as it holds. Returns the seeds that it ran."""
    first_seed = MODEL_FREE_SEEDS + seed % 1000 * 4000
    worlds = Simulators(recordings.scenarios, first_seed)
    per_rollout = ppo.HORIZON * ppo.networks_in_a_rollout(recordings.scenarios[0].nodes)
    rollouts = -(-int(recordings.lengths.sum()) // per_rollout)
    checkpoint = folder / "policy.checkpoint"
    checkpoint.unlink(missing_ok=True)  # the running episodes are not in it, so start again
    ppo.train_policy(policy, worlds.renewed, rollouts, MODEL_FREE_PASSES, seed, checkpoint)
    return range(first_seed, next(worlds.seeds))
