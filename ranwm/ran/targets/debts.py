"""A price for each slice's target. It rises while the slice is behind and the price buys service.

A debt is the logarithm of the factor on a slice's weight. Arrays are (episodes, slices).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario, cost
from ransim_fast.scenario import STUDY_CELLS

FIRST_DEBT = 1.5  # of an on-time target; also the most that a forecast alone may run up
DEBT_PER_NINE = 0.75  # added to that for 0.99, again for 0.999, and again for 0.9999
HIGH_DEBT = 4.0  # gives the highest price, and the highest that models train on
MOST_DEBT = 6.0  # past that, so that a burst of misses is made up for afterwards
MOST_CREDIT = 1.0  # so that a good past does not excuse a long bad spell
# For each second in which a slice with a target of 0.9 misses all its jobs. It is low, since a
# price that chases every burst is highest just when serving the slice costs most.
GAIN_PER_S = 0.25
BUFFER_GAIN_PER_S = 1.0
CATCH_UP_S = 120.0
BUFFER_MARGIN = 0.05  # of its target, the most by which a full buffer aims above it
LEAST_WEIGHT = 0.2  # of the dearest slice's, for a slice that is behind
LIGHT_SHARE = 0.05  # of all the traffic

RECENT_S = 5.0  # over which service and load are averaged
FORGIVING_S = 20.0  # once unneeded for so long, a debt falls back to the first at this pace
IDLE = 0.02  # of a slice's usual traffic
CLEARLY_BEHIND = 0.9  # of the target; a slice that gets more is worth any harm
POOR_SERVICE = 0.5  # of the target; if the highest price buys less, it is not worth paying
PATIENCE_S = 5.0  # for which a price must be futile, since a backlog takes time to clear
HARMLESS_PATIENCE_S = 30.0  # the same where it only costs energy and the cloud
RELIEF = 0.75  # of the load at which a target was set aside; below it, it is taken up again
RETRY_S = (60.0, 900.0)  # or else after the first, which doubles each time up to the second


class Served(NamedTuple):
    """In one step, as shares of the slice's usual traffic. NaN where no cell reported."""

    got: np.ndarray  # jobs on time, or a full buffer's Mbit
    due: np.ndarray  # what the target asks of the same traffic
    offered: np.ndarray


class Promises:
    """What a scenario's targets ask, by slice. Those in `hopeless` are passed over."""

    def __init__(self, scenario: Scenario, hopeless: Collection[str]) -> None:
        self.scenario, items = scenario, scenario.slices.values()
        self.is_buffer = np.array([item.kind == "full_buffer" for item in items])
        self.is_compute = np.array([item.kind == "compute" for item in items])
        self.target = np.where(self.is_buffer, 1, [item.target_on_time or 0 for item in items])
        self.is_kept = (self.target > 0) & [name not in hopeless for name in scenario.slices]
        allowed = 1 - self.target
        # Under a strict target each miss must count for more.
        gain = np.where(
            self.is_buffer, BUFFER_GAIN_PER_S, GAIN_PER_S / np.sqrt(10 * allowed + 1e-3)
        )
        self.gain = gain * self.is_kept * scenario.control.period_s
        # A slice may aim above its target: at most halfway to no misses, or it could never pay.
        self.margin = np.where(self.is_buffer, BUFFER_MARGIN, allowed / 2)
        # One burst can spend all that a strict target allows, so its price starts higher.
        strictness = np.log10(0.1 / allowed.clip(1e-4, 0.1))
        first_debt = (FIRST_DEBT + DEBT_PER_NINE * strictness) * (self.target > 0) * ~self.is_buffer
        self.first_debt = first_debt * self.is_kept
        self.least_debt = (self.first_debt - FIRST_DEBT).clip(0) - MOST_CREDIT
        self.weights = np.array(list(cost.weights(scenario).values()), np.float32)
        offered = np.array([item.nominal_mbit_per_s * item.load for item in items])
        # How far a slice's price rises with the others'. To starve a light one would free almost
        # nothing, and one whose target is hopeless is still wanted.
        is_light = offered < LIGHT_SHARE * offered.sum()
        self.standing = np.expm1(np.where(is_light, HIGH_DEBT, first_debt * ~self.is_kept))
        self.cloud_jobs_per_s = (
            STUDY_CELLS * self.is_compute @ [i.nominal_jobs_per_s for i in items]
        )

    def weights_at(self, debt: np.ndarray) -> np.ndarray:
        """(episodes, components): the weights to plan with."""
        own, (energy, cloud) = self.weights[:-2], self.weights[-2:]
        dearest = max(own.max(), energy) or 1
        rise = np.expm1(debt.clip(0, HIGH_DEBT))
        with_the_dearest = own * np.minimum(rise.max(-1, keepdims=True), self.standing)
        with_the_dearest *= max(LEAST_WEIGHT * dearest / (own.max() or dearest), 1)
        raised = own + np.maximum(np.maximum(own, LEAST_WEIGHT * dearest) * rise, with_the_dearest)
        # A dear cloud is discounted. To outbid it would make every other slice look worthless.
        excess = max(cloud * self.cloud_jobs_per_s / dearest, 1)
        clouds = cloud / excess ** ((debt * self.is_compute).max(-1) / FIRST_DEBT).clip(0, 1)
        return np.c_[raised, np.full(len(debt), energy), clouds].astype(np.float32)

    def served(self, field: Callable[[str], np.ndarray]) -> Served:
        """`field(name)` is (episodes, cells), and NaN where it is unknown. Known cells count."""
        parts = []
        for name, item in self.scenario.slices.items():
            if item.kind == "full_buffer":
                offered = ended = field(f"{name}.sessions") * self.scenario.control.period_s
                got = field(f"{name}.served_mbit") / item.size_mbit
            else:
                offered = field(f"{name}.arrived_mbit") / item.size_mbit
                # Jobs are dropped only beside many late ones, so these still tell the story.
                missed = field(f"{name}.late") + np.nan_to_num(field(f"{name}.dropped"))
                got = field(f"{name}.on_time")
                got = np.where(got == got, got, (offered - missed).clip(0))
                ended = got + missed
            usual = item.nominal_jobs_per_s * max(item.load, 0.01) * self.scenario.control.period_s
            parts.append(
                np.array([got, ended, np.where(offered == offered, offered, ended)]) / usual
            )
        by_cell = np.stack(parts, -1)
        is_known = np.isfinite(by_cell).all(0)
        count = is_known.sum(1)
        got, ended, offered = np.where(is_known, by_cell, 0).sum(2) / np.where(count, count, np.nan)
        return Served(got, self.target * ended, offered)


