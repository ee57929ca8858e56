"""Slices that no controller could serve as a scenario asks, found before a run."""

from functools import lru_cache
from itertools import product

import numpy as np

from ransim_fast import Scenario, Simulator
from ransim_fast.scenario import feasibility
from ranwm.ran.targets.service import Service, Target, achieved, service_of, targets_of
from ranwm.runtime import seeds

TRIED_CELLS, FEWEST_EPISODES = 48, 4
TRIED_S, SETTLING_S = 30, 3
MOST_JOBS = 1e7  # in one try, which then takes under a second
GLANCES = 4  # in a try
STRICT = 0.02  # a share of misses that one burst can fill, and a glance might not meet it
# A slice's part of θ under `needs`: its margin, reserve, backlog and elasticity.
GREEDY, GIVING_WAY = (3, 1, 1, 0.1), (0, 0, 0, 1)
POWERS_DB, OFFLOAD_BIASES = (0, -10, -5), (-1, -2, 0)
# A controller may do better than any fixed θ. So a target is hopeless only if the best of these
# falls short by half of the misses that it allows, or by this share of it.
LEEWAY = 0.05
FAR_OFF = 20  # times the misses allowed; were the target in reach, at most 1 run in 20 had so many


def hopeless_slices(scenario: Scenario) -> list[str]:
    """A sentence for each slice that can never be on time, or never reach its target."""
    causes = unreachable_targets(scenario) | feasibility.hopeless_causes(scenario)
    return [f"in scenario {scenario.name}, slice {name} {cause}" for name, cause in causes.items()]


@lru_cache(maxsize=64)
def unreachable_targets(scenario: Scenario) -> dict[str, str]:
    """By slice, the targets that are clearly missed even with all other slices giving way."""
    targets = targets_of(scenario)
    usual = scenario.replace(bursts=[]) if targets else scenario  # a scripted burst soon passes
    best = {name: _best_if_short(usual, name, target) for name, target in targets.items()}
    return {
        name: f"has a hopeless target of {target.value:g}: it gets {best[name]:.4g} even "
        "when every other slice gives way"
        for name, target in targets.items()
        if best[name] is not None
    }


def _best_if_short(scenario: Scenario, name: str, target: Target) -> float | None:
    is_share = target.metric == "on_time"
    allowed = 1 - target.value if is_share else np.inf
    enough = target.value - min(LEEWAY * target.value, allowed / 2)
    jobs_per_s = sum(item.load * item.nominal_jobs_per_s for item in scenario.slices.values())
    affordable = int(MOST_JOBS / (jobs_per_s * scenario.cells * TRIED_S + 1))
    episodes = min(max(TRIED_CELLS // scenario.cells, FEWEST_EPISODES), affordable)
    if episodes < 2:
        return None
    skipped, best = scenario.steps(scenario.shared_s + SETTLING_S), 0.0

    def served(theta: list[float], count: int) -> Service:
        simulator = Simulator(scenario, seeds.episode_seeds(seeds.TUNING, count), "needs", 1)
        rows, _ = simulator.run(np.tile(theta, (count, skipped + scenario.steps(TRIED_S), 1)))
        return service_of(scenario, name, rows[:, skipped:], simulator.overdue_counts())

    needs = [*(GREEDY if other == name else GIVING_WAY) for other in scenario.slices]
    biases = OFFLOAD_BIASES if scenario.slices[name].kind == "compute" else OFFLOAD_BIASES[:1]
    for bias, power_db in product(biases, POWERS_DB):
        theta = [*needs, bias, power_db, 0]
        if not best and allowed > STRICT:  # most targets are easy, which a glance shows
            got, out_of = served(theta, -(-episodes // GLANCES))
            if got.sum() >= target.value * out_of.sum() > 0:
                return None
        service = served(theta, episodes)
        if service.got.sum() >= enough * service.out_of.sum():
            return None
        rate, ends = achieved([service], is_share)
        assert rate is not None and ends is not None
        if ends[1] >= target.value and 1 - rate <= FAR_OFF * allowed:
            return None
        best = max(best, rate)
    return best
