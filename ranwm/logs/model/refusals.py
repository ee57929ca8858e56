"""The checks that stop `whatif` from giving a forecast that the model has no grounds for."""

import numpy as np

from ransim_fast import InputError
from ranwm.logs.data.cleaning import is_invalid_code
from ranwm.logs.data.log import Log, cut
from ranwm.logs.data.schema import HISTORY_ROWS, WINDOW_ROWS, Schema
from ranwm.logs.model.familiar import is_out_of_range
from ranwm.logs.model.linear import linear_means
from ranwm.logs.model.log_model import LogModel

BACKTEST_WINDOWS = 40  # the run's last
FEWEST_BACKTEST_WINDOWS = 15
# Of the 90% intervals five rows ahead. Neighbouring windows miss together, so it varies widely.
LOWEST_COVERAGE = 1 / 3
COVERAGE_AT_NEW_LEVELS = 0.7
REFIT = "fit a model on rows like these"


def require_sound(schema: Schema) -> None:
    """One code for no reading among what a model learned from is enough to spoil it."""
    for column in schema.targets:
        ends = np.array([column.low, column.high])
        usual = np.abs(column.knots[len(column.knots) // 2])
        for end in ends[is_invalid_code(ends) & (np.abs(ends) > 1000 * max(usual, 1e3))]:
            raise InputError(
                f"the model learned from an invalid {column.name} of {end:.0f}; fit it again"
            )


def require_familiar(model: LogModel, log: Log, end: int) -> None:
    """The history that ends at row `end` is like what the model learned, and the model holds."""
    schema, rows = model.schema, np.arange(end + 1 - HISTORY_ROWS, end + 1)
    of_all, of_changes = _backtest(model, log, end)
    is_outside = is_out_of_range(schema, log.values[rows])
    is_odd = is_outside.copy()
    is_odd[:, schema.places("target")] = model.is_unfamiliar(log.values[rows])
    # Only a network reads levels. Others may go to new ones, if their effects are seen to hold.
    by_network = np.equal(model.forecasters, "network")
    holds = (of_all >= COVERAGE_AT_NEW_LEVELS) & (of_changes >= COVERAGE_AT_NEW_LEVELS)
    is_odd[:, schema.places("target")] &= by_network | ~holds
    is_odd[:, schema.places("context")] &= by_network.any() | ~holds.all()
    for place, row in np.argwhere(is_odd.T)[:1]:
        column, value = schema.columns[place], log.values[rows[row], place]
        problem = (
            f"outside the {column.low:g} to {column.high:g} that the model learned from"
            if is_outside[row, place]
            else "unlike anything that the model saw with such controls and context"
        )
        verb = "rises by" if column.is_counter else "is"
        raise InputError(
            f"line {log.lines[rows[row]]}: {column.name} {verb} {value:g}, {problem}; {REFIT}"
        )
    for which, coverage in {"": of_all, " with a change of controls": of_changes}.items():
        for index in np.flatnonzero(coverage < LOWEST_COVERAGE):
            raise InputError(
                f"the model does not hold on the run's last windows{which}: its 90% interval "
                f"covers {schema.targets[index].name} in {coverage[index]:.0%} of them; {REFIT}"
            )


def _backtest(model: LogModel, log: Log, end: int) -> np.ndarray:
    """Each target's coverage on the run's last windows, and on the last whose controls change.

    It is NaN where there are too few.
    """
    starts = log.starts()
    starts = starts[(log.run[starts] == log.run[end]) & (starts <= end + 1 - WINDOW_ROWS)]
    controls = log.values[:, log.schema.places("control")]
    changes = (controls[starts + HISTORY_ROWS - 1] != controls[starts + WINDOW_ROWS - 1]).any(1)
    coverage = np.full((2, len(model.forecasters)), np.nan)
    for own, chosen in zip(coverage, (starts, starts[changes]), strict=True):
        if len(chosen) >= FEWEST_BACKTEST_WINDOWS:
            judged = model.judge(cut(log.values, chosen[-BACKTEST_WINDOWS:]))
            own[:] = judged.is_covered[:, -1].mean(0)
    return coverage


def require_known_effect(model: LogModel, changed: np.ndarray, unchanged: np.ndarray) -> None:
    """Persistence and a trend show no effect of a control. That stands only if the log shows none.

    `changed` and `unchanged` are the two windows that `whatif` compares.
    """
    means = linear_means(schema := model.schema, model.linear, np.stack([changed, unchanged]))
    effect = np.abs(schema.accumulated(means[0] - means[1]))
    widths = np.ptp(model.margins, axis=0)
    widths = np.where(widths > 0, widths, [column.unit for column in schema.targets])
    matters = ~(effect <= widths / 2).all(0) & (changed != unchanged).any()
    for column, name, own in zip(schema.targets, model.forecasters, matters, strict=True):
        if own and name in ("persistence", "trend"):
            raise InputError(
                f"the model forecasts {column.name} no better than by {name}, so it cannot tell "
                "what this change does; fit a log in which the controls change more often, or "
                "leave that target out"
            )
