"""One episode's forecasts, by models and by three baselines, beside what really happened."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, Network
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.model.behaviour import SAVINGS_SHARE, record
from ranwm.adhoc.model.fitting import PRECISION, stretch_losses
from ranwm.adhoc.model.grssm import GRSSM
from ranwm.adhoc.model.imagination import after_round, constant_velocity
from ranwm.adhoc.model.recordings import Recordings, Stretch
from ranwm.runtime.seeds import generator

AHEAD = (1, 5, 15)
PAST_ROUNDS = 8
BASELINE = "told the actions"
ENERGY_WEIGHT = 0.25  # in the reward, on spending as a multiple of its recent mean
# (forecaster, quantity, rounds ahead), and an error's sum and count, or imagined and real return
Sample = tuple[tuple[str, str, int], tuple[float, float]]


def examine(
    policies: Mapping[str, Any], scenario: AdHocScenario, seed: int, starts: int
) -> Iterator[Sample]:
    """Models are told the actions to come. A flat one is left out at sizes other than its own."""
    recorded = record(scenario, seed, None, SAVINGS_SHARE / 2)
    recordings = Recordings([scenario], [recorded])
    horizon = AHEAD[-1]
    last = recordings.lengths[0] - horizon
    if last <= PAST_ROUNDS:
        raise InputError(f"episodes of {scenario.name} are too short to forecast {horizon} rounds")
    simulator, episode = AdHocSimulator(scenario, [seed]), np.zeros(1, int)
    for start in np.unique(np.linspace(PAST_ROUNDS + 1, last, starts + 1).astype(int)[1:]):
        past = recordings.cut(episode, episode + start - PAST_ROUNDS, PAST_ROUNDS)
        truth = recordings.cut(episode, episode + start, horizon)
        while simulator.round < start:
            simulator.step(recorded["heads"][None, simulator.round])
        now = truth.networks[0]
        forecasts = {
            "persistence": [now] * horizon,
            "constant velocity": [
                _carried_on(now, past.spent_j[-1], t + 1) for t in range(horizon)
            ],
            BASELINE: list(_told_the_actions(past, truth.heads)),
        }
        for name, policy in policies.items():
            model = policy.world_model
            if model.coupling == "flat" and model.nodes != scenario.nodes:
                continue
            state = policy.start(scenario, [seed])
            for network in past.networks[:-1]:
                state = policy.act(state, network)[1]
            forecasts[name] = list(_dreamt(policy, state, policy.dream(past, None), truth.heads))

            dream, real = policy.dream(past, generator("dream", seed, start)), simulator.fork()
            reward = partial(_mean_reward, policy, state, past.spent_j.mean())
            rewards = reward(dream, dream.step), reward(real, partial(_really, real))
            yield (name, "return", horizon), rewards
            if isinstance(model, GRSSM):
                with torch.no_grad():
                    losses = stretch_losses(model, truth, generator("beacons", seed, start), False)
                for forecaster, key in ((name, "saving"), (BASELINE, "saving_baseline")):
                    yield (forecaster, "saving", 1), (float(losses[key]) / PRECISION, 1)
        for name, forecast in forecasts.items():
            for ahead in AHEAD:
                for quantity, sums in _errors(now, forecast[:ahead], truth.networks[1 : ahead + 1]):
                    yield (name, quantity, ahead), sums


def _dreamt(policy: Any, state: Any, dream: Any, told: np.ndarray) -> Iterator[Network]:
    for heads in told:
        state = policy.act(state, dream.network)[1]  # the nodes still filter their beacons
        dream.step(heads, state)
        yield dream.network


def _carried_on(now: Network, spent_j: np.ndarray, rounds: int) -> Network:
    """Every node keeps its velocity and its rate of drain."""
    energy_j = (now.energy_j - rounds * spent_j).clip(0)
    position_m = now.position_m + rounds * now.velocity_m_per_s
    return replace(now, position_m=position_m, energy_j=energy_j, active=energy_j > 0)


def _told_the_actions(past: Stretch, told: np.ndarray) -> Iterator[Network]:
    """The model's kinematics and actions, without its energy head.

    A head, member or unserved node spends what it last did in that role, or else the recent mean
    of that role. It also pays for each change.
    """
    change_j, now = past.scenarios[0].energy.change_j, past.networks[-1]
    changed = past.heads != np.array([network.head for network in past.networks[:-1]])
    active = np.array([network.active for network in past.networks[:-1]])
    drain_j, roles = past.spent_j - change_j * changed, past.heads.astype(int) + past.served
    by_role_j = np.zeros((3, *now.head.shape))  # unserved, member, head
    for role, own_j in enumerate(by_role_j):
        seen = active & (roles == role)
        own_j[:] = drain_j[seen].mean() if seen.any() else past.scenarios[0].energy.idle_j
        for in_role, then_j in zip(seen, drain_j, strict=True):
            own_j[in_role] = then_j[in_role]
    for chosen, moved in zip(told, constant_velocity(now), strict=False):
        heads = chosen & now.active
        role = heads.astype(int) + coverage(now.links, heads.ravel()).reshape(heads.shape)
        spent_j = (np.choose(role, by_role_j) + change_j * (heads != now.head)) * now.active
        yield (now := after_round(now, heads, spent_j, *moved))


def _errors(
    now: Network, forecast: list[Network], truth: list[Network]
) -> Iterator[tuple[str, tuple[float, float]]]:
    said, real, living = forecast[-1], truth[-1], now.active
    off_m = np.linalg.norm(said.position_m - real.position_m, axis=-1)
    yield "position_m", (off_m[real.active].sum(), real.active.sum())
    yield "energy_mj", (1e3 * np.abs(said.energy_j - real.energy_j)[living].sum(), living.sum())
    yield "links", (said.links.differing(real.links), len(real.links.neighbour) / 2)

    # Over the nodes that do die by then. One forecast to outlive the horizon dies just after it.
    said_life, real_life = (np.sum([n.active for n in path], axis=0) for path in (forecast, truth))
    dying = living & ~real.active
    yield "death_rounds", (np.abs(said_life - real_life)[dying].sum(), dying.sum())


def _really(simulator: AdHocSimulator, heads: np.ndarray, policy_state: Any) -> Outcome:
    return simulator.step(heads)


def _mean_reward(
    policy: Any, state: Any, usual_j: float, world: Any, step: Callable[[np.ndarray, Any], Outcome]
) -> float:
    rewards = []
    for _ in range(AHEAD[-1]):
        heads, state = policy.act(state, world.network)
        served, spent_j = step(heads, state)
        rewards.append((served - ENERGY_WEIGHT * spent_j / (usual_j or 1)).mean())
    return float(np.mean(rewards))
