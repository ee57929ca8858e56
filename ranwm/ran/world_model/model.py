"""The network behind the `WorldModel` contract: histories and plans in, forecasts and costs out."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ransim_fast import History, Scenario, Simulator, cost
from ransim_fast.fields import CLOUD_NAMES
from ranwm.learning.distributions import FAMILIES, Distribution
from ranwm.learning.weights import seeded
from ranwm.ran.control.familiarity import Familiarity
from ranwm.ran.control.world_model import Encoded, PricedModel
from ranwm.ran.world_model import limits, tokens
from ranwm.ran.world_model.network import LATER_S, Network
from ranwm.ran.world_model.tokens import RULE, TOKEN_FIELDS, Reader, Tokens, reader_for


class Context(NamedTuple):
    """All that is known before a plan is."""

    reader: Reader
    observations: np.ndarray
    tokens: Tokens
    state: Tensor
    exposure: np.ndarray  # (episodes, cells, components): a second's cost of each outcome's unit
    prices: np.ndarray  # the same, weighted


def new_network(width: int, seed: int = 0) -> Network:
    return seeded(lambda: Network(_input_count(), width), seed)


@cache
def _input_count() -> int:
    simulator = Simulator("nominal", [0], RULE)
    return Reader(simulator.scenario).read(simulator.history.observations).inputs.shape[-1]


class GeneralModel(PricedModel):
    rule = RULE
    description = "a world model (one for any network, trained on what each plan changes)"

    def __init__(self, network: Network) -> None:
        self.network = network

    def outside_training(self, scenario: Scenario) -> str | None:
        return limits.outside_training(scenario)

    def familiarity(self, scenario: Scenario) -> Familiarity:
        return limits.input_range(reader_for(scenario))

    @torch.inference_mode()
    def _encode(self, scenario: Scenario, history: History) -> Context:
        reader = reader_for(scenario)
        read = reader.read(history.observations)
        state = self.network.read(torch.from_numpy(read.inputs), torch.from_numpy(reader.coupling))
        exposure = reader.exposure(read)
        weights = np.array(list(cost.weights(scenario).values()), np.float32)
        return Context(reader, history.observations, read, state, exposure, weights * exposure)

    def _forecast(self, context: Context, plans: np.ndarray) -> GeneralForecast:
        return GeneralForecast(self.network, context, plans)

    def priced(self, context: Encoded, weights: np.ndarray) -> Encoded:
        return context._replace(
            own=context.own._replace(prices=weights[:, None] * context.own.exposure)
        )

    def propose(self, context: Encoded) -> np.ndarray:
        own = context.own
        unit = self._proposal(own.reader, own.state, own.tokens.demand, own.prices)
        return tokens.as_theta(unit.numpy()[..., 0, :])[:, None].repeat(2, axis=1)

    def plan_costs(self, context: Encoded, plans: np.ndarray) -> np.ndarray:
        return self._forecast(context.own, self._checked_plans(context, plans)).costs()[None]

    @torch.inference_mode()
    def missed_at(self, context: Encoded, weights: np.ndarray) -> np.ndarray:
        own, options = context.own, weights.shape[1]
        prices = np.concatenate(weights[:, :, None] * own.exposure[:, None])
        state, demand = (
            own.state.repeat_interleave(options, 0),
            own.tokens.demand.repeat(options, 0),
        )
        unit = self._proposal(own.reader, state, demand, prices)
        head, coupling = self.network.head, torch.from_numpy(own.reader.coupling)
        outcomes = head.outcomes(head(state, torch.from_numpy(demand), unit, coupling)).numpy()
        shape = (context.episodes, options, *own.exposure.shape[1:])
        jobs = own.exposure[:, None, :, :-2]
        return (outcomes.reshape(shape)[..., :-2] * jobs).sum(2) / jobs.sum(2)

    def first_second(self, context: Encoded, plans: np.ndarray) -> GeneralForecast:
        return GeneralForecast(self.network, context.own, plans, seconds=1)

    @torch.inference_mode()
    def _proposal(
        self, reader: Reader, state: Tensor, demand: np.ndarray, prices: np.ndarray
    ) -> Tensor:
        given = (demand, prices, reader.default, reader.coupling)
        return self.network.proposal(state, *map(torch.from_numpy, given)).sigmoid()


class GeneralForecast:
    """The head is trained on a θ that is held. If a plan's two differ, each gets its seconds."""

    def __init__(
        self, network: Network, context: Context, plans: np.ndarray, seconds: int = 0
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
