"""Running a controller without some of the fields, as on a base station that reports fewer."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ransim_fast import History, Scenario
from ransim_fast.errors import unknown
from ranwm.ran.control.controller import Controller, Wrapper


def hidden_fields(scenarios: Sequence[Scenario], hide: Sequence[str], gnb_only: bool) -> list[str]:
    """Each of `hide` is a field, a pattern such as `xr.*`, or a field of every slice, as `late`."""
    layouts = [scenario.layout for scenario in scenarios]
    fields = list(dict.fromkeys(*layout.columns for layout in layouts))
    hidden = {f for own in layouts for f in own.columns if gnb_only and f not in own.gnb_fields}
    for word in [hide] if isinstance(hide, str) else hide:
        patterns = [word, *(f"{name}.{word}" for own in layouts for name in own.slices)]
        found = {f for f in fields if any(fnmatchcase(f, pattern) for pattern in patterns)}
        if not found:
            raise unknown("field", word, fields)
        hidden |= found
    return [field for field in fields if field in hidden]


def hiding(controller: Controller, scenario: Scenario, hidden: Sequence[str]) -> Controller:
    """The controller as it must be run on this scenario."""
    return (
        _Hiding(controller, scenario, hidden)
        if hidden and controller.reads_observations
        else controller
    )


class _Hiding(Wrapper):
    """Passes on the history with NaN in the hidden fields."""

    def __init__(self, inner: Controller, scenario: Scenario, hidden: Sequence[str]) -> None:
        super().__init__(inner)
        self.is_hidden = np.zeros(scenario.layout.width, bool)
        for field, columns in scenario.layout.columns.items():
            self.is_hidden[columns] = field in hidden

    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        seen = np.where(self.is_hidden, np.float32("nan"), history.observations)
        return self.inner.act(state, History(seen, history.theta))