@dataclass(frozen=True, eq=False)
class Debts:
    promises: Promises
    debt: np.ndarray
    recent: Served
    calm_s: np.ndarray  # for how long the slice has been ahead, idle, unseen or set aside
    futile_s: np.ndarray  # for how long the price has bought too little
    aside_s: np.ndarray  # how much longer the target is set aside; 0 while it is kept
    retry_s: np.ndarray  # for how long it last was, unless the slice has since been ahead
    overload: np.ndarray  # the load at which it was set aside

    @classmethod
    def start(cls, promises: Promises, episodes: int) -> Debts:
        debt = np.tile(promises.first_debt, (episodes, 1))
        zeros = np.zeros_like(debt)
        return cls(promises, debt, Served(zeros, zeros, zeros), *[zeros] * 5)

    @property
    def charged(self) -> np.ndarray:
        """The debt that sets the price: none while the target is set aside."""
        return np.where(self.aside_s > 0, 0, self.debt)

    @cached_property
    def service(self) -> np.ndarray:
        """Lately, as a share of what the target asks. An idle slice has all that it asks."""
        got, due, _ = self.recent
        return np.divide(got, due, out=np.full_like(got, np.inf), where=due > IDLE)

    @property
    def is_ahead(self) -> np.ndarray:
        return self.service >= 1 + self.promises.margin / self.promises.target.clip(1e-9)

    @property
    def may_be_futile(self) -> np.ndarray:
        """Where a high price is being paid, and the slice is clearly behind all the same."""
        return (self.charged > HIGH_DEBT - 1) & (self.service < CLEARLY_BEHIND)

    @property
    def may_be_needless(self) -> np.ndarray:
        """Where a high price is being paid, though the slice is ahead."""
        return self.is_ahead & (self.charged > np.maximum(self.promises.first_debt, FIRST_DEBT) + 1)

    def after(self, served: Served) -> Debts:
        """One step later."""
        promises, period_s = self.promises, self.promises.scenario.control.period_s
        is_known, pace = served.got == served.got, -np.expm1(-period_s / RECENT_S)
        got, due, offered = now = np.nan_to_num(served)
        recent = Served(*(self.recent + pace * (now - self.recent)))
        # A price that stands for long is itself a shortfall, so the aim rises with it.
        margin = promises.gain * promises.margin * offered.clip(max=1)
        owed = promises.gain * (due - got) + np.minimum(
            self.debt.clip(0) * period_s / CATCH_UP_S, margin
        )
        is_aside = self.aside_s > 0
        debt = (self.debt + owed * ~is_aside).clip(promises.least_debt, MOST_DEBT)

        later = replace(self, recent=recent)
        calm_s = (self.calm_s + period_s) * (later.is_ahead | is_aside | ~is_known)
        unneeded = (debt - promises.first_debt).clip(0) * (calm_s > FORGIVING_S)
        is_relieved = (recent.offered < RELIEF * self.overload) | (later.service >= 1)
        return replace(
            later,
            calm_s=calm_s,
            debt=debt + unneeded * np.expm1(-period_s / FORGIVING_S),
            aside_s=np.where(is_relieved, 0, (self.aside_s - period_s).clip(0)),
        )

    def after_harm(self, harm: np.ndarray) -> Debts:
        """A needless price falls as fast as it does harm. One that has long taken more from
        another slice than it bought has its target set aside.

        `harm` is the most that each slice's price adds to another's share of missed jobs.
        """
        period_s, spare = (
            self.promises.scenario.control.period_s,
            self.debt - self.promises.first_debt,
        )
        is_poor = (self.debt >= HIGH_DEBT) & (self.service < POOR_SERVICE)
        pace = np.where(self.service < harm, 1, is_poor * PATIENCE_S / HARMLESS_PATIENCE_S)
        pace *= self.may_be_futile * period_s
        futile_s = (self.futile_s + pace) * (pace > 0)
        gives_up, retry_s = futile_s >= PATIENCE_S, (2 * self.retry_s).clip(*RETRY_S)
        return replace(
            self,
            debt=self.debt + self.may_be_needless * spare * np.expm1(-harm * period_s / RECENT_S),
            futile_s=futile_s,
            aside_s=np.where(gives_up, retry_s, self.aside_s),
            retry_s=np.where(gives_up, retry_s, self.retry_s * ~self.is_ahead),
            overload=np.where(gives_up, self.recent.offered, self.overload),
        )

    def after_forecast(self, expected: Served, unseen: np.ndarray) -> Debts:
        """For the `unseen` slices. Nothing corrects a forecast that is always a little gloomy."""
        owed = self.promises.gain * np.nan_to_num(expected.due - expected.got) * unseen
        most = np.maximum(self.debt, np.maximum(self.promises.first_debt, FIRST_DEBT))
        return replace(self, debt=(self.debt + owed).clip(self.promises.least_debt, most))
