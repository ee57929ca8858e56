"""Running G-RSSM: along real rounds, and then on its own."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.grssm.model import (
    GRSSM,
    LINK_REACH,
    SPEED_UNIT,
    Prediction,
    State,
    View,
    draw,
    flat,
)
from ranwm.adhoc.training.recordings import Stretch


def follow(
    model: GRSSM, stretch: Stretch, rng: np.random.Generator | None
) -> Iterator[tuple[State, Tensor]]:
    """The state after each recorded round, and the posterior that its latent was drawn from."""
    state, views = model.initial(stretch.networks[0]), map(View.of, stretch.networks)
    for heads, (now, after) in zip(stretch.heads, pairwise(views), strict=True):
        memory = model.advance(state, now, flat(heads))
        posterior = model.believe(memory, now, after)
        yield (state := State(memory, draw(posterior, rng))), posterior


def moved(network: Network, predicted: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """The predicted positions and velocities."""
    change = predicted.acceleration.numpy(force=True).reshape(network.position_m.shape)
    step_m = network.velocity_m_per_s + change * SPEED_UNIT * network.range_m[:, None, None]
    return network.position_m + step_m, step_m


class Dream:
    """A world in which movement, links, service, energy and deaths all come from the model.

    With `rng` the latent is sampled; without, its mean gives a point forecast.
    """

    @torch.no_grad()
    def __init__(
        self,
        model: GRSSM,
        past: Stretch,
        charges_j: Callable[[Network], Tensor],
        rng: np.random.Generator | None,
    ) -> None:
        self._model, self._charges_j, self._rng = model, charges_j, rng
        self.network, self.state = past.networks[-1], list(follow(model, past, rng))[-1][0]

    @torch.no_grad()
    def step(self, heads: np.ndarray, policy_state: Any) -> Outcome:
        model, now, shape = self._model, self.network, heads.shape
        heads = heads & now.active
        view, action = View.of(now), flat(heads)
        memory = model.advance(self.state, view, action)
        self.state = State(memory, draw(model.expect(memory), self._rng))
        predicted = model.predict(self.state, view, action, self._charges_j(now))

        spent_j = predicted.spent_j.numpy().reshape(shape) * now.active
        active = now.active & (predicted.alive_logit.numpy().reshape(shape) > 0)
        energy_j = (now.energy_j - spent_j).clip(0) * (active | ~now.active)
        after = Network(
            *moved(now, predicted), energy_j, heads & active, active, now.range_m, now.size_m
        )
        pairs = Graph.of(after, LINK_REACH)
        kept = np.flatnonzero(model.link_logits(predicted.link_code, pairs).numpy() > 0)
        first, neighbour, distance_m = pairs.links
        first = np.searchsorted(kept, first).astype(first.dtype)
        self.network = after.with_links(Links(first, neighbour[kept], distance_m[kept]))
        served = predicted.served_logit.sigmoid().numpy().reshape(shape)
        return Outcome(served * now.active, spent_j)
