"""A controller with its state and its history, for one network. Its failures stop here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ransim_fast import History, InputError, Rule, Scenario
from ranwm.ran.control import briefing
from ranwm.ran.control.controller import Controller, reasons_of
from ranwm.runtime.parallel.local import torch_threads

Forecasts = dict[str, list[list[float | None]]]


class Decider:
    def __init__(self, controller: Controller, scenario: Scenario, seed: int) -> None:
        if controller.needs_simulator:
            raise InputError("the oracle plans on a copy of the simulator, so it needs a simulator")
        self.rule = Rule.named(controller.rule, scenario)
        self._controller, self._steps = controller, scenario.history_steps
        self._state = briefing.start(controller, scenario, [seed])
        self._shape = (scenario.cells, self.rule.size)
        self._baseline = self._per_cell(controller.baseline_theta(scenario))
        self.theta = self._baseline
        self.handed_over = np.full(scenario.cells, not controller.is_constant)
        self.handed_over_because = list(controller.handed_over_because(self._state))
        self.history: History | None = None
        self._has_plan = False

    def use_default_theta(self) -> None:
        self.theta = self._per_cell(self.rule.default)

    def observe(self, row: np.ndarray, steps: int) -> None:
        """Add `steps` that were all like `row`. The first also stands for those before it."""
        newest = (row, self.theta)
        if self.history is None:
            self.history = History(*(part[None, None].repeat(self._steps, 1) for part in newest))
        for (past,), part in zip(self.history, newest, strict=True):
            past[:-steps] = past[steps:]
            past[-steps:] = part

    def decide(self, problems: list[str]) -> None:
        assert self.history is not None
        history = History(self.history.observations.copy(), self.history.theta.copy())
        handed_over = np.empty((1, len(self.theta)), bool)
        try:
            with torch_threads(1):
                theta, state = self._controller.act(self._state, history)
            self._state, self.theta = state, self._per_cell(theta)
            handed_over[:] = self._controller.handed_over(state)
            self._has_plan = True
            reasons = reasons_of(self._controller, state) if handed_over.any() else []
        except Exception as error:  # it may be anyone's code, and the network still needs commands
            problems.append(f"the controller failed, so its rule decides: {_account(error)}")
            self.theta, self._has_plan, handed_over[:] = self._baseline, False, True
            reasons = ["The controller failed."]
        self.handed_over, self.handed_over_because = handed_over[0], reasons

    def hand_over(self, cells: np.ndarray, reason: str) -> None:
        """Until the next decision."""
        if not self._controller.is_constant:
            self.theta = np.where(cells[:, None], self._baseline, self.theta)
            self.handed_over = self.handed_over | cells
            self.handed_over_because = list(dict.fromkeys([reason, *self.handed_over_because]))

    def forecast(self, fields: Sequence[str]) -> Forecasts | None:
        if not self._has_plan:
            return None
        with torch_threads(1):
            forecast = self._controller.forecast_of_plan(self._state)
            if forecast is None:
                return None
            means = {name: np.mean(forecast.mean(name), axis=0)[0, 0] for name in fields}
        return {name: self._where_believed(mean) for name, mean in means.items()}

    def _where_believed(self, mean: np.ndarray) -> list[list[float | None]]:
        """A model's forecast is void for a cell that it was not trusted with."""
        is_void = self.handed_over if mean.shape[1] > 1 else self.handed_over.any()
        return np.where(np.isfinite(mean) & ~is_void, mean, None).tolist()  # type: ignore[call-overload]

    def _per_cell(self, theta: Any) -> np.ndarray:
        values = self.rule.checked(theta)
        cells, size = self._shape
        if values.shape not in ((size,), (1, size), (1, cells, size)):
            raise InputError(
                f"theta has shape {values.shape}, not (1, {size}) or (1, {cells}, {size})"
            )
        found = np.empty(self._shape, np.float32)
        found[:] = values
        return found


def _account(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
