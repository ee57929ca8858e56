"""How `g-rssm`'s actor learns: in rounds that G-RSSM imagines or, without a model, in real ones.

A change of role is judged by the advantages of the nodes around it: the whole network's would
bury it in noise.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import Network, energy
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.grssm.actor import Agent, GraphPolicy
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.grssm.model import flat
from ranwm.adhoc.grssm.prices import THRIFTS, Prices
from ranwm.adhoc.training import ppo
from ranwm.adhoc.training.imagination import GivenMovement, charge_table_j, play_out
from ranwm.adhoc.training.recordings import Recordings

HORIZON = 32
PAST_ROUNDS = 2  # recorded ones, from which the first state is filtered
HEADLESS_SHARE = 0.1  # of the networks start with no head, as an episode does
USUAL_SERVICE = 0.9
DISCOUNT = 0.9
TRACE_DECAY = 0.6
TEAM_REACH = 3.0  # ranges; with much less, the actor learns to push costs onto the nodes beyond
CLIP = 0.3
ENTROPY_WEIGHT = 0.02
VALUE_WEIGHT = 0.5


class Choice(NamedTuple):
    """One round. Tensors are by flat node."""

    inputs: Tensor
    graph: Graph
    prices: Prices
    active: Tensor
    changed: Tensor
    log_chance: Tensor
    value: Tensor


class Batch(NamedTuple):
    choice: Choice
    advantage: Tensor  # the neighbourhood's
    target: Tensor  # for the node's own value


@torch.no_grad()
def roll_out(
    agent: Agent, recordings: Recordings, rng: np.random.Generator, passes: int
) -> list[Batch]:
    count = ppo.networks_in_a_rollout(recordings.scenarios[0].nodes)
    episodes, starts = recordings.draw(rng, count, PAST_ROUNDS)
    past = recordings.cut(episodes, starts, PAST_ROUNDS)
    world: Any
    if agent.model:
        world = GraphPolicy(agent=agent, connectivity=1).dream(past, rng)
    else:
        movement = recordings.movement(episodes, starts + PAST_ROUNDS, HORIZON + 2)
        world = GivenMovement(past.scenarios, past.networks[-1], movement)
    world.step(world.network.head & (rng.random((count, 1)) > HEADLESS_SHARE), None)
    charges, thrift = (
        energy.charges_of(past.scenarios),
        np.exp(rng.uniform(*np.log(THRIFTS), size=count)),
    )

    def act(_: Any, network: Network) -> tuple[np.ndarray, Choice]:
        prices, graph = (
            Prices.of(network, charge_table_j(charges, network), thrift),
            Graph.of(network),
        )
        inputs = agent.inputs(world.state if agent.model else None, network, prices)
        (logits, value), active = agent.policy(inputs, graph), flat(network.active)
        flips = rng.random(network.head.shape) < logits.sigmoid().numpy().reshape(count, -1)
        chance = _log_chance(logits, changed := flat(flips))
        choice = Choice(inputs, graph, prices, active, changed, chance, value * active)
        return network.head ^ flips, choice

    batches = _judged(list(play_out(world, act, None, HORIZON + 1)), count)
    return [batches[t] for _ in range(passes) for t in rng.permutation(HORIZON)]


def _judged(rounds: list[tuple[Network, Choice, Outcome]], count: int) -> list[Batch]:
    """Generalised advantages. The last round gives only its value."""
    # Rewards shrink where a head is dear, so that values are alike at any density.
    head_cost = rounds[0][1].prices.charges[:, -1].view(count, -1)
    scale = (0.6 + head_cost.median(1, keepdim=True).values / 6).expand_as(head_cost).flatten()
    batches, advantage, later = [], torch.zeros(()), rounds[-1][1].value
    for network, choice, (served, spent_j) in reversed(rounds[:-1]):
        # Centred, so that values stay small and a death is neither prize nor penalty.
        cost = choice.prices.per_j * flat(spent_j) - choice.prices.usual
        reward = choice.active * (flat(served) - USUAL_SERVICE - cost) / scale
        surprise, later = reward + DISCOUNT * later - choice.value, choice.value
        advantage = surprise + DISCOUNT * TRACE_DECAY * advantage
        team = Graph.of(network, TEAM_REACH).sum_around(torch.stack([advantage, choice.active], -1))
        shared = (advantage + team[:, 0]) / (1 + team[:, 1] / 12).sqrt()  # of like spread anywhere
        batches.append(Batch(choice, shared, choice.value + advantage))
    return batches


def losses(agent: Agent, batch: Batch, to_come: float) -> dict[str, Tensor]:
    choice = batch.choice
    logits, value = agent.policy(choice.inputs, choice.graph)
    ratio = (_log_chance(logits, choice.changed) - choice.log_chance).clamp(max=3).exp()
    entropy = F.softplus(logits) - logits * logits.sigmoid()
    gain = ppo.clipped_gain(ratio, batch.advantage, CLIP) + ENTROPY_WEIGHT * to_come * entropy
    error = F.smooth_l1_loss(value, batch.target, reduction="none")
    share = choice.active / choice.active.sum().clamp(min=1)
    return {"actor": -gain @ share, "critic": VALUE_WEIGHT * error @ share}


def _log_chance(logits: Tensor, changed: Tensor) -> Tensor:
    return -F.binary_cross_entropy_with_logits(logits, changed, reduction="none")


METHOD = ppo.Method(
    roll_out, losses, HORIZON, batches=HORIZON, real_passes=3, learning_rate=3e-3, with_muon=True
)
