"""The engine's compiled rule, run on reports in place of the engine's own measurements."""

import numpy as np

from ransim_fast import Rule
from ransim_fast._core.engine import SIZES, RuleFault
from ransim_fast.engine.config import engine_for
from ransim_fast.scenario import TICKS_PER_S, WARMUP_S, ticks
from ranwm.ran.control.controller import disclosed
from ranwm.ran.network.kpis import KpiReader

HELD_TICKS = ticks(5)  # for which an unobserved field keeps its last value, before it is nominal
MOST_TICKS = ticks(60)  # that one report advances the rule by
WARMUP_TICKS = ticks(WARMUP_S)


class RunningRule:
    """A command is (cells, slices + 2), in the order of the command fields."""

    def __init__(self, rule: Rule, reader: KpiReader, theta: np.ndarray) -> None:
        scenario = reader.scenario
        self._rule, self._engine = rule, engine_for(disclosed(scenario))
        self._announced, self._cells = reader.announced, scenario.cells
        self._memory = np.zeros((scenario.cells, SIZES["rule_memory"]), np.float32)
        self._per_tick = np.where(reader.is_total, 1 / TICKS_PER_S, 1)
        self._nominal = reader.nominal()
        self._last_seen, self._seen_at = self._nominal.copy(), np.zeros(reader.width)
        self.tick = 0
        self.warmup_command = np.empty((scenario.cells, len(scenario.slices) + 2), np.float32)
        self._engine.warmup_commands(self.warmup_command)

        # An episode's first command is made before anything is measured, on an empty network.
        empty = np.zeros(reader.width, np.float32)
        empty[reader.columns["spectral_efficiency"]] = scenario.radio.nominal_efficiency
        self._run(theta, empty, 1, self._memory, [])

    def advance(
        self, theta: np.ndarray, row: np.ndarray, count: int, problems: list[str]
    ) -> np.ndarray:
        """The command after `count` more ticks, all like `row`."""
        self.tick += count
        is_seen = row == row
        np.copyto(self._last_seen, row, where=is_seen)
        np.copyto(self._seen_at, self.tick, where=is_seen)
        safe = np.where(self._seen_at >= self.tick - HELD_TICKS, self._last_seen, self._nominal)
        one_tick = (safe * self._per_tick).astype(np.float32)
        command = self._run(theta, one_tick, min(count, MOST_TICKS), self._memory, problems)
        if self.tick < WARMUP_TICKS:  # its averages start from zero, so let a copy of them settle
            command = self._run(theta, one_tick, WARMUP_TICKS - self.tick, self._memory.copy(), [])
        return command

    def forget(self, columns: np.ndarray) -> None:
        """Their last values were not good after all."""
        self._seen_at[columns] = -np.inf

    def _run(
        self,
        theta: np.ndarray,
        row: np.ndarray,
        count: int,
        memory: np.ndarray,
        problems: list[str],
    ) -> np.ndarray:
        command = np.empty_like(self.warmup_command)
        announced = row[self._announced].reshape(self._cells, -1)
        address = self._rule.address
        if faults := self._engine.command(address, theta, row, announced, count, memory, command):
            problems.append(str(self._rule.failure(RuleFault(faults))))
        return command
