"""Running G-RSSM: along recorded rounds, to learn or to warm up, and then on its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.features import UNIT_J
from ranwm.adhoc.graph import Graph
from ranwm.adhoc.grssm import (
    GRSSM,
    LINK_REACH,
    SPEED_UNIT,
    Evidence,
    Prediction,
    State,
    draw,
    observe,
    velocity,
)
from ranwm.adhoc.sequences import Sequence

FREE_NATS = 1.0
DYNAMICS_WEIGHT = 0.5
REPRESENTATION_WEIGHT = 0.1
PRECISION = 10.0  # weight on the errors in movement and energy


def _flat(array: np.ndarray) -> Tensor:
    return torch.as_tensor(np.asarray(array, np.float32)).flatten(0, 1)


def _moved(network: Network, predicted: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """The predicted positions and velocities."""
    change = predicted.acceleration.numpy(force=True).reshape(network.position_m.shape)
    step_m = network.velocity_m_per_s + change * SPEED_UNIT * network.range_m[:, None, None]
    return network.position_m + step_m, step_m


def sequence_loss(model: GRSSM, sequence: Sequence, rng: np.random.Generator) -> dict[str, Tensor]:
    """Every head's error, from the posterior, and the balanced KL between it and the prior."""
    networks = sequence.networks
    graphs, seen = [Graph.of(n) for n in networks], [observe(n) for n in networks]
    state, states, beliefs = model.initial(networks[0]), [], []
    for t, heads in enumerate(sequence.heads):
        memory = model.advance(state, networks[t], graphs[t], seen[t], _flat(heads))
        beliefs.append(model.believe(memory, Evidence(seen[t], seen[t + 1], graphs[t + 1])))
        state = State(memory, draw(beliefs[-1], rng))
        states.append(state)

    # The heads see every round at once.
    before, after = Network.join(networks[:-1]), Network.join(networks[1:])
    state = State(*map(torch.cat, zip(*states, strict=True)))
    heads, served, spent_j = (_flat(np.concatenate(x)) for x in sequence[1:])
    predicted = model.predict(state, before, torch.cat(seen[:-1]), heads)
    active, stays = _flat(before.active), _flat(before.active & after.active)

    def mean(errors: Tensor, mask: Tensor = active) -> Tensor:
        return (errors * mask).sum() / mask.sum().clamp(min=1)

    def bits(logits: Tensor, truth: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, truth, reduction="none")

    acceleration = _flat(velocity(after) - velocity(before))
    moving = F.smooth_l1_loss(predicted.acceleration, acceleration, reduction="none", beta=0.05)
    spending = F.smooth_l1_loss(predicted.spent, spent_j / UNIT_J, reduction="none", beta=0.02)

    pairs = Graph.of(replace(after, position_m=_moved(before, predicted)[0]), LINK_REACH)
    place = _flat(after.position_m / after.range_m[:, None, None])
    linked = (place[pairs.node] - place[pairs.neighbour]).square().sum(-1) <= 1

    posterior, prior = torch.cat(beliefs), model.believe(state.memory)
    rows = active if len(active) == len(prior) else torch.ones(len(prior))

    def divergence(p: Tensor, q: Tensor) -> Tensor:
        return mean((p * (p / q).log()).sum((1, 2)).clamp(min=FREE_NATS), rows)

    return {
        "movement": PRECISION * mean(moving.sum(-1), stays),
        "energy": PRECISION * mean(spending),
        "reward": 3 * mean(bits(predicted.served_logit, served)),
        "continuation": 3 * mean(bits(predicted.alive_logit, _flat(after.energy_j > 0))),
        "adjacency": bits(model.link_logits(predicted.link_code, pairs), linked.float()).sum()
        / max(len(linked), 1),
        "latent": DYNAMICS_WEIGHT * divergence(posterior.detach(), prior)
        + REPRESENTATION_WEIGHT * divergence(posterior, prior.detach()),
    }


class Dream:
    """Stands in for a simulator: `network` and `step`, from the model alone.

    With `rng` the latent is sampled; without, its mean gives a point forecast.
    """

    @torch.no_grad()
    def __init__(self, model: GRSSM, past: Sequence, rng: np.random.Generator | None) -> None:
        self._model, self._rng, self.network = model, rng, past.networks[0]
        self._state = model.initial(self.network)
        for heads, after in zip(past.heads, past.networks[1:], strict=True):
            now = self.network
            memory = model.advance(self._state, now, Graph.of(now), observe(now), _flat(heads))
            belief = model.believe(memory, Evidence(observe(now), observe(after), Graph.of(after)))
            self._state, self.network = State(memory, draw(belief, rng)), after

    @torch.no_grad()
    def step(self, heads: np.ndarray) -> Outcome:
        model, now, shape = self._model, self.network, heads.shape
        heads = heads & now.active
        seen, action = observe(now), _flat(heads)
        memory = model.advance(self._state, now, Graph.of(now), seen, action)
        self._state = State(memory, draw(model.believe(memory), self._rng))
        predicted = model.predict(self._state, now, seen, action)

        spent_j = predicted.spent.numpy().reshape(shape) * UNIT_J * now.active
        active = now.active & (predicted.alive_logit.numpy().reshape(shape) > 0)
        energy_j = (now.energy_j - spent_j).clip(0) * (active | ~now.active)
        after = Network(
            *_moved(now, predicted), energy_j, heads & active, active, now.range_m, now.size_m
        )
        pairs = Graph.of(after, LINK_REACH)
        linked = (model.link_logits(predicted.link_code, pairs) > 0).numpy()
        first, neighbour, distance_m = pairs.links
        kept_before = np.concatenate([[0], linked.cumsum()]).astype(first.dtype)
        self.network = after.with_links(
            Links(kept_before[first], neighbour[linked], distance_m[linked])
        )
        return Outcome(
            predicted.served_logit.sigmoid().numpy().reshape(shape) * now.active, spent_j
        )
