"""A slice's recorded arrivals: read from a user's table, and laid out on the engine's clock."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ransim_fast._core.engine import SIZES
from ransim_fast.errors import InputError
from ransim_fast.sections import Trace

STEPS_PER_S = SIZES["ticks_per_s"] * SIZES["time_steps"]
MAX_FILE_BYTES = 512 << 20
MAX_SPAN_S = 1e9
MAX_JOB_KBIT = 1e9


class Arrivals(NamedTuple):
    """In order of time. A column that the trace does not have is empty."""

    time_s: np.ndarray
    mbit: np.ndarray
    cell: np.ndarray


class Replay(NamedTuple):
    """Arrivals in steps from the episode's start, or for copies, from the first row."""

    steps: np.ndarray
    mbit: np.ndarray
    cell: np.ndarray
    period_steps: int  # 0 if it plays once

    def most_within(self, span_s: float) -> int:
        steps, span = self.steps, round(span_s * STEPS_PER_S)
        rounds, span = divmod(span, self.period_steps) if self.period_steps else (0, span)
        ends = np.searchsorted(steps, steps + span)
        if self.period_steps:
            ends += np.searchsorted(steps, steps + span - self.period_steps)
        return rounds * len(steps) + int((ends - np.arange(len(steps))).max(initial=0))


# By content, so that a trace outlives its file and can be handed to another machine.
HELD: dict[Trace, Arrivals] = {}


def content_of(trace: Trace) -> Trace:
    return msgspec.structs.replace(trace, file="", start_s=None, copies=None)


def file_digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"there is no trace file {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def arrivals_of(trace: Trace) -> Arrivals:
    if (content := content_of(trace)) not in HELD:
        if trace.sha256 != file_digest(Path(trace.file)):
            raise InputError(f"{trace.file} is not the file that the scenario was made with")
        try:
            HELD[content] = _read(trace)
        except InputError as error:
            raise InputError(f"{trace.file}: {error}") from None
    return HELD[content]


@lru_cache(maxsize=16)
def replay_of(trace: Trace, speed: float) -> Replay:
    time_s, mbit, cell = arrivals_of(trace)
    time_s = time_s - (time_s[0] if trace.copies else trace.start_s or 0)
    if not speed or np.abs(time_s).max() > MAX_SPAN_S * speed:
        if speed:
            raise InputError(f"{trace.file} runs past the limit of 1e9 s; is time_unit right?")
        return Replay(np.empty(0, np.int64), mbit[:0], cell[:0], 0)
    steps = np.round(time_s / speed * STEPS_PER_S).astype(np.int64)
    if not trace.copies:
        return Replay(steps, mbit, cell, 0)
    if steps[-1] < STEPS_PER_S:
        raise InputError(f"{trace.file} lasts under a second, which is too short to play in copies")
    return Replay(steps, mbit, cell, int(steps[-1] + steps[-1] // (len(steps) - 1) + 1))


def _read(trace: Trace) -> Arrivals:
    from ransim_fast import tables

    named = [name for name in (trace.time, trace.size, trace.cell) if name is not None]
    table = tables.read_table(Path(trace.file), named)
    time_s, kbit, cell = (
        tables.times_s(table, trace.time, trace.time_unit),
        np.empty(0),
        np.empty(0),
    )
    if trace.size is not None and trace.size_unit_kbit:
        kbit = tables.numbers(table, trace.size) * trace.size_unit_kbit
        is_size = (kbit >= 0) & (kbit <= MAX_JOB_KBIT)
        table.refuse_any(~is_size, trace.size, f"is not a size from 0 to {MAX_JOB_KBIT:g} kbit")
    if trace.cell is not None:
        cell = tables.numbers(table, trace.cell)
        is_cell = np.isin(cell, np.arange(SIZES["cells"]))
        table.refuse_any(~is_cell, trace.cell, "is not a cell's number, counted from 0")
    # Ties go by the other columns, so that the order of the rows never matters.
    order = np.lexsort([column for column in (cell, kbit, time_s) if len(column)])
    kbit, cell = (column[order] if len(column) else column for column in (kbit, cell))
    return Arrivals(time_s[order], (kbit / 1000).astype(np.float32), cell.astype(np.int32))
