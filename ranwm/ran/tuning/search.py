"""The search for a rule's best fixed θ: CMA-ES from several starts, then a refinement of the best.

A generation's candidates share a few of the tuning episodes, and the next generation takes the next
few. The noise averages out in the search's mean, so only some means are scored on all episodes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
lazy import cma

from ranwm.ran.tuning.trials import Trial, Trials
from ranwm.runtime import jobs, progress, seeds
from ranwm.runtime.parallel.local import Advance, Workers

WORTHWHILE_GAIN = 0.01
FIRST_SPREAD = 0.25  # in widths of the box
REFINING_SPREAD = (0.01, 0.15)  # the least and the most
FLAT = 1e-3  # a generation whose costs differ by a smaller share ends its search
# The price of a target, in log cost for each unit of its gap, is an augmented Lagrangian's.
PRICE_SLOPE, HIGHEST_PRICE = 3.0, 6.0
REPRICE_EVERY = 4  # generations
AIM_INSIDE = 0.02  # of a gap, since the means scatter about what they aim at


@dataclass(frozen=True)
class Point:
    """Where a search begins or ends, in the unit box."""

    unit: list[float]
    spread: list[float]
    prices: list[float]  # of the targets
    cost: float = math.inf
    score: float = math.inf  # as `Trial.score`


def usual_generations(parameters: int) -> int:
    return 15 + 2 * parameters


def best_point(
    trials: Trials, generations: int, pool: Workers, folder: Path
) -> tuple[Point, list[Point]]:
    """The best point, and each start's. `folder` keeps every finished search for resuming."""
    box, root = trials.box, math.sqrt(len(trials.seeds))

    def searched(name: str, first: Point, episodes: int) -> Point:
        def search() -> dict[str, Any]:
            rng = seeds.generator(f"tune {name}", trials.seeds.start)
            with progress.bar(f"tuning {box.name}, {name}", generations) as advance:
                return vars(_Search(trials, pool, episodes, rng).run(first, generations, advance))

        return Point(**jobs.checkpointed(folder, name.replace(" ", "-"), search))

    starts: list[Point] = []
    while len(starts) < 2 or _is_worthwhile(starts[-1], starts[:-1]):
        drawn = seeds.generator("tune", trials.seeds.start, len(starts)).random(box.size)
        unit = drawn if starts else box.to_unit(box.default)
        first = Point(unit.tolist(), [FIRST_SPREAD] * box.size, [0.0] * len(trials.promises))
        starts.append(searched(f"start {len(starts) + 1}", first, math.ceil(root / 5)))

    refined = [min(starts, key=lambda point: point.score)]
    while len(refined) < 2 or _is_worthwhile(refined[-1], refined[:-1], 3 * WORTHWHILE_GAIN):
        last = refined[-1]
        first = Point(last.unit, np.clip(last.spread, *REFINING_SPREAD).tolist(), last.prices)
        refined.append(searched(f"refinement {len(refined)}", first, math.ceil(root * 0.8)))
    return refined[-1], starts


def _is_worthwhile(new: Point, earlier: Sequence[Point], gain: float = WORTHWHILE_GAIN) -> bool:
    return new.score < min(point.score for point in earlier) + math.log1p(-gain)


@dataclass(frozen=True)
class _Search:
    trials: Trials
    pool: Workers
    episodes: int  # of a generation
    rng: np.random.Generator

    def run(self, first: Point, generations: int, advance: Advance) -> Point:
        strategy, prices = self._strategy(first), np.array(first.prices)
        scored, means = [self._on_all(np.array(first.unit))], []
        order = self.rng.permutation(len(self.trials.seeds))
        for generation in range(generations):
            turn = np.arange(self.episodes) + generation * self.episodes
            candidates = strategy.ask()
            tried = self.trials.run(candidates, order[turn % len(order)].tolist(), self.pool)
            values = [_priced(trial, scored[-1], prices) for trial in tried]
            strategy.tell(candidates, values)
            means.append(np.array(strategy.result.xfavorite))
            advance(1)
            if len(prices) and (generation + 1) % REPRICE_EVERY == 0:
                scored.append(self._on_all(means[-1]))
                prices = _prices_at(scored[-1].gaps(), prices)
            if np.ptp(values) <= FLAT and generation >= REPRICE_EVERY:
                advance(generations - len(means))
                break
        finalists = [means[-1], np.mean(means[-math.ceil(len(means) / 3) :], axis=0)]
        best = min([*scored, *map(self._on_all, finalists)], key=lambda trial: trial.score)
        spread = strategy.stds.tolist()[: len(first.unit)]
        return Point(best.unit.tolist(), spread, prices.tolist(), best.cost, best.score)

    def _on_all(self, unit: np.ndarray) -> Trial:
        return self.trials.run([unit], range(len(self.trials.seeds)), self.pool)[0]

    def _strategy(self, first: Point) -> Any:
        options = {
            "bounds": [0, 1],
            "popsize": 8 + min(len(first.unit), 64) // 2,
            "CMA_stds": first.spread,
            "CMA_diagonal_decoding": 1,  # learns each parameter's scale in few generations
            "randn": lambda *shape: self.rng.standard_normal(shape),
            "seed": np.nan,  # leaves NumPy's global generator alone
            "verbose": -9,
        }
        return cma.CMAEvolutionStrategy(np.clip(first.unit, 0.002, 0.998), 1, options)


def _prices_at(gaps: np.ndarray, prices: np.ndarray) -> np.ndarray:
    return np.clip(prices + PRICE_SLOPE * (gaps + AIM_INSIDE), 0, HIGHEST_PRICE)


def _priced(trial: Trial, anchor: Trial, prices: np.ndarray) -> float:
    """The log cost, plus the integral of each target's price over its gap."""
    unbounded = prices + PRICE_SLOPE * (trial.gaps_beside(anchor) + AIM_INSIDE)
    price = np.clip(unbounded, 0, HIGHEST_PRICE)
    return trial.log_cost + float((price * (unbounded - price / 2)).sum()) / PRICE_SLOPE
