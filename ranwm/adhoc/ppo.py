"""PPO for the per-node policy, in any world that has a `network` and a `step`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import Network
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.features import PRICES, STEEPNESSES, Thrift, features, team_advantage
from ranwm.adhoc.graph import Graph
from ranwm.adhoc.policy import ActorCritic
from ranwm.learning.loop import fit
from ranwm.runtime.seeds import generator

HORIZON = 24
NODES_IN_A_ROUND = 2400  # over all the networks of a rollout
ROUNDS_IN_A_BATCH = 2
DISCOUNT = 0.9
TRACE_DECAY = 0.7
CLIP = 0.3
ENTROPY_WEIGHT = 0.02
VALUE_WEIGHT = 0.5
LEARNING_RATE = 2e-3


class World(Protocol):
    @property
    def network(self) -> Network: ...

    def step(self, heads: np.ndarray) -> Outcome: ...


class Round(NamedTuple):
    inputs: Tensor
    graph: Graph
    active: Tensor
    changed: Tensor
    log_chance: Tensor
    advantage: Tensor
    target: Tensor


def networks_in_a_rollout(nodes: int) -> int:
    return max(1, NODES_IN_A_ROUND // nodes)


def train_policy(
    policy: ActorCritic,
    world_at: Callable[[np.random.Generator], World],
    rollouts: int,
    passes: int,
    seed: int,
    checkpoint: Path,
) -> None:
    """Take `passes` over each rollout, which starts wherever `world_at` puts it."""
    stride = passes * HORIZON // ROUNDS_IN_A_BATCH
    rounds: list[Round] = []

    def loss_at(step: int) -> dict[str, Tensor]:
        if step % stride == 0:
            rng = generator("rollout", seed, step // stride)
            fresh = _roll_out(policy, world_at(rng), rng)
            rounds[:] = [fresh[t] for _ in range(passes) for t in rng.permutation(HORIZON)]
        first = step % stride * ROUNDS_IN_A_BATCH
        entropy_weight = ENTROPY_WEIGHT * (1 - step / (rollouts * stride))
        chosen = rounds[first : first + ROUNDS_IN_A_BATCH]
        return {str(i): _loss(policy, one, entropy_weight) for i, one in enumerate(chosen)}

    parameters = dict(policy.named_parameters())
    fit(
        parameters,
        loss_at,
        rollouts * stride,
        LEARNING_RATE,
        checkpoint,
        "training the policy",
        stride,
    )


def _log_chance(logits: Tensor, changed: Tensor) -> Tensor:
    return -F.binary_cross_entropy_with_logits(logits, changed, reduction="none")


@torch.no_grad()
def _roll_out(policy: ActorCritic, world: World, rng: np.random.Generator) -> list[Round]:
    shape = world.network.head.shape
    price = np.exp(rng.uniform(math.log(PRICES[0]), math.log(PRICES[1]), len(world.network.head)))
    thrift = Thrift(price, rng.uniform(STEEPNESSES[0], STEEPNESSES[1], len(price)))
    taken, rewards, values = [], [], []
    for t in range(HORIZON + 1):
        network = world.network
        inputs, graph = torch.from_numpy(features(network, thrift)), Graph.of(network)
        active = torch.from_numpy(network.active).flatten().float()
        logits, value = policy(inputs, graph)
        values.append(value * active)
        if t < HORIZON:
            changed = rng.random(shape) < logits.sigmoid().numpy().reshape(shape)
            reward = thrift.reward(network, *world.step(network.head ^ changed))
            # Centred, so that values stay small and a death is neither prize nor penalty.
            centred = (reward - np.exp(-0.35 * price[:, None]) * network.active) / (
                0.6 + price[:, None] / 6
            )
            rewards.append(torch.from_numpy(centred).flatten().float())
            flags = torch.from_numpy(changed).flatten().float()
            taken.append((inputs, graph, active, flags, _log_chance(logits, flags)))

    rounds, advantage = [], torch.zeros_like(values[0])
    for t in reversed(range(HORIZON)):
        surprise = rewards[t] + DISCOUNT * values[t + 1] - values[t]
        advantage = surprise + DISCOUNT * TRACE_DECAY * advantage
        team = torch.from_numpy(team_advantage(taken[t][1].links, advantage.numpy()))
        rounds.append(Round(*taken[t], team, values[t] + advantage))
    return rounds


def _loss(policy: ActorCritic, one: Round, entropy_weight: float) -> Tensor:
    logits, value = policy(one.inputs, one.graph)
    ratio = (_log_chance(logits, one.changed) - one.log_chance).clamp(max=3).exp()
    gain = torch.minimum(ratio * one.advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * one.advantage)
    entropy = F.softplus(logits) - logits * logits.sigmoid()
    error = F.smooth_l1_loss(value, one.target, reduction="none")
    per_node = VALUE_WEIGHT * error - gain - entropy_weight * entropy
    return (per_node * one.active).sum() / one.active.sum().clamp(min=1)
