"""Keeping the slices' targets with prices: the further behind a slice is, the dearer its misses."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ransim_fast import Scenario, cost

LOG_PRICE_RISE = 4.0  # the most that a debt raises a price, and that models train on
BLIND_PRICE_RISE = 1.5  # the same where only a forecast says that the slice is behind
# For each second in which a slice with a target of 0.9 misses all its jobs. It is low, since a
# price that chases every burst is highest just when serving the slice costs most.
GAIN_PER_S = 0.25
BUFFER_GAIN_PER_S = 1.0
FIRST_DEBT = 1.5
MOST_DEBT = 6.0  # past the highest price, so that a burst of misses is made up for afterwards
MOST_CREDIT = 1.0  # so that a good past does not excuse a long bad spell
LEAST_WEIGHT = 0.2  # of the dearest slice's, for a slice that is behind
LIGHT_SHARE = 0.05  # of all the traffic
CATCH_UP_S = 120.0
BUFFER_MARGIN = 0.05  # of its target, the most by which a full buffer aims above it


@dataclass(frozen=True, eq=False)
class Debts:
    """Arrays end in the slices. A debt is the logarithm of the factor on a slice's weight."""

    scenario: Scenario
    weights: np.ndarray  # (components,)
    allowed: np.ndarray  # the share that a slice may miss; NaN if it has no target
    is_buffer: np.ndarray
    is_light: np.ndarray
    gain_per_s: np.ndarray
    debt: np.ndarray  # (episodes, slices)

    @classmethod
    def start(cls, scenario: Scenario, episodes: int) -> Debts | None:
        """None if no slice has a target."""
        items = scenario.slices.values()
        is_buffer = np.array([item.kind == "full_buffer" for item in items])
        allowed = np.where(is_buffer, 0, [1 - (item.target_on_time or np.nan) for item in items])
        if np.isnan(allowed).all():
            return None
        # Under a strict target each miss must count for more.
        gain = np.where(is_buffer, BUFFER_GAIN_PER_S, GAIN_PER_S / np.sqrt(10 * allowed + 1e-3))
        weights = np.array(list(cost.weights(scenario).values()), np.float32)
        debt = np.tile(FIRST_DEBT * np.isfinite(allowed) * ~is_buffer, (episodes, 1))
        offered = np.array([item.nominal_mbit_per_s * item.load for item in items])
        is_light = offered < LIGHT_SHARE * offered.sum()
        return cls(scenario, weights, allowed, is_buffer, is_light, np.nan_to_num(gain), debt)

    def priced(self) -> np.ndarray:
        """(episodes, 1, components): the weights to plan with."""
        own, others = np.split(self.weights, [len(self.allowed)])
        least = LEAST_WEIGHT * (self.weights[: len(own) + 1].max() or 1)
        rise = np.expm1(self.debt.clip(0, LOG_PRICE_RISE))
        # A light slice keeps its standing, since starving it would free almost nothing.
        with_the_dearest = self.is_light * own * rise.max(-1, keepdims=True)
        raised = own + np.maximum(np.maximum(own, least) * rise, with_the_dearest)
        shared = np.broadcast_to(others, (len(raised), len(others)))
        return np.concatenate([raised, shared], -1, dtype=np.float32)[:, None]

    def behind(self, field: Callable[[str], np.ndarray]) -> np.ndarray:
        """(episodes, slices): how far one step fell behind each target, as a share of the slice's
        usual traffic. `field(name)` is (episodes, cells). NaN where that is NaN."""
        period_s = self.scenario.control.period_s
        behind = np.zeros_like(self.debt)
        for index, (name, item) in enumerate(self.scenario.slices.items()):
            if item.kind == "full_buffer":
                wanted_mbit = field(f"{name}.sessions").sum(-1) * item.size_mbit * period_s
                behind[:, index] = 1 - field(f"{name}.served_mbit").sum(-1) / wanted_mbit.clip(1e-9)
            elif item.target_on_time:
                missed = (field(f"{name}.late") + field(f"{name}.dropped")).sum(-1)
                ended = missed + field(f"{name}.on_time").sum(-1)
                usual = item.nominal_jobs_per_s * max(item.load, 0.01) * self.scenario.cells
                behind[:, index] = (missed - self.allowed[index] * ended) / (usual * period_s)
        return behind

    def after(self, behind: np.ndarray) -> Debts:
        """Slices whose `behind` is NaN stay as they are."""
        # A price that stands for long is itself a shortfall, so the aim rises with it: at most
        # halfway to no misses, or the debt could never be paid.
        margin = np.where(self.is_buffer, BUFFER_MARGIN, self.allowed / 2)
        catching_up = self.debt.clip(0) * self.scenario.control.period_s / CATCH_UP_S
        change = self._owed(behind) + np.minimum(catching_up, self._owed(margin)) * np.isfinite(
            behind
        )
        return replace(self, debt=(self.debt + change).clip(-MOST_CREDIT, MOST_DEBT))

    def after_forecast(self, behind: np.ndarray, unseen: np.ndarray) -> Debts:
        """For the `unseen` slices. Nothing corrects a forecast that is always a little gloomy."""
        debt = np.minimum(self.debt + self._owed(behind), BLIND_PRICE_RISE).clip(-MOST_CREDIT)
        return replace(self, debt=np.where(unseen, debt, self.debt))

    def _owed(self, behind: np.ndarray) -> np.ndarray:
        return self.gain_per_s * self.scenario.control.period_s * np.nan_to_num(behind)
