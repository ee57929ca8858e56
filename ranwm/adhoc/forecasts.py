"""One episode's forecasts, by models and by two naive rules, beside what really happened."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, Network
from ranwm.adhoc.behaviour import record
from ranwm.adhoc.imagination import Dream
from ranwm.adhoc.policy import Learned
from ranwm.adhoc.ppo import World
from ranwm.adhoc.sequences import Recordings
from ranwm.adhoc.training import WARM_UP
from ranwm.runtime.seeds import generator

AHEAD = (1, 5, 15)
# (forecaster, quantity, rounds ahead), and an error's sum and count, or imagined and real return
Sample = tuple[tuple[str, str, int], tuple[float, float]]


def examine(
    policies: Mapping[str, Learned], scenario: AdHocScenario, seed: int, starts: int
) -> Iterator[Sample]:
    """Models are told the actions to come. A flat one is left out at sizes other than its own."""
    recordings, horizon = Recordings([scenario], [record(scenario, seed)]), AHEAD[-1]
    last = recordings.lengths[0] - horizon
    if last <= WARM_UP:
        raise InputError(f"episodes of {scenario.name} are too short to forecast {horizon} rounds")
    simulator, episode = AdHocSimulator(scenario, [seed]), np.zeros(1, int)
    for start in np.unique(np.linspace(WARM_UP + 1, last, starts + 1).astype(int)[1:]):
        past = recordings.cut(episode, episode + start - WARM_UP, WARM_UP)
        truth = recordings.cut(episode, episode + start, horizon)
        while simulator.round < start:
            simulator.step(recordings.episodes[0]["heads"][None, simulator.round])
        now = truth.networks[0]
        forecasts = {
            "persistence": [now] * horizon,
            "constant velocity": [
                _carried_on(now, past.spent_j[-1], t + 1) for t in range(horizon)
            ],
        }
        for name, policy in policies.items():
            model = policy.agent.model
            if model is None or (model.coupling == "flat" and model.nodes != scenario.nodes):
                continue
            dream, forecasts[name] = Dream(model, past, None), []
            for heads in truth.heads:
                dream.step(heads)
                forecasts[name].append(dream.network)
            worlds = (Dream(model, past, generator("dream", seed, start)), simulator.fork())
            imagined, real = (_mean_reward(policy, world, scenario, seed) for world in worlds)
            yield (name, "return", horizon), (imagined, real)
        for name, forecast in forecasts.items():
            for ahead in AHEAD:
                for quantity, sums in _errors(now, forecast[:ahead], truth.networks[1 : ahead + 1]):
                    yield (name, quantity, ahead), sums


def _carried_on(now: Network, spent_j: np.ndarray, rounds: int) -> Network:
    """Every node keeps its velocity and its rate of drain."""
    energy_j = (now.energy_j - rounds * spent_j).clip(0)
    position_m = now.position_m + rounds * now.velocity_m_per_s
    return replace(now, position_m=position_m, energy_j=energy_j, active=energy_j > 0)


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


def _mean_reward(policy: Learned, world: World, scenario: AdHocScenario, seed: int) -> float:
    state, rewards = policy.start(scenario, [seed]), []
    for _ in range(AHEAD[-1]):
        network, thrift = world.network, policy.thrift(state)
        heads, state = policy.act(state, network)
        rewards.append(thrift.reward(network, *world.step(heads)).mean())
    return float(np.mean(rewards))
