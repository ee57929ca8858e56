"""Batches for `obs` and `latent`: stretches of episodes as they were run."""

from typing import NamedTuple

import numpy as np

from ransim_fast import Rule, Scenario
from ranwm.ran.specialists.data.pools import Pool, pairs

ARRAYS = ("observations", "actions")


class Windows(NamedTuple):
    scenario: Scenario
    history: np.ndarray  # (windows, history_steps, fields)
    theta: np.ndarray  # (windows, history_steps + horizon_steps, P)
    future: np.ndarray  # (windows, horizon_steps, fields)
    seed: int  # for a loss that draws at random


def draw_windows(
    pool: Pool, rng: np.random.Generator, count: int, rule: Rule, horizon_steps: int
) -> Windows:
    scenario, pieces = pool.parts[0].scenario, []
    history_steps = scenario.history_steps
    length = history_steps + horizon_steps
    for part, episodes in pool.draw(rng, count):
        observations, actions = (part.arrays[name] for name in ARRAYS)
        firsts = rng.integers(actions.shape[1] - horizon_steps + 1, size=len(episodes))
        firsts -= history_steps
        theta = actions.stretches(pairs(episodes, firsts), length, axis=1)
        theta[firsts[:, None] + np.arange(length) < 0] = rule.default  # as warm-up records it
        with_warmup = pairs(episodes, part.scenario.warmup_steps + firsts)
        pieces.append((observations.stretches(with_warmup, length, axis=1), theta))
    order = rng.permutation(count)  # members take consecutive parts of a batch
    rows, theta = (np.concatenate(p)[order] for p in zip(*pieces, strict=True))
    history, future = np.split(rows, [history_steps], axis=1)
    return Windows(scenario, history, theta, future, int(rng.integers(2**62)))
