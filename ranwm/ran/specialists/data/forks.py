"""Batches for `causal`: states, each with the plans that were forked from it."""

from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario
from ranwm.ran.specialists.data.dataset import BRANCH_ARRAYS
from ranwm.ran.specialists.data.pools import Pool, history_before, pairs

ARRAYS = ("observations", *BRANCH_ARRAYS)
READ_WHOLE = ("branch_plans", "branch_costs", "branch_first")  # for each state


class Forks(NamedTuple):
    scenario: Scenario
    history: np.ndarray  # (states, history_steps, fields)
    plans: np.ndarray  # (states, plans, 2, 1 or cells, P)
    costs: np.ndarray  # (states, plans, cells, components), at weight 1
    futures: np.ndarray  # (states, horizon_steps, fields), under the first plan
    weights: np.ndarray  # (components,): how much an error in each matters


def draw_forks(pool: Pool, rng: np.random.Generator, count: int, weights: np.ndarray) -> Forks:
    """Plans come in a rotated order, so that every branch gets its turn in the likelihood."""
    scenario = pool.parts[0].scenario
    branches = pool.parts[0].arrays["branch_plans"].shape[2]
    order = np.roll(np.arange(branches), rng.integers(branches))
    first, pieces, others = int(order[0]), [], []
    for part, episodes in pool.draw(rng, count):
        arrays = part.arrays
        states = rng.integers(len(part.forked_steps), size=len(episodes))
        history = history_before(part, episodes, part.forked_steps[states])
        places = pairs(episodes, states)
        pieces.append((history, *(arrays[name].take(places) for name in READ_WHOLE)))
        if first:
            others.append(arrays["branch_others"].take([(*place, first - 1) for place in places]))
    history, plans, costs, future = map(np.concatenate, zip(*pieces, strict=True))
    if first:
        steerable = scenario.layout.steerable_columns
        future[:, scenario.shared_steps :, steerable] = np.concatenate(others)
    return Forks(scenario, history, plans[:, order], costs[:, order], future, weights)
