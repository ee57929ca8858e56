"""Batches for `obs` and `latent`: stretches of episodes as they were run."""

from typing import NamedTuple

import numpy as np

from ransim_fast import Rule, Scenario
from ransim_fast.scenario import WARMUP_S
from ranwm.ran.data.pools import Pool, history_before

ARRAYS = ("observations", "actions")


class Windows(NamedTuple):
    scenario: Scenario
    history: np.ndarray  # (windows, history_s, fields)
    theta: np.ndarray  # (windows, history_s + horizon_s, P)
    future: np.ndarray  # (windows, horizon_s, fields)
    seed: int  # for a loss that draws at random


def draw_windows(
    pool: Pool, rng: np.random.Generator, count: int, rule: Rule, horizon_s: int
) -> Windows:
    pieces = []
    for part, episodes in pool.draw(rng, count):
        actions = part.arrays["actions"]
        seconds = rng.integers(actions.shape[1] - horizon_s + 1, size=len(episodes))
        span = seconds[:, None] + np.arange(-part.scenario.history_s, horizon_s)
        theta = actions[episodes[:, None], span.clip(0)]
        theta[span < 0] = rule.default  # as warm-up records it
        future = part.arrays["observations"][episodes[:, None], WARMUP_S + span[:, -horizon_s:]]
        pieces.append((history_before(part, episodes, seconds), theta, future))
    order = rng.permutation(count)  # members take consecutive parts of a batch
    history, theta, future = (np.concatenate(p)[order] for p in zip(*pieces, strict=True))
    return Windows(pool.parts[0].scenario, history, theta, future, int(rng.integers(2**62)))
