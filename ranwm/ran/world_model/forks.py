"""Training data: states that the proposal reaches, each with plans forked onto one future."""

from typing import NamedTuple

import numpy as np

from ransim_fast import History, Scenario, Simulator, cost
from ranwm.ran.control.controller import disclosed
from ranwm.ran.targets.debts import HIGH_DEBT
from ranwm.ran.world_model import tokens
from ranwm.ran.world_model.model import GeneralModel
from ranwm.ran.world_model.network import LATER_S, Network
from ranwm.ran.world_model.tokens import OPTIONAL, RULE, TOKEN_FIELDS, UNUSED, Reader

# Of each plan around the proposal, in widths of the box. One more plan is drawn from the whole box.
SPREADS = np.array([0, 0.06, 0.06, 0.1, 0.1, 0.15, 0.25], np.float32)
ACTING_SPREAD = 0.03
FORKS = 5  # in a run; few, since many scenarios teach far more than many states of one
LONGEST_HOLD_S = 4  # of a θ between two forks
SKIPPED_S = 30  # at most, under the first proposal, so that runs meet every stage of a burst
WORST_OUTCOME = 6


class Forks(NamedTuple):
    """Each starts with the states."""

    inputs: np.ndarray  # (cells, slices, features)
    demand: np.ndarray  # (cells, slices, the parts of Demand)
    default: np.ndarray  # (1, slices, THETA): the rule's, in the unit box
    coupling: np.ndarray  # (cells, cells)
    prices: np.ndarray  # (cells, components), of the outcomes
    plans: np.ndarray  # (cells, slices, plans, THETA), in the unit box
    outcomes: np.ndarray  # (cells, components, plans)
    usual: np.ndarray  # (1, components): the scenario's mean outcomes under the proposal
    second: np.ndarray  # that `fields` shows, counted from now
    later: np.ndarray  # the same, counted from 1 after the delay; 0 inside it
    fields: np.ndarray  # (cells, slices, TOKEN_FIELDS), under the first plan
    scales: np.ndarray  # likewise


def fork_episodes(
    network: Network,
    scenario: Scenario,
    seeds: range,
    rng: np.random.Generator,
    boldness: float = 1.0,
) -> Forks:
    """Run under the proposal with a little noise, which `boldness` multiplies."""
    simulator = Simulator(scenario.replace(control={"period_s": 1}), seeds, RULE)
    scenario, rule = simulator.scenario, simulator.rule
    model, told = GeneralModel(network), disclosed(scenario)
    reader = tokens.reader_for(told)
    weights, blind = _weights(scenario, rng, len(seeds)), _hidden_columns(reader, rng)
    states = []
    for turn in range(FORKS + 2):
        observations, theta = simulator.history
        encoded = model.priced(model.encode(told, History(observations + blind, theta)), weights)
        context, unit = encoded.own, model.propose(encoded)[:, 0]
        read = context.tokens

        if turn >= 2:
            plans = _plans(unit, rng, boldness)
            outcomes, future = _serve(simulator, rule.from_unit(plans), turn)
            seen = rng.integers(future.shape[1], size=len(seeds))
            fields = reader.by_token(future[np.arange(len(seeds)), seen])[: len(TOKEN_FIELDS)]
            outcomes = (outcomes / np.maximum(context.exposure, 1e-9)[..., None]).clip(
                0, WORST_OUTCOME
            )
            states.append(
                Forks(
                    read.inputs.astype(np.float16),
                    read.demand,
                    np.tile(reader.default, (len(seeds), 1, 1, 1)),
                    np.tile(reader.coupling, (len(seeds), 1, 1)),
                    context.prices,
                    np.moveaxis(tokens.as_tokens(plans), 1, 3).astype(np.float16),
                    outcomes.astype(np.float16),
                    outcomes[..., 0].mean(1, keepdims=True),
                    seen,
                    (seen - scenario.shared_s + 1).clip(0),
                    np.moveaxis(fields, 0, -1),
                    reader.scales(context.observations, read),
                )
            )
        if len(states) < FORKS:
            acted = unit + boldness * ACTING_SPREAD * rng.standard_normal(unit.shape)
            held_s = rng.integers(LONGEST_HOLD_S if turn else SKIPPED_S) + 1
            simulator.run(rule.from_unit(acted)[:, None].repeat(held_s, axis=1))
    forks = joined(states)
    forks.usual[:] = forks.usual.mean(0)
    return forks


def joined(parts: list[Forks]) -> Forks:
    return Forks(*map(np.concatenate, zip(*parts, strict=True)))


def _weights(scenario: Scenario, rng: np.random.Generator, episodes: int) -> np.ndarray:
    """(episodes, components): the scenario's, some raised as a missed target raises them."""
    weights = np.tile(list(cost.weights(scenario).values()), (episodes, 1))
    is_raised = (rng.random((episodes, 1)) < 0.25) & (rng.random(weights.shape) < 0.5)
    is_raised[:, len(scenario.slices) :] = False
    is_raised[:, [i for i, item in enumerate(scenario.slices.values()) if item.target_on_time]] = (
        True
    )
    rise = HIGH_DEBT * rng.random(weights.shape) * is_raised
    return (weights * np.exp(rise)).astype(np.float32)


def _hidden_columns(reader: Reader, rng: np.random.Generator) -> np.ndarray:
    """A row with NaN in the fields that this network does not report, and zero elsewhere."""
    chance = rng.choice([0, 0.5, 1], p=[0.72, 0.08, 0.2])
    names = [name for group in OPTIONAL.values() if rng.random() < chance for name in group]
    return np.where(reader.columns_of([*names, *UNUSED]), np.nan, 0).astype(np.float32)


def _plans(unit: np.ndarray, rng: np.random.Generator, boldness: float) -> np.ndarray:
    """(episodes, plans, cells, P), with the proposal first."""
    shape = (len(unit), len(SPREADS), *unit.shape[1:])
    near = unit[:, None] + boldness * SPREADS[:, None, None] * rng.standard_normal(shape)
    return np.concatenate([near.clip(0, 1), rng.random(unit.shape)[:, None]], 1, dtype=np.float32)


def _serve(simulator: Simulator, plans: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit costs of a second after the delay (episodes, cells, components, plans), in a network
    of one cell's size; and every second's fields under the first plan."""
    scenario = simulator.scenario
    held = plans[:, :, None].repeat(2, axis=2)
    branches = simulator.branch(held, 1, seed, scenario.shared_s + LATER_S)
    inside = cost.stage_cost(cost.unweighted(scenario), branches.shared.sum(1, keepdims=True))
    after = branches.unit_costs - np.stack(list(inside.values()), -1)
    future = np.concatenate([branches.shared, branches.branched[:, 0]], 1)
    return np.moveaxis(after, 1, -1) * scenario.cells / LATER_S, future
