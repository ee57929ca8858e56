"""PPO for the actor that all nodes share, in imagined rounds or, without a model, in real ones.

A node's cost is its priced energy, and its outage cost if it goes unserved. An offer is judged by
the costs of all nodes within about two ranges: the whole network's would bury it in noise.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import Network
from ranwm.adhoc.agent.actor import CLOSE_CALL, TEMPERATURE, Agent, Learned, NodeMemory
from ranwm.adhoc.model.fitting import draw_connectivity
from ranwm.adhoc.model.grssm import GRSSM
from ranwm.adhoc.model.imagination import Dream
from ranwm.adhoc.model.recordings import Recordings
from ranwm.learning.loop import fit
from ranwm.runtime.seeds import generator

HORIZON = 96  # rounds in a rollout
SETTLING = 10  # at its start, and at its end, in which no decision is learned from
NODES_IN_A_ROUND = 2400  # over all the networks of a rollout
MOST_DECISIONS = 12_000  # kept from one rollout
BATCHES = 6  # in a pass over them
FILTERED_ROUNDS = 4  # through which a model-free agent's gradient reaches its filter
DISCOUNT = 0.92
# On the price of energy. At its full steepness, the actor learns to pass the role around too often.
PRICE_POWER = 0.4
MOST_OUTAGE_COST = 3.0  # units
FIRST_DEBT_ROUNDS = 2.0  # the spread of the debt that networks start with
CLIP = 0.2
LEARNING_RATE = 3e-3


class Decisions(NamedTuple):
    """Close calls. The first axis runs over them."""

    state: Tensor  # before the rounds of `inputs`
    inputs: Tensor  # (decisions, rounds, fields), ending with the decision's own
    saving: Tensor
    margin: Tensor
    offered: Tensor
    gain: Tensor  # the neighbourhood's fall in cost over the following rounds


def networks_in_a_rollout(nodes: int) -> int:
    return max(1, NODES_IN_A_ROUND // nodes)


def train_agent(
    agent: Agent, recordings: Recordings, rollouts: int, seed: int, checkpoint: Path
) -> None:
    """A rollout depends only on the weights and its number, so an interrupted run resumes."""
    has_model = isinstance(agent.model, GRSSM)
    stride = BATCHES * (1 if has_model else 2)  # real rounds are scarce, so each is used twice
    batches: list[Decisions] = []

    def loss_at(step: int) -> dict[str, Tensor]:
        if step % stride == 0:
            rng = generator("rollout", seed, step // stride)
            found = _roll_out(agent, recordings, rng)
            orders = [rng.permutation(len(found.gain)) for _ in range(stride // BATCHES)]
            parts = [part for order in orders for part in np.array_split(order, BATCHES)]
            batches[:] = [Decisions(*(values[part] for values in found)) for part in parts]
        return _losses(agent, batches[step % stride], has_model)

    parameters = {
        name: parameter
        for name, parameter in agent.named_parameters()
        if not (has_model and name.startswith("model."))
    }
    label = "training the policy"
    fit(parameters, loss_at, rollouts * stride, LEARNING_RATE, checkpoint, label, stride)


def _losses(agent: Agent, batch: Decisions, has_model: bool) -> dict[str, Tensor]:
    state = batch.state
    with torch.set_grad_enabled(not has_model):
        for inputs in batch.inputs.unbind(1):
            state = agent.model(state, inputs)
    margin = batch.saving + agent.correction(state, inputs)
    value = agent.critic(torch.cat([state.detach(), inputs], -1))[:, 0]
    advantage, sign = batch.gain - value.detach(), (2 * batch.offered - 1) / TEMPERATURE
    ratio = (F.logsigmoid(sign * margin) - F.logsigmoid(sign * batch.margin)).exp()
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
    count = max(len(gain), 1)
    return {
        "actor": -gain.sum() / count,
        "critic": (value - batch.gain).square().sum() / count / 10,
    }


@torch.no_grad()
def _roll_out(agent: Agent, recordings: Recordings, rng: np.random.Generator) -> Decisions:
    count = networks_in_a_rollout(recordings.scenarios[0].nodes)
    starts = recordings.draw(rng, count, 1)
    first = recordings.cut(*starts, 0)
    policy = Learned(draw_connectivity(rng, count), agent=agent, exploration=rng)
    movement = recordings.movement(*starts, HORIZON)
    world = Dream(policy.world_model, first.scenarios, first.networks[0], movement)
    state = policy.start_each(first.scenarios, rng.integers(2**62, size=count).tolist())
    state.memory.own["debt_rounds"].reshape(count, -1)[:] = rng.normal(
        0, FIRST_DEBT_ROUNDS, (count, 1)
    )

    networks, memories, costs = [], [], []
    for _ in range(HORIZON):
        networks.append(world.network)
        heads, state = policy.act(state, world.network)
        served, spent_j = world.step(heads, state)
        memories.append(state.memory)
        costs.append(_cost(state.memory.own, served.ravel(), spent_j.ravel()))
    filtered = 1 if policy.world_model else FILTERED_ROUNDS
    return _close_calls(networks, memories, np.array(costs), filtered, rng)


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
