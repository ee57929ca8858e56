"""A fixed θ on the tuning episodes: its cost, and how far it is from each slice's target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ransim_fast import Rule, Scenario, Simulator
from ransim_fast.threads import spans
from ranwm.ran.targets.service import Service, Target, service_of, targets_of
from ranwm.reporting.statistics import linearised_ratio
from ranwm.runtime.parallel.local import Advance, Workers

# The margin lets 95% of evaluations on this many other episodes meet a target.
JUDGED_EPISODES, MARGIN_ERRORS = 20, 1.645
GAP_PRICE = 10  # in log cost, when finished searches are compared
MISSED_PRICE = 1000  # so that a θ which meets every target beats any that does not
EPISODES_AT_ONCE = 8


class Promise(NamedTuple):
    scenario: int
    slice: str
    target: Target

    def shortage(self, rate: float) -> float:
        """The log of the missed share, or of the time for a bit, so that targets scale alike."""
        if self.target.metric == "on_time":
            return math.log(max(1 - rate, 0) + (1 - self.target.value) / 4 + 1e-6)
        return -math.log(max(rate, 0) + self.target.value / 100)


@dataclass
class Trials:
    """The tuning episodes, over which the scenarios take turns."""

    box: Rule
    scenarios: list[Scenario]
    seeds: range
    _warmed: dict[int, Simulator] = field(default_factory=dict)  # made where the work runs

    @cached_property
    def promises(self) -> list[Promise]:
        return [
            Promise(index, name, target)
            for index, scenario in enumerate(self.scenarios[: len(self.seeds)])
            for name, target in targets_of(scenario).items()
        ]

    def run(
        self, units: Sequence[np.ndarray], episodes: Sequence[int], pool: Workers
    ) -> list[Trial]:
        """Each θ, given in the unit box, on the episodes of these numbers."""
        parts = spans(len(episodes), EPISODES_AT_ONCE)
        done = iter(pool.map(self, [(unit, episodes[part]) for unit in units for part in parts]))
        trials = []
        for unit in units:
            costs, services = zip(*(own for _ in parts for own in next(done)), strict=True)
            got, out_of = np.reshape(services, (len(episodes), len(self.promises), 2)).T
            service = Service(got, out_of)
            trials.append(Trial(self.promises, unit, list(episodes), np.array(costs), service))
        return trials

    def __call__(
        self, work: tuple[np.ndarray, Sequence[int]], advance: Advance
    ) -> list[tuple[float, np.ndarray]]:
        unit, episodes = work
        theta, results = self.box.from_unit(unit), []
        for episode in episodes:
            results.append(self._episode(theta, episode))
            advance(0)
        return results

    def _episode(self, theta: np.ndarray, episode: int) -> tuple[float, np.ndarray]:
        turn = episode % len(self.scenarios)
        scenario = self.scenarios[turn]
        if episode not in self._warmed:
            self._warmed[episode] = Simulator(scenario, [self.seeds[episode]], self.box.name)
        fork = self._warmed[episode].fork()
        rows, costs = fork.run(np.broadcast_to(theta, (1, scenario.episode_steps, len(theta))))
        services = np.zeros((len(self.promises), len(Service._fields)))
        for place, promise in enumerate(self.promises):
            if promise.scenario == turn:
                service = service_of(scenario, promise.slice, rows, fork.overdue_counts())
                services[place] = np.ravel(service.by_episode())
        return float(costs.sum() + fork.closing_cost().sum()), services


@dataclass(frozen=True, eq=False)
class Trial:
    promises: list[Promise]
    unit: np.ndarray
    episodes: list[int]
    costs: np.ndarray  # (episodes,)
    service: Service  # (promises, episodes); zero in other scenarios' episodes

    @property
    def cost(self) -> float:
        return float(self.costs.mean())

    @property
    def log_cost(self) -> float:
        return math.log(self.cost + 1e-12)

    @property
    def score(self) -> float:
        """Least for the cheapest θ that meets the targets with their margins, else the nearest."""
        rates = zip(self.promises, self.rates(), strict=True)
        is_met = all(promise.target.is_met(rate) for promise, rate in rates)
        return (
            self.log_cost
            + GAP_PRICE * float(self.gaps().clip(0).sum())
            + MISSED_PRICE * (not is_met)
        )

    def rates(self, among: list[int] | slice = slice(None)) -> list[float]:
        """A slice with no traffic counts as just on its target."""
        got, out_of = (part[:, among].sum(1) for part in self.service)
        return [
            float(own / whole) if whole else promise.target.value
            for promise, own, whole in zip(self.promises, got, out_of, strict=True)
        ]

    @cached_property
    def margins(self) -> list[float]:
        """What the noise of these episodes, and of later ones, may take from each rate."""
        margins = []
        for got, out_of in zip(*self.service, strict=True):
            count = int(np.count_nonzero(own := out_of > 0))
            spread = linearised_ratio(got[own], out_of[own]).std(ddof=1) if count > 1 else 0
            margins.append(
                MARGIN_ERRORS * spread * math.sqrt(1 / max(count, 1) + 1 / JUDGED_EPISODES)
            )
        return margins

    def gaps(self) -> np.ndarray:
        """Positive where a rate, less its margin, is short of the target."""
        targets = [promise.target.value for promise in self.promises]
        return self._shortages(np.subtract(self.rates(), self.margins)) - self._shortages(targets)

    def gaps_beside(self, anchor: Trial) -> np.ndarray:
        """Its gaps on all episodes, judged by how it differs on its own from one that ran all."""
        own, anchors = self.rates(), anchor.rates(self.episodes)
        return anchor.gaps() + self._shortages(own) - self._shortages(anchors)

    def _shortages(self, rates: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.array(
            [own.shortage(rate) for own, rate in zip(self.promises, rates, strict=True)]
        )
