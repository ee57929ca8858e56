"""The noise that makes collected episodes, and the plans forked from them, varied."""

from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario

MEAN_HOLD_S = 4
RANDOM_SHARE = 0.3  # of episodes, at an exploration of 1


class Noise(NamedTuple):
    """θ in the unit box is `keep` × the controller's choice + `offset`."""

    keep: np.ndarray
    offset: np.ndarray


def behaviour_noise(
    rng: np.random.Generator, scenario: Scenario, shape: tuple[int, int], exploration: float
) -> Noise:
    """An episode is noisy reactive control or random θ, either held for a few seconds at a time."""
    is_random = rng.random() < RANDOM_SHARE * exploration
    spread = exploration * rng.uniform(0.02, 0.25)
    hold = (rng.random(scenario.episode_steps) < scenario.control.period_s / MEAN_HOLD_S).cumsum()
    if is_random:
        draws = rng.random((hold[-1] + 1, *shape), np.float32)
    else:
        draws = spread * rng.standard_normal((hold[-1] + 1, *shape), np.float32)
    return Noise(np.full((1, 1, 1), not is_random, np.float32), draws[hold])


def branch_plans(rng: np.random.Generator, centre: np.ndarray, count: int) -> np.ndarray:
    """(count, 2, groups, P) in the unit box: from small nudges of `centre` to uniform plans.

    Each group and parameter moves or stays by itself, so that their effects can be told apart.
    """
    shape = (count, 2, *centre.shape)
    per_group = (count, 1, len(centre), 1)
    spread = np.exp(rng.uniform(np.log(0.04), np.log(0.35), per_group))
    nudged = centre + spread * rng.standard_normal(shape)
    plans = np.where(rng.random(per_group) < 0.12, rng.random(shape), nudged)
    moves = rng.random((count, 1, *centre.shape)) < rng.uniform(0.3, 1.3, per_group)
    plans = np.where(moves, plans, centre)
    held = rng.random(per_group) < 0.5
    return np.where(held, plans[:, :1], plans).clip(0, 1)
