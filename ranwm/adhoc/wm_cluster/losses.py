"""What the beacon model is fitted to: recorded rounds, whose beacons are worked out afresh."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import AdHocScenario, Links, Network
from ransim_fast.adhoc.beacons import Nodes, Radio
from ransim_fast.adhoc.savings import Reckoning, Savings
from ransim_fast.adhoc.savings.protocol import conclude, reckon
from ranwm.adhoc.training.fitting import Fitting, average
from ranwm.adhoc.training.recordings import Stretch
from ranwm.adhoc.wm_cluster.model import (
    CHANGED,
    MEMORY,
    SAVING,
    SAVING_LIMIT,
    BeaconModel,
    Round,
    carried_saving,
    deviation_of,
    divergence,
)

WARM_UP = 2  # rounds that only fill the neighbour tables
FREE_NATS = 1.0
DYNAMICS_WEIGHT = 0.05
REPRESENTATION_WEIGHT = 0.01
PRECISION = 10.0  # weight on the heads' errors
UNSERVED_SHARES = (0.005, 0.2)  # that nodes are told to allow, in training


def draw_connectivity(rng: np.random.Generator, count: int) -> Any:
    """A coverage to ask of each network."""
    low, high = np.sqrt(UNSERVED_SHARES)
    return 1 - rng.uniform(low, high, count) ** 2


@dataclass(frozen=True)
class Listener(Savings):
    """The savings protocol, with each round's whole reckoning for its memory."""

    def begin(self, scenarios: Sequence[AdHocScenario], seeds: np.ndarray) -> Any:
        return Reckoning(super().begin(scenarios, seeds), np.zeros(0), np.zeros(0))

    def decide(self, memory: Reckoning, nodes: Nodes, radio: Radio) -> tuple[np.ndarray, Reckoning]:
        reckoning = reckon(memory.own, nodes, radio)
        return conclude(reckoning, reckoning.own["saving"], nodes, radio), reckoning


class Replay(NamedTuple):
    """What nodes would have heard along a stretch. Tensors are (rounds, flat nodes, ...)."""

    inputs: Tensor
    true_saving: Tensor  # had no beacon been lost
    unit_j: Tensor
    charges: np.ndarray

    @classmethod
    def of(cls, stretch: Stretch, rng: np.random.Generator) -> Replay:
        scenarios = stretch.scenarios
        listener = Listener(draw_connectivity(rng, len(scenarios)))
        lossy = listener.start_each(scenarios, rng.integers(2**62, size=len(scenarios)).tolist())
        clear = lossy._replace(channel=lossy.channel._replace(loss=0 * lossy.channel.loss))
        rounds = []
        for network in stretch.networks:
            lossy, clear = (listener.act(state, network)[1] for state in (lossy, clear))
            rounds.append(
                (lossy.memory.inputs, clear.memory.own["saving"], clear.memory.own["unit_j"])
            )
        inputs, saving, unit_j = (torch.as_tensor(np.stack(x)) for x in zip(*rounds, strict=True))
        return cls(inputs, saving.clamp(-SAVING_LIMIT, SAVING_LIMIT), unit_j, lossy.charges)


def stretch_losses(
    model: BeaconModel, stretch: Stretch, rng: np.random.Generator, sampled: bool = True
) -> dict[str, Tensor]:
    """Both heads' errors, and the balanced KL between the posterior and the prior."""
    heard = Replay.of(stretch, rng)
    inputs, networks = heard.inputs[WARM_UP:], stretch.networks[WARM_UP:]
    memory, rounds = torch.zeros(inputs.shape[1], MEMORY), []
    for now, after in pairwise(inputs):
        kept, mean, raw_deviation = model.believe(memory, now)
        deviation = deviation_of(raw_deviation)
        noise = torch.as_tensor(rng.standard_normal(mean.shape, np.float32))
        state = torch.cat([kept, torch.addcmul(mean, deviation, noise, value=sampled)], -1)
        memory = model.advance(state, after[:, CHANGED])
        rounds.append((kept, mean, deviation, state, memory))

    # The heads see every round at once.
    kept, mean, deviation, state, memory = map(torch.cat, zip(*rounds, strict=True))
    heads, spent_j = (np.concatenate(x[WARM_UP:]) for x in (stretch.heads, stretch.spent_j))
    joined = _joined(networks[:-1])
    said_j = model.spent_j(state, Round.of(joined, heads, np.tile(heard.charges, len(rounds))))
    unit_j = heard.unit_j[WARM_UP:-1].flatten().clamp(min=1e-12)
    active = torch.as_tensor(joined.active).flatten()
    stays = active & torch.as_tensor(np.stack([n.active for n in networks[1:]])).flatten()
    spending = (said_j - torch.as_tensor(spent_j).flatten()) * active / unit_j
    saving, changed = inputs[:-1, :, SAVING].flatten(), inputs[1:, :, CHANGED].flatten()
    true_saving = heard.true_saving[WARM_UP + 1 :].flatten()

    prior_mean, raw_deviation = model.prior(kept).chunk(2, -1)
    posterior, prior = (mean, deviation), (prior_mean, deviation_of(raw_deviation + 3))
    dynamics = divergence((mean.detach(), deviation.detach()), prior)
    representation = divergence(posterior, (prior[0].detach(), prior[1].detach()))
    latent = DYNAMICS_WEIGHT * dynamics.clamp(min=FREE_NATS)
    latent = latent + REPRESENTATION_WEIGHT * representation.clamp(min=FREE_NATS)
    said_saving = model.next_saving(memory, saving, changed)
    return {
        "energy": PRECISION
        * average(
            F.smooth_l1_loss(spending, torch.zeros_like(spending), reduction="none", beta=0.02),
            active,
        ),
        "saving": PRECISION * average((said_saving - true_saving).square(), stays),
        "latent": average(latent, active),
        # Constant: what the saving head has to beat.
        "saving_baseline": PRECISION
        * average((carried_saving(saving, changed) - true_saving).square(), stays),
    }


def _joined(networks: Sequence[Network]) -> Network:
    """As one batch, with the links that each has already found."""
    nodes, parts = networks[0].active.size, [network.links for network in networks]
    before = np.cumsum([0] + [len(part.neighbour) for part in parts], dtype=np.int32)
    first = [part.first[:-1] + start for part, start in zip(parts, before, strict=False)]
    links = Links(
        np.concatenate([*first, before[-1:]]),
        np.concatenate([part.neighbour + i * nodes for i, part in enumerate(parts)]),
        np.concatenate([part.distance_m for part in parts]),
    )
    return Network.join(networks).with_links(links)


FITTING = Fitting(stretch_losses, rounds=14, learning_rate=8e-3)
