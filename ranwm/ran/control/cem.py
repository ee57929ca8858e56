"""The cross-entropy method over plans in the unit box, batched over episodes.

A plan is (2, groups, P): θ for the next second and θ for the rest, for one group of all the
cells or for a group per cell. The optimiser sees only a function that scores plans.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ransim_fast import InputError
from ransim_fast.errors import whole_number

# (episodes, plans, 2, groups, P) to (episodes, plans, groups). Plan 0 is always the incumbent.
Score = Callable[[np.ndarray], np.ndarray]
MIN_SPREAD = 0.01
NEIGHBOUR_COUPLING = 0.5  # cells coupled more than this never move together


@dataclass(frozen=True)
class Search:
    """How a planner searches. It is stored with the controller."""

    samples: int = 128  # plans in each iteration
    iterations: int = 3  # with none, the model's proposal acts alone
    elite_share: float = 0.125  # of the plans; the next iteration draws around these
    spread: float = 0.25  # of the first samples, in widths of the box
    knot_correlation: float = 0.0  # between the noise on a plan's two θ
    risk: float = 1.0  # standard deviations over the members, added to their mean
    compute_emphasis: float = 1.0  # on compute slices' weights: their backlog outlasts the horizon
    per_cell: bool = False  # whether each cell has a θ of its own

    def __post_init__(self) -> None:
        whole_number("samples", self.samples, 8, 65_536)
        whole_number("iterations", self.iterations, 0, 1000)
        for name in ("elite_share", "spread", "knot_correlation"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}")

    def with_budget(self, samples: int | None, iterations: int | None) -> Search:
        """None keeps its own."""
        return replace(
            self,
            samples=self.samples if samples is None else samples,
            iterations=self.iterations if iterations is None else iterations,
        )


class Colouring(NamedTuple):
    """Cells disturb their neighbours, so a sample moves only cells of one colour, far apart.

    The change in any other cell's cost is then attributed to the moved cells near it.
    """

    members: np.ndarray  # (colours, groups), boolean
    attribution: np.ndarray  # (colours, groups whose cost changed, groups that moved)

    @classmethod
    def of(cls, coupling: np.ndarray) -> Colouring:
        groups = len(coupling)
        colour = np.full(groups, -1)
        for cell in range(groups):
            taken = set(colour[coupling[cell] > NEIGHBOUR_COUPLING].tolist())
            colour[cell] = next(index for index in range(groups) if index not in taken)
        members = colour == np.arange(colour.max() + 1)[:, None]
        shares = np.where(members[:, :, None], np.eye(groups), (coupling + 1e-9) * members[:, None])
        return cls(members, (shares / shares.sum(-1, keepdims=True)).astype(np.float32))


def minimise(
    score: Score,
    starts: np.ndarray,
    search: Search,
    colouring: Colouring,
    generators: Sequence[np.random.Generator],
) -> np.ndarray:
    """The best plan found for each episode. `starts` (episodes, S, 2, groups, P) are all scored."""
    episodes = np.arange(len(starts))
    mean = best = starts[:, 0]
    spread = np.full_like(mean, search.spread)
    kept = starts
    for _ in range(search.iterations):
        # Draw around the mean, each sample moving only the cells of one colour.
        per_colour = max(2, (search.samples - kept.shape[1]) // len(colouring.members))
        noise = np.stack([_noise(rng, per_colour, mean.shape[1:], search) for rng in generators])
        drawn = (mean[:, None] + spread[:, None] * noise).clip(0, 1)
        moved = np.where(
            colouring.members[:, None, None, :, None], drawn[:, None], best[:, None, None]
        )
        plans = np.concatenate([kept, moved.reshape(len(mean), -1, *mean.shape[1:])], axis=1)
        scores = _finite(score(plans))

        # Rank the draws cell by cell, and refit each cell to its own elites.
        change = (scores[:, kept.shape[1] :] - scores[:, :1]).reshape(*moved.shape[:3], -1)
        order = (change @ colouring.attribution).sum(1).argsort(1, kind="stable")
        count = max(2, round(search.elite_share * per_colour))
        elites = np.take_along_axis(drawn, order[:, :count, None, :, None], axis=1)
        mean, spread = elites.mean(1), np.maximum(elites.std(1), MIN_SPREAD)

        # Plans joined from each cell's choice count only once they are scored whole.
        best = plans[episodes, scores.sum(-1).argmin(1)]
        kept = np.stack([best, mean, elites[:, 0]], axis=1)
    if search.per_cell and search.iterations:
        best = kept[episodes, _finite(score(kept)).sum(-1).argmin(1)]
    return best


def _noise(
    rng: np.random.Generator, count: int, shape: tuple[int, ...], search: Search
) -> np.ndarray:
    noise = rng.standard_normal((count, *shape), np.float32)
    tied = search.knot_correlation
    noise[:, 1] = tied * noise[:, 0] + (1 - tied**2) ** 0.5 * noise[:, 1]
    return noise


def _finite(scores: np.ndarray) -> np.ndarray:
    """NaN ranks last."""
    return np.where(np.isfinite(scores), scores, 1e30)
