"""Rounds imagined by a world model that release 0.2.0 stored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.agent.two_hop.counts import UNIT_J
from ranwm.adhoc.agent.two_hop.graph import Graph
from ranwm.adhoc.agent.two_hop.world_model import (
    GRSSM,
    LINK_REACH,
    SPEED_UNIT,
    Evidence,
    Prediction,
    State,
    draw,
    observe,
)
from ranwm.adhoc.model.recordings import Stretch


def _flat(array: np.ndarray) -> Tensor:
    return torch.as_tensor(np.asarray(array, np.float32)).flatten(0, 1)


def _moved(network: Network, predicted: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """The predicted positions and velocities."""
    change = predicted.acceleration.numpy(force=True).reshape(network.position_m.shape)
    step_m = network.velocity_m_per_s + change * SPEED_UNIT * network.range_m[:, None, None]
    return network.position_m + step_m, step_m


class Dream:
    """Stands in for a simulator: `network` and `step`, from the model alone.

    With `rng` the latent is sampled; without, its mean gives a point forecast.
    """

    @torch.no_grad()
    def __init__(self, model: GRSSM, past: Stretch, rng: np.random.Generator | None) -> None:
        self._model, self._rng, self.network = model, rng, past.networks[0]
        self._state = model.initial(self.network)
        for heads, after in zip(past.heads, past.networks[1:], strict=True):
            now = self.network
            memory = model.advance(self._state, now, Graph.of(now), observe(now), _flat(heads))
            belief = model.believe(memory, Evidence(observe(now), observe(after), Graph.of(after)))
            self._state, self.network = State(memory, draw(belief, rng)), after

    @torch.no_grad()
    def step(self, heads: np.ndarray, policy_state: Any) -> Outcome:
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
