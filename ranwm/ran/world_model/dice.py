"""The kinds of chance that the training scenarios are drawn with."""

import math
from typing import Any

import numpy as np


class Dice:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def scale(self, low: float, high: float, rarely: float = 1.0) -> float:
        """Log-uniform; one time in eight the range is `rarely` times wider at each end."""
        wider = rarely if self.chance(1 / 8) else 1
        return math.exp(self.between(math.log(low / wider), math.log(high * wider)))

    def pick(self, chances: dict[Any, int]) -> Any:
        weights = np.array(list(chances.values()))
        return list(chances)[self.rng.choice(len(chances), p=weights / weights.sum())]
