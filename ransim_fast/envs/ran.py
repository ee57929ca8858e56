"""The RAN as a reinforcement-learning task: a step's reward is minus its cost."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from ransim_fast.cost import of_missed_jobs
from ransim_fast.envs.base import entry_points
from ransim_fast.errors import InputError, whole_number
from ransim_fast.fields import MIN_POWER_DB
from ransim_fast.rules import Rule
from ransim_fast.scenario import Scenario
from ransim_fast.simulator import History, Simulator

Source = Scenario | str | os.PathLike[str]
LARGEST_FIELD = 1e12


class RanTask:
    """Actions are θ, with each parameter's box mapped to [-1, 1]; values outside are clipped.

    Args:
        scenario: A preset, a file or a `Scenario`. Of several, seed s gets number s % count.
        rule: Whose θ the agent sets.
        per_cell: An action holds a θ for each cell, one after another.
        history_s: An observation holds this many seconds of fields, oldest first; one step if None.
        threads: Over which a batch is spread; every core if None.
    """

    def __init__(
        self,
        scenario: Source | Sequence[Source] = "nominal",
        rule: str = "queue",
        per_cell: bool = False,
        history_s: int | None = None,
        threads: int | None = 1,
    ) -> None:
        sources = [scenario] if isinstance(scenario, Scenario | str | os.PathLike) else scenario
        self.scenarios = [Scenario.load(source) for source in sources]
        if len({(s.layout, s.period_ticks, s.episode_steps) for s in self.scenarios}) != 1:
            raise InputError(
                "name one scenario, or several with the same cells, slices, period and length"
            )
        self.scenario = first = self.scenarios[0]
        self.rule, self.per_cell, self.threads = Rule.named(rule, first), per_cell, threads
        longest_s = min(each.history_s for each in self.scenarios)
        self.history_steps = 1
        if history_s is not None:
            self.history_steps = first.steps(whole_number("history_s", history_s, 1, longest_s))
        low = [MIN_POWER_DB * name.endswith(".power_db") for name in first.field_names]
        self.observation_space = Box(np.array(low * self.history_steps, np.float32), LARGEST_FIELD)
        self.action_space = Box(-1, 1, ((first.cells if per_cell else 1) * self.rule.size,))
        self._simulators: list[tuple[np.ndarray, Simulator]] = []  # with their places in the batch

    def observation(self, history: History) -> np.ndarray:
        return history.observations[:, -self.history_steps :].reshape(len(history.theta), -1)

    def theta(self, actions: ArrayLike) -> np.ndarray:
        """(B, action) as θ: (B, P), or (B, cells, P)."""
        unit = (np.asarray(actions, np.float32) + 1) / 2
        cells = (self.scenario.cells,) * self.per_cell
        return self.rule.from_unit(unit.reshape(-1, *cells, self.rule.size))

    def controller(self, policy: Callable[[np.ndarray], ArrayLike]) -> PolicyController:
        """A function from a batch of observations to actions, as `evaluate` and `play` take it."""
        return PolicyController(self.rule.name, self, policy)

    def reset(self, seeds: np.ndarray, only: np.ndarray | None = None) -> np.ndarray:
        if only is None:
            count = len(seeds)
            only, self._simulators = np.ones(count, bool), []
            self._seen = np.empty((count, *self.observation_space.shape), np.float32)
            self._steps, self._cost = np.zeros(count, np.int64), np.zeros(count)
        self.turns = seeds % np.uint64(len(self.scenarios))
        for turn, scenario in enumerate(self.scenarios):
            if len(own := np.flatnonzero(only & (self.turns == turn))):
                simulator = Simulator(scenario, seeds[own], self.rule.name, self.threads)
                self._simulators.append((own, simulator))
                self._seen[own] = self.observation(simulator.history)
        self._steps[only], self._cost[only] = 0, 0
        # A replaced episode runs on, unheard, while any other in its simulator is still wanted.
        newest = np.empty(len(seeds), int)
        for index, (own, _) in enumerate(self._simulators):
            newest[own] = index
        self._simulators = [self._simulators[index] for index in np.unique(newest)]
        return self._seen.copy()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        theta, width = self.theta(actions), self.scenario.layout.width
        if len(self._simulators) == 1:
            latest, cost = self._simulators[0][1].step(theta)
        else:
            self.rule.checked(theta)  # before any of them moves
            latest, cost = np.empty((len(theta), width), np.float32), np.empty(len(theta))
            for own, simulator in self._simulators:
                latest[own], cost[own] = simulator.step(theta[own])
        self._seen = np.concatenate([self._seen[:, width:], latest], axis=1)
        self._steps += 1
        self._cost += cost
        seen = self._seen.copy() if self.history_steps > 1 else latest
        truncated = self._steps >= self.scenario.episode_steps
        return seen, -cost, np.zeros(len(cost), bool), truncated

    def closing_cost_by_cell(self) -> np.ndarray:
        """(B, cells): the cost of the jobs that are past their deadline and still waiting."""
        costs = np.empty((len(self._cost), self.scenario.cells))
        for own, simulator in self._simulators:
            costs[own] = of_missed_jobs(simulator.scenario, simulator.overdue_counts()).sum(-1)
        return costs

    def closing_cost(self) -> np.ndarray:
        return self.closing_cost_by_cell().sum(1)

    def totals(self) -> dict[str, np.ndarray]:
        return {"cost": self._cost + self.closing_cost()}


@dataclass(frozen=True, eq=False)
class PolicyController:
    rule: str
    task: RanTask
    policy: Callable[[np.ndarray], ArrayLike]

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> None:
        own = self.task.scenario
        is_alike = (scenario.layout, scenario.period_ticks) == (own.layout, own.period_ticks)
        if not is_alike or scenario.history_steps < self.task.history_steps:
            raise InputError(
                f"this policy was made for the cells, slices, period and history of {own.name}, "
                f"and scenario {scenario.name} has others"
            )

    def act(self, state: None, history: History) -> tuple[np.ndarray, None]:
        return self.task.theta(self.policy(self.task.observation(history))), None


make, make_vec = entry_points(RanTask)
