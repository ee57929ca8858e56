"""How `wm-cluster`'s actor learns: in imagined rounds or, without a model, in real ones.

A node's cost is its priced energy, and its outage cost if it goes unserved. An offer is judged by
the costs of all nodes within about two ranges: the whole network's would bury it in noise.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import Network
from ranwm.adhoc.training import ppo
from ranwm.adhoc.training.imagination import GivenMovement, play_out
from ranwm.adhoc.training.recordings import Recordings
from ranwm.adhoc.wm_cluster.actor import CLOSE_CALL, TEMPERATURE, Agent, Dream, Learned, NodeMemory
from ranwm.adhoc.wm_cluster.losses import draw_connectivity

HORIZON = 96  # rounds in a rollout
SETTLING = 10  # at its start, and at its end, in which no decision is learned from
MOST_DECISIONS = 12_000  # kept from one rollout
BATCHES = 6  # in a pass over them
FILTERED_ROUNDS = 4  # through which a model-free agent's gradient reaches its filter
DISCOUNT = 0.92
# On the price of energy. At its full steepness, the actor learns to pass the role around too often.
PRICE_POWER = 0.4
MOST_OUTAGE_COST = 3.0  # units
FIRST_DEBT_ROUNDS = 2.0  # the spread of the debt that networks start with
CLIP = 0.2


class Decisions(NamedTuple):
    """Close calls. The first axis runs over them."""

    state: Tensor  # before the rounds of `inputs`
    inputs: Tensor  # (decisions, rounds, fields), ending with the decision's own
    saving: Tensor
    margin: Tensor
    offered: Tensor
    gain: Tensor  # the neighbourhood's fall in cost over the following rounds


def losses(agent: Agent, batch: Decisions, to_come: float) -> dict[str, Tensor]:
    state = batch.state
    with torch.set_grad_enabled(agent.world_model is None):
        for inputs in batch.inputs.unbind(1):
            state = agent.model(state, inputs)
    margin = batch.saving + agent.correction(state, inputs)
    value = agent.critic(torch.cat([state.detach(), inputs], -1))[:, 0]
    advantage, sign = batch.gain - value.detach(), (2 * batch.offered - 1) / TEMPERATURE
    ratio = (F.logsigmoid(sign * margin) - F.logsigmoid(sign * batch.margin)).exp()
    gain = ppo.clipped_gain(ratio, advantage, CLIP)
    count = max(len(gain), 1)
    return {
        "actor": -gain.sum() / count,
        "critic": (value - batch.gain).square().sum() / count / 10,
    }


@torch.no_grad()
def roll_out(
    agent: Agent, recordings: Recordings, rng: np.random.Generator, passes: int
) -> list[Decisions]:
    count = ppo.networks_in_a_rollout(recordings.scenarios[0].nodes)
    starts = recordings.draw(rng, count, 1)
    first = recordings.cut(*starts, 0)
    policy = Learned(draw_connectivity(rng, count), agent=agent, exploration=rng)
    given = first.scenarios, first.networks[0], recordings.movement(*starts, HORIZON)
    world = Dream(agent.world_model, *given) if agent.world_model else GivenMovement(*given)
    state = policy.start_each(first.scenarios, rng.integers(2**62, size=count).tolist())
    state.memory.own["debt_rounds"].reshape(count, -1)[:] = rng.normal(
        0, FIRST_DEBT_ROUNDS, (count, 1)
    )

    networks, memories, costs = [], [], []
    for network, after, (served, spent_j) in play_out(world, policy.act, state, HORIZON):
        networks.append(network)
        memories.append(after.memory)
        costs.append(_cost(after.memory.own, served.ravel(), spent_j.ravel()))
    filtered = 1 if policy.world_model else FILTERED_ROUNDS
    found = _close_calls(networks, memories, np.array(costs), filtered, rng)
    orders = [rng.permutation(len(found.gain)) for _ in range(passes)]
    parts = [part for order in orders for part in np.array_split(order, BATCHES)]
    return [Decisions(*(values[part] for values in found)) for part in parts]


def _cost(own: np.ndarray, served: np.ndarray, spent_j: np.ndarray) -> np.ndarray:
    """In units: this round's cost, and the cost that each node expected with no change."""
    unit_j = own["unit_j"].clip(1e-12)
    outage = np.minimum(own["outage_cost"] / unit_j, MOST_OUTAGE_COST)
    price, cost = own["price"] ** PRICE_POWER, np.minimum(own["cost"] / unit_j, MOST_OUTAGE_COST)
    expected = cost * np.where(own["head"], price / own["price"].clip(1e-12), 1)
    return np.stack([price * spent_j / unit_j + outage * ~served, expected], dtype="f4")


def _close_calls(
    networks: list[Network],
    memories: list[NodeMemory],
    costs: np.ndarray,
    filtered: int,
    rng: np.random.Generator,
) -> Decisions:
    nodes, learned = networks[0].active.shape[1], range(SETTLING, HORIZON - SETTLING)
    close = {
        t: (abs(memories[t].margin) < CLOSE_CALL) & networks[t].active.ravel() for t in learned
    }
    share = MOST_DECISIONS / max(1, sum(map(np.count_nonzero, close.values())))
    to_come: Any = 0.0
    rounds_to_come: Any = 0.0
    parts = []
    for t in reversed(range(SETTLING, HORIZON)):
        network, memory, (cost, expected) = networks[t], memories[t], costs[t]
        active = network.active.ravel()
        to_come = active * (cost + DISCOUNT * to_come)
        rounds_to_come = active * (1 + DISCOUNT * rounds_to_come)
        if t not in learned:
            continue
        chosen = np.flatnonzero(close[t])
        chosen = chosen[rng.random(len(chosen)) < share]
        episode, node = np.divmod(chosen, nodes)
        place = (network.position_m / network.range_m[:, None, None]).astype(np.float32)
        apart = place[episode] - place[episode, node, None]
        weight = (2.2 - np.sqrt(np.einsum("dnk,dnk->dn", apart, apart))).clip(0, 1)
        weight *= network.active[episode]
        gains = (expected * rounds_to_come - to_come).reshape(-1, nodes)[episode]
        gain = (weight * gains).sum(1) / np.sqrt(weight.sum(1) + 5)  # of like spread at any density
        window = memories[t + 1 - filtered : t + 1]
        parts.append(
            (
                memories[t - filtered].state.numpy()[chosen],
                np.stack([each.inputs.numpy()[chosen] for each in window], 1),
                *(
                    values[chosen]
                    for values in (memory.own["saving"], memory.margin, memory.offered)
                ),
                gain,
            )
        )
    return Decisions(
        *(torch.as_tensor(np.concatenate(x)).float() for x in zip(*parts, strict=True))
    )


METHOD = ppo.Method(roll_out, losses, HORIZON, BATCHES, real_passes=2, learning_rate=3e-3)
