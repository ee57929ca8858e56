"""A network's report as a row of observation. What is absent or cannot be right becomes NaN."""

from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from ransim_fast import InputError, Scenario
from ransim_fast.errors import unknown
from ransim_fast.fields import CLOUD_FIELDS, MIN_POWER_DB, Field
from ransim_fast.radio.links import LEAST_EFFICIENCY
from ransim_fast.scenario.population import group_slice

SHORTEST_REPORT_S, LONGEST_REPORT_S = 0.001, 86_400
BEST_EFFICIENCY = 100  # bit/s/Hz, as in a scenario's keys
ABSURD_OVERLOAD = 100  # times a slice's nominal traffic
LONGEST_BACKLOG_S = 60
FULLEST_SHARE = 1.05  # a counter whose interval is a little off can pass 1
MOST_BY_UNIT = {"jobs": 1e7, "sessions": 1e5, "s": 1e5, "share": FULLEST_SHARE, "dB": 0}
MOST_BY_UNIT |= {"bit/s/Hz": BEST_EFFICIENCY}
LIKELY_CAUSES = {  # of a value that is too large
    "Mbit": ": a running total, or kbit, bytes or bits?",
    "jobs": ": a running total?",
    "s": ": is it in ms or µs?",
    "share": ": is it in percent?",
}
MAX_PROBLEMS = 5  # named in one answer
ANNOUNCED = "announced_sessions"
_ABSENT = -np.finfo(float).max  # apart from a reported NaN, which is a mistake
_PLAIN, _LISTS = {float, int}, (list, tuple)


class _Limits(NamedTuple):
    """For a report of one length. Each array is a row."""

    period_s: float
    span_s: np.ndarray  # that a total counts over; 1 for other fields
    high: np.ndarray  # a value above it is unobserved
    ceiling: np.ndarray  # a value above it is cut to it


def checked_period_s(period_s: Any) -> float:
    if not _is_number(period_s) or not SHORTEST_REPORT_S <= period_s <= LONGEST_REPORT_S:
        raise InputError(
            f"period_s must be a number from {SHORTEST_REPORT_S} to {LONGEST_REPORT_S:,}, "
            f"not {_shown(period_s)}"
            + (": is it in ms or µs?" * (_is_number(period_s) and period_s > LONGEST_REPORT_S))
        )
    return float(period_s)


