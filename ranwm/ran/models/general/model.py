"""The network behind the world-model protocol: histories and plans in, forecasts and costs out."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ransim_fast import History, Scenario, Simulator, cost
from ranwm.learning.distributions import Distribution
from ranwm.learning.weights import seeded
from ranwm.ran.models.causal import FAMILIES
from ranwm.ran.models.general import tokens
from ranwm.ran.models.general.network import LATER_S, Network
from ranwm.ran.models.general.tokens import RULE, TOKEN_FIELDS, Reader, Tokens, reader_for
from ranwm.ran.models.heads import CLOUD_NAMES


class Context(NamedTuple):
    """All that is known before a plan is."""

    reader: Reader
    observations: np.ndarray
    tokens: Tokens
    state: Tensor
    prices: np.ndarray  # (episodes, cells, components): a second's cost for a unit of each outcome


def new_network(width: int, seed: int = 0) -> Network:
    return seeded(lambda: Network(_input_count(), width), seed)


@cache
def _input_count() -> int:
    simulator = Simulator("nominal", [0], RULE)
    return Reader(simulator.scenario).read(simulator.history.observations).inputs.shape[-1]


class GeneralModel:
    rule = RULE
    description = "a world model (one for any network, trained on what each plan changes)"

    def __init__(self, network: Network) -> None:
        self.network = network

    @torch.inference_mode()
    def encode(
        self, scenario: Scenario, history: History, weights: np.ndarray | None = None
    ) -> Context:
        """`weights` (episodes, cells or 1, components) take the place of the scenario's."""
        reader = reader_for(scenario)
        read = reader.read(history.observations)
        state = self.network.read(torch.from_numpy(read.inputs), torch.from_numpy(reader.coupling))
        if weights is None:
            weights = np.array(list(cost.weights(scenario).values()), np.float32)
        return Context(reader, history.observations, read, state, weights * reader.exposure(read))

    @torch.inference_mode()
    def propose(self, context: Context) -> np.ndarray:
        reader = context.reader
        given = (context.tokens.demand, context.prices, reader.default, reader.coupling)
        logits = self.network.proposal(context.state, *map(torch.from_numpy, given))
        return tokens.as_theta(logits.sigmoid().numpy()[..., 0, :])[:, None].repeat(2, axis=1)

    def forecast(
        self, context: Context, plans: np.ndarray, seconds: int | None = None
    ) -> GeneralForecast:
        """Its fields cover the whole horizon, or only the first `seconds`."""
        return GeneralForecast(self.network, context, plans, seconds)


class GeneralForecast:
    """The head is trained on a θ that is held. If a plan's two differ, each gets its seconds."""

    def __init__(
        self, network: Network, context: Context, plans: np.ndarray, seconds: int | None
    ) -> None:
        self._network, self._context, self._scenario = network, context, context.reader.scenario
        self._seconds = seconds or self._scenario.shared_s + LATER_S
        knots = 1 if (plans[:, :, 0] == plans[:, :, 1]).all() else 2
        self._steered = [self._steer(plans[:, :, knot]) for knot in range(knots)]

    @torch.inference_mode()
    def _steer(self, theta: np.ndarray) -> Tensor:
        context, reader = self._context, self._context.reader
        unit = reader.rule.to_unit(np.asarray(theta, np.float32))
        unit = np.broadcast_to(unit, (*unit.shape[:2], self._scenario.cells, unit.shape[-1]))
        given = (context.tokens.demand, np.moveaxis(tokens.as_tokens(unit), 1, 3), reader.coupling)
        return self._network.head(context.state, *map(torch.from_numpy, given))

    @torch.inference_mode()
    def outcomes(self) -> np.ndarray:
        """(episodes, plans, cells, components): missed shares, energy and the share offloaded."""
        by_knot = [self._network.head.outcomes(steered).numpy() for steered in self._steered]
        first_share = min(self._scenario.control.period_s / LATER_S, 1)
        return np.moveaxis(first_share * by_knot[0] + (1 - first_share) * by_knot[-1], -1, 1)

    def costs(self) -> np.ndarray:
        """(episodes, plans, cells), of the seconds after the delay, with the terminal charge."""
        by_component = self.outcomes() * self._context.prices[:, None]
        return by_component.sum(-1) * LATER_S / self._scenario.cells

    @torch.inference_mode()
    def mean(self, field: str) -> np.ndarray:
        return self._distribution(field).mean().numpy()

    @torch.inference_mode()
    def sample(self, field: str, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._distribution(field, count).sample(rng)

    @torch.inference_mode()
    def log_likelihood(self, field: str, values: np.ndarray) -> np.ndarray:
        return self._distribution(field).log_likelihood(torch.tensor(values).float())[0].numpy()

    @cached_property
    def _raw(self) -> Tensor:
        """(episodes, plans, steps, cells, slices, RAW, fields). Each step has its second's."""
        scenario, state = self._scenario, self._context.state
        shared_s, period_s = scenario.shared_s, scenario.control.period_s
        by_second = []
        for second in range(self._seconds):
            later = max(second - shared_s + 1, 0)
            steered = self._steered[0 if later <= period_s else -1]
            when = (torch.full((len(state),), value) for value in (second, later))
            by_second.append(self._network.decoder(state, steered, *when).movedim(3, 1))
        middles_s = (np.arange(scenario.steps(len(by_second))) + 0.5) * period_s
        return torch.stack(by_second, 2)[:, :, middles_s.astype(int).clip(max=len(by_second) - 1)]

    @cached_property
    def _scales(self) -> Tensor:
        context = self._context
        return torch.from_numpy(context.reader.scales(context.observations, context.tokens))

    def _distribution(self, name: str, count: int = 1) -> Distribution:
        """Over (count, episodes, plans, steps, cells)."""
        slice_index, index = self._context.reader.place_of(name)
        field = TOKEN_FIELDS[index]
        raw, scale = self._raw[..., slice_index, :, index], self._scales[..., slice_index, index]
        if name in CLOUD_NAMES:
            raw, scale = raw.mean(-2, keepdim=True), scale[:, :1]
        if field.over_steps == "total":
            scale = scale * self._scenario.control.period_s
        first, second, third = raw.expand(count, *raw.shape).unbind(-1)
        return FAMILIES[field.likelihood](first, second, third, scale[:, None, None])
