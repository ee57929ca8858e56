"""Slices that no controller could serve as a scenario asks, found before a run."""

from functools import lru_cache
from itertools import product

import numpy as np

from ransim_fast import Rule, Scenario, Simulator
from ransim_fast.scenario import feasibility
from ranwm.ran.targets.service import Target, achieved, service_of, targets_of
from ranwm.runtime import seeds

TRIED_CELLS, FEWEST_EPISODES = 48, 4
TRIED_S, SETTLING_S = 30, 3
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
    best = {name: _best_if_short(scenario, name, own) for name, own in targets_of(scenario).items()}
    return {
        name: f"has a hopeless target of {target.value:g}: it gets {best[name]:.4g} even "
        "when every other slice gives way"
        for name, target in targets_of(scenario).items()
        if best[name] is not None
    }


def _best_if_short(scenario: Scenario, name: str, target: Target) -> float | None:
    is_share, rule = target.metric == "on_time", Rule.named("needs", scenario)
    enough = target.value - min(
        LEEWAY * target.value, (1 - target.value) / 2 if is_share else np.inf
    )
    tried = seeds.episode_seeds(seeds.TUNING, max(TRIED_CELLS // scenario.cells, FEWEST_EPISODES))
    skipped, best = scenario.steps(scenario.shared_s + SETTLING_S), 0.0
    theta: dict[str, float] = {}
    for other in scenario.slices:
        own = (3, 1, 1, 0.1) if other == name else (0, 0, 0, 1)
        theta |= dict(
            zip(
                (f"{other}_{key}" for key in ("margin", "reserve", "backlog", "elasticity")),
                own,
                strict=True,
            )
        )
    biases = OFFLOAD_BIASES if scenario.slices[name].kind == "compute" else OFFLOAD_BIASES[:1]
    for bias, power_db in product(biases, POWERS_DB):
        theta |= {"offload_bias": bias, "floor_db": power_db, "ramp": 0}
        held = np.tile(
            [theta[key] for key in rule.names], (len(tried), skipped + scenario.steps(TRIED_S), 1)
        )
        simulator = Simulator(scenario, tried, "needs", threads=1)
        rows = simulator.run(held)[0][:, skipped:]
        rate, ends = achieved(
            [service_of(scenario, name, rows, simulator.overdue_counts())], is_share
        )
        if rate is None or ends is None or rate >= enough:
            return None
        if ends[1] >= target.value and not (is_share and 1 - rate > FAR_OFF * (1 - target.value)):
            return None
        best = max(best, rate)
    return best
