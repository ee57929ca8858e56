"""Batches for `obs` and `latent`: stretches of episodes as they were run."""

from typing import NamedTuple

import numpy as np

from ransim_fast import Rule, Scenario
from ranwm.ran.data.pools import Pool, history_before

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
    pieces = []
    for part, episodes in pool.draw(rng, count):
        actions = part.arrays["actions"]
        steps = rng.integers(actions.shape[1] - horizon_steps + 1, size=len(episodes))
        span = steps[:, None] + np.arange(-part.scenario.history_steps, horizon_steps)
        theta = actions[episodes[:, None], span.clip(0)]
        theta[span < 0] = rule.default  # as warm-up records it
        future = part.arrays["observations"][
            episodes[:, None], part.scenario.warmup_steps + span[:, -horizon_steps:]
        ]
        pieces.append((history_before(part, episodes, steps), theta, future))
    order = rng.permutation(count)  # members take consecutive parts of a batch
    history, theta, future = (np.concatenate(p)[order] for p in zip(*pieces, strict=True))
    return Windows(pool.parts[0].scenario, history, theta, future, int(rng.integers(2**62)))
