"""Batches for `causal`: states, each with the plans that were forked from it."""

from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario
from ranwm.ran.data.dataset import BRANCH_ARRAYS
from ranwm.ran.data.pools import Pool, history_before

ARRAYS = ("observations", *BRANCH_ARRAYS)


class Forks(NamedTuple):
    scenario: Scenario
    history: np.ndarray  # (states, history_steps, fields)
    plans: np.ndarray  # (states, plans, 2, 1 or cells, P)
    costs: np.ndarray  # (states, plans, cells, components), at weight 1
    futures: np.ndarray  # (states, 1, horizon_steps, fields), under the first plan
    weights: np.ndarray  # (components,): how much an error in each matters


def draw_forks(pool: Pool, rng: np.random.Generator, count: int, weights: np.ndarray) -> Forks:
    """Plans come in a rotated order, so that every branch gets its turn in the likelihood."""
    scenario = pool.parts[0].scenario
    branches = pool.parts[0].arrays["branch_plans"].shape[2]
    order = np.roll(np.arange(branches), rng.integers(branches))
    pieces = []
    for part, episodes in pool.draw(rng, count):
        arrays = part.arrays
        states = rng.integers(len(arrays["branch_seconds"]), size=len(episodes))
        history = history_before(part, episodes, arrays["branch_seconds"][states])
        future = arrays["branch_first"][episodes, states]
        if order[0]:
            own = arrays["branch_others"][episodes, states, order[0] - 1]
            future[:, scenario.shared_steps :, scenario.layout.steerable_columns] = own
        plans, costs = (arrays[name][episodes, states] for name in ("branch_plans", "branch_costs"))
        pieces.append((history, plans, costs, future))
    history, plans, costs, future = map(np.concatenate, zip(*pieces, strict=True))
    return Forks(scenario, history, plans[:, order], costs[:, order], future[:, None], weights)
