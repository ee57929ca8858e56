"""One episode's forecasts, by models and by three baselines, beside what really happened."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, Network
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.training.behaviour import SAVINGS_SHARE, record
from ranwm.adhoc.training.imagination import World, after_round, constant_velocity, play_out
from ranwm.adhoc.training.recordings import Recordings, Stretch
from ranwm.adhoc.wm_cluster.losses import PRECISION, stretch_losses
from ranwm.adhoc.wm_cluster.model import BeaconModel
from ranwm.runtime.seeds import generator

AHEAD = (1, 5, 15)
PAST_ROUNDS = 8
BASELINE = "told the actions"
ENERGY_WEIGHT = 0.25  # in the reward, on spending as a multiple of its recent mean
# (forecaster, quantity, rounds ahead), and an error's sum and count, or imagined and real return
Sample = tuple[tuple[str, str, int], tuple[float, float]]
Forecast = tuple[Network, np.ndarray]  # after a round, and who was served in it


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
            "persistence": [(now, past.served[-1])] * horizon,
            "constant velocity": [
                (_carried_on(now, past.spent_j[-1], t + 1), past.served[-1]) for t in range(horizon)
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

            worlds = policy.dream(past, generator("dream", seed, start)), _Real(simulator)
            imagined, real = (_mean_reward(w, policy, state, past.spent_j.mean()) for w in worlds)
            yield (name, "return", horizon), (imagined, real)
            if isinstance(model, BeaconModel):
                with torch.no_grad():
                    losses = stretch_losses(model, truth, generator("beacons", seed, start), False)
                for forecaster, key in ((name, "saving"), (BASELINE, "saving_baseline")):
                    yield (forecaster, "saving", 1), (float(losses[key]) / PRECISION, 1)
        for name, forecast in forecasts.items():
            for ahead in AHEAD:
                for quantity, sums in _errors(forecast[:ahead], truth):
                    yield (name, quantity, ahead), sums


def _dreamt(policy: Any, state: Any, dream: Any, told: np.ndarray) -> Iterator[Forecast]:
    for heads in told:
        state = policy.act(state, dream.network)[1]  # the nodes still filter their beacons
        served = dream.step(heads, state).served
        yield dream.network, served


def _carried_on(now: Network, spent_j: np.ndarray, rounds: int) -> Network:
    """Every node keeps its velocity and its rate of drain."""
    energy_j = (now.energy_j - rounds * spent_j).clip(0)
    position_m = now.position_m + rounds * now.velocity_m_per_s
    return replace(now, position_m=position_m, energy_j=energy_j, active=energy_j > 0)


def _told_the_actions(past: Stretch, told: np.ndarray) -> Iterator[Forecast]:
    """Constant velocity and the range disc, under the same actions as the model.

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
        served = coverage(now.links, heads.ravel()).reshape(heads.shape)
        role = heads.astype(int) + served
        spent_j = (np.choose(role, by_role_j) + change_j * (heads != now.head)) * now.active
        yield (now := after_round(now, heads, spent_j, *moved)), served


def _errors(forecast: list[Forecast], truth: Stretch) -> Iterator[tuple[str, tuple[float, float]]]:
    ahead, (said, served) = len(forecast), forecast[-1]
    real, living, present = (
        truth.networks[ahead],
        truth.networks[0].active,
        truth.networks[ahead - 1].active,
    )
    off_m = np.linalg.norm(said.position_m - real.position_m, axis=-1)
    yield "position_m", (off_m[real.active].sum(), real.active.sum())
    yield "energy_mj", (1e3 * np.abs(said.energy_j - real.energy_j)[living].sum(), living.sum())
    yield "links", (said.links.differing(real.links), len(real.links.neighbour) / 2)
    wrong = np.abs(1.0 * served - truth.served[ahead - 1])
    yield "served", (wrong[present].sum(), present.sum())

    # Over the nodes that do die by then. One forecast to outlive the horizon dies just after it.
    said_life = np.sum([network.active for network, _ in forecast], axis=0)
    real_life = np.sum([network.active for network in truth.networks[1 : ahead + 1]], axis=0)
    dying = living & ~real.active
    yield "death_rounds", (np.abs(said_life - real_life)[dying].sum(), dying.sum())


class _Real:
    """A fork of the simulator, as a `World`."""

    def __init__(self, simulator: AdHocSimulator) -> None:
        self._simulator, self.network = simulator.fork(), simulator.network

    def step(self, heads: np.ndarray, policy_state: Any) -> Outcome:
        outcome = self._simulator.step(heads)
        self.network = self._simulator.network
        return outcome


def _mean_reward(world: World, policy: Any, state: Any, usual_j: float) -> float:
    served, spent_j = np.mean(
        [r[2] for r in play_out(world, policy.act, state, AHEAD[-1])], (0, 2, 3)
    )
    return float(served - ENERGY_WEIGHT * spent_j / (usual_j or 1))