class KpiReader:
    """Its rows hold the layout's fields, then the announced sessions by cell and slice.

    A total is held as its rate a second, so that reports of any length can be averaged.
    """

    def __init__(self, scenario: Scenario) -> None:
        layout, slices = scenario.layout, len(scenario.slices)
        self.scenario, self._cells = scenario, scenario.cells
        self.width = layout.width + scenario.cells * slices
        self.columns = layout.columns | {
            f"{name}.{ANNOUNCED}": slice(layout.width + s, self.width, slices)
            for s, name in enumerate(scenario.slices)
        }
        self._names = tuple(self.columns)
        self.announced = slice(layout.width, self.width)
        fields = {field.name: field for field in (*layout.cell_fields, *CLOUD_FIELDS)}
        self._fields = {name: fields.get(name, fields[ANNOUNCED]) for name in self.columns}
        self.is_total = self._row({n: f.over_steps == "total" for n, f in self._fields.items()}) > 0
        self.is_stock = self._row({n: f.over_steps == "last" for n, f in self._fields.items()}) > 0
        self._low = self._row({n: MIN_POWER_DB for n, f in self._fields.items() if f.unit == "dB"})
        self._high = self._row({n: _most(scenario, f) for n, f in self._fields.items()})
        volumes = [self.columns[n] for n, f in self._fields.items() if f.unit == "Mbit"]
        self._volumes = np.array([np.arange(self.width)[column] for column in volumes])
        self._limits = self._limits_over(scenario.control.period_s)
        self._absent = np.full(self.width, _ABSENT)
        self._announcing = self.columns[f"{_announcing_slice(scenario)}.{ANNOUNCED}"]
        self._by_slice = self.columns.keys() - layout.columns.keys()

    def nominal(self) -> np.ndarray:
        """What a rule is told in place of a report. The cell is busy, so it keeps its power."""
        scenario = self.scenario
        values = {
            "spectral_efficiency": scenario.radio.nominal_efficiency,
            "utilization": 1,
            "cloud.wait_s": scenario.cloud.job_s * scenario.cloud.tenants,
        }
        for name, item in scenario.slices.items():
            senders = item.mean_sessions
            values[f"{name}.arrived_mbit"] = item.load * item.nominal_mbit_per_s
            values[f"{name}.sessions"] = item.users or senders
        return self._row(values)

    def read(
        self, kpis: Any, period_s: float, problems: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row, and the cells with an absurd volume."""
        row = self._absent.copy()
        if not hasattr(kpis, "items"):  # a data frame with a row for each cell has it too
            problems.append(f"kpis must give fields by name, not {_shown(kpis)}")
            kpis = {}
        for name, values in kpis.items():
            if name not in self.columns:  # a suggestion takes time, and few are shown
                is_shown = len(problems) < MAX_PROBLEMS
                problems.append(_unknown_field(str(name)[:80], self._names) if is_shown else "")
                continue
            try:
                self._put(name, values, row)
            except InputError as error:
                problems.append(str(error))

        if period_s != self._limits.period_s:
            self._limits = self._limits_over(period_s)
        limits = self._limits
        is_invalid = ~((row >= self._low) & (row <= limits.high))
        is_wrong = is_invalid & (row != _ABSENT)
        absurd = np.zeros(self._cells, bool)
        if np.count_nonzero(is_wrong):
            absurd = (row > limits.high)[self._volumes].any(0)
            problems += self._out_of_range(row, is_wrong)
        row[is_invalid] = np.nan
        row = np.minimum(row, limits.ceiling) / limits.span_s
        # A cell with nobody in it has no efficiency to report.
        efficiency = row[self.columns["spectral_efficiency"]]
        efficiency[efficiency < LEAST_EFFICIENCY] = self.scenario.radio.nominal_efficiency
        self._match_announcements(row, kpis)
        return row, absurd

    def _limits_over(self, period_s: float) -> _Limits:
        span_s = np.where(self.is_total, period_s, 1)
        high = self._high * np.maximum(span_s, 1)
        return _Limits(period_s, span_s, high, np.where(high == FULLEST_SHARE, 1, high))

    def _put(self, name: str, values: Any, row: np.ndarray) -> None:
        column = self.columns[name]
        if hasattr(values, "tolist"):
            values = values.tolist()
        if values is None:
            return
        count = self._cells if column.step else 1
        if count == 1 and _is_number(values):
            values = [values]
        if not isinstance(values, _LISTS) or len(values) != count:
            wanted = f"a list with a number for each of {count} cells" if count > 1 else "a number"
            raise InputError(f"{name} must be {wanted}, not {_shown(values)}")
        if not _PLAIN.issuperset(map(type, values)):
            if wrong := [value for value in values if value is not None and not _is_number(value)]:
                raise InputError(f"{name} must hold numbers, not {_shown(wrong[0])}")
            values = [_ABSENT if value is None else value for value in values]
        try:
            row[column] = values
        except OverflowError:
            row[column] = np.inf

    def _out_of_range(self, row: np.ndarray, is_wrong: np.ndarray) -> list[str]:
        found = []
        for name, column in self.columns.items():
            if is_wrong[column].any():
                cell, field = is_wrong[column].argmax(), self._fields[name]
                high = self._limits.ceiling[column][cell]
                cause = LIKELY_CAUSES.get(field.unit, "") * bool(row[column][cell] > high)
                found.append(
                    f"{name}[{cell}] is {row[column][cell]:g}, outside "
                    f"{self._low[column][cell]:g} to {high:g} ({field.unit}){cause}"
                )
        return found

    def _match_announcements(self, row: np.ndarray, kpis: Mapping[Any, Any]) -> None:
        """A controller reads a cell's total, and a rule each slice's part. Either may be given."""
        total, parts = row[self.columns[ANNOUNCED]], row[self.announced]
        if self._by_slice.isdisjoint(kpis):
            row[self._announcing] = total
        elif ANNOUNCED not in kpis:
            parts = parts.reshape(self._cells, -1)
            total[:] = np.where(np.isnan(parts).all(1), np.nan, np.nansum(parts, axis=1))

    def _row(self, values: Mapping[str, float]) -> np.ndarray:
        row = np.zeros(self.width)
        for name, value in values.items():
            row[self.columns[name]] = value
        return row


def _most(scenario: Scenario, field: Field) -> float:
    """Of a total, in a second. More than this is a fault, or a number in another unit."""
    if field.unit != "Mbit":
        return MOST_BY_UNIT[field.unit]
    item = scenario.slices[field.name.rpartition(".")[0]]
    usual_mbit = max(item.load * item.nominal_mbit_per_s, item.size_mbit)
    most_mbit = max(BEST_EFFICIENCY * scenario.radio.bandwidth_mhz, ABSURD_OVERLOAD * usual_mbit)
    return most_mbit if field.over_steps == "total" else most_mbit * LONGEST_BACKLOG_S


def _announcing_slice(scenario: Scenario) -> str:
    """The one whose sessions are meant where a report does not say."""
    scripted = [burst.slice for burst in scenario.bursts if burst.announced]
    frames = [name for name, item in scenario.slices.items() if item.kind == "frames"]
    return group_slice(scenario) or [*scripted, *frames, *scenario.slices][0]


@lru_cache(maxsize=256)  # a network that sends one sends it in every report
def _unknown_field(name: str, known: tuple[str, ...]) -> str:
    if "served" in name and f"{name.rpartition('.')[0]}.served_mbit" not in known:
        return (
            f"{name!r} is not read, since what was served hides demand under overload: report "
            "arrived_mbit, which is what was served or dropped plus the growth of the queue"
        )
    return str(unknown("field", name, known))


def _is_number(value: object) -> bool:
    return type(value) in _PLAIN or (isinstance(value, Real) and not isinstance(value, bool))


def _shown(value: object) -> str:
    return "nothing" if value is None else brief(value)
