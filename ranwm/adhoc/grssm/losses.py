"""What G-RSSM is fitted to: its five heads' errors, and the KL between posterior and prior."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import Network, energy
from ranwm.adhoc.grssm.dream import follow, moved
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.grssm.model import GRSSM, LINK_REACH, State, View, flat, velocity
from ranwm.adhoc.training.fitting import Fitting, average
from ranwm.adhoc.training.imagination import charge_table_j
from ranwm.adhoc.training.recordings import Stretch

FREE_NATS = 1.0
DYNAMICS_WEIGHT = 0.5
REPRESENTATION_WEIGHT = 0.1
MOVEMENT_WEIGHT = 10.0
ENERGY_WEIGHT = 30.0
EVENT_WEIGHT = 3.0  # on being served, and on staying alive


def stretch_losses(model: GRSSM, stretch: Stretch, rng: np.random.Generator) -> dict[str, Tensor]:
    states, posteriors = zip(*follow(model, stretch, rng), strict=True)

    # The heads see every round at once.
    before, after = Network.join(stretch.networks[:-1]), Network.join(stretch.networks[1:])
    state = State(*map(torch.cat, zip(*states, strict=True)))
    heads, served, spent_j = (
        flat(np.concatenate(x)) for x in (stretch.heads, stretch.served, stretch.spent_j)
    )
    charges_j = charge_table_j(np.tile(energy.charges_of(stretch.scenarios), len(states)), before)
    predicted = model.predict(state, View.of(before), heads, charges_j)
    active, stays = flat(before.active), flat(before.active & after.active)

    acceleration = flat(velocity(after) - velocity(before))
    moving = _huber(predicted.acceleration - acceleration, 0.01).sum(-1)
    spending = _huber((predicted.spent_j - spent_j) / charges_j.sum(-1).clamp(min=1e-12), 0.005)
    pairs = Graph.of(replace(after, position_m=moved(before, predicted)[0]), LINK_REACH)
    place = flat(after.position_m / after.range_m[:, None, None])
    linked = (pairs.at_near_end(place) - pairs.at_far_end(place)).square().sum(-1) <= 1
    linking = _nats(model.link_logits(predicted.link_code, pairs), linked.float())

    posterior, prior = torch.cat(posteriors), model.expect(state.memory)
    rows = active if len(active) == len(prior) else torch.ones(len(prior))

    def divergence(p: Tensor, q: Tensor) -> Tensor:
        return average((p * (p / q).log()).sum((1, 2)).clamp(min=FREE_NATS), rows)

    alive = flat(after.energy_j > 0)
    return {
        "movement": MOVEMENT_WEIGHT * average(moving, stays),
        "energy": ENERGY_WEIGHT * average(spending, active),
        "links": linking.sum() / max(len(linking), 1),
        "reward": EVENT_WEIGHT * average(_nats(predicted.served_logit, served), active),
        "continuation": EVENT_WEIGHT * average(_nats(predicted.alive_logit, alive), active),
        "latent": DYNAMICS_WEIGHT * divergence(posterior.detach(), prior)
        + REPRESENTATION_WEIGHT * divergence(posterior, prior.detach()),
    }


def _huber(errors: Tensor, corner: float) -> Tensor:
    return F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=corner)


def _nats(logits: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, truth, reduction="none")


FITTING = Fitting(stretch_losses, rounds=6, learning_rate=1e-2, with_muon=True)
