"""A slice's recorded arrivals: read from a user's table, and laid out on the engine's clock."""

import copyreg
import hashlib
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ransim_fast._core.engine import SIZES
from ransim_fast.errors import InputError, blamed
from ransim_fast.scenario.sections import TrafficTrace
lazy from ransim_fast.inputs import tables

STEPS_PER_S = SIZES["ticks_per_s"] * SIZES["time_steps"]
MAX_FILE_BYTES = 512 << 20
MAX_SPAN_S = 1e9
MAX_JOB_KBIT = 1e9
GAP_WORDS = r"\b(gaps?|iats?|ipg|ipd|inter ?(arrival|packet|frame)\w*|since (last|prev\w*))\b"
LIKELY_GAP_WORDS = r"\b(delta|dt|diff|wait|sleep|pause)\b"
PLAIN_NUMBER = r"\d{0,8}([.,]\d*)?([eE].*)?"  # no date, and no epoch count


class Arrivals(NamedTuple):
    """In order of time. A column that the trace does not have is empty."""

    time_s: np.ndarray
    mbit: np.ndarray
    cell: np.ndarray
    is_unit_known: bool  # or else the times were only taken to be seconds
    may_be_gaps: bool  # read as times, though they did not rise from row to row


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
HELD: dict[TrafficTrace, Arrivals] = {}


def content_of(trace: TrafficTrace) -> TrafficTrace:
    return msgspec.structs.replace(trace, file="", start_s=None, copies=None)


def _packed(trace: TrafficTrace) -> tuple[Any, ...]:
    """Its rows go along once they have been read, since a worker may not have the file."""
    return _unpacked, (trace.to_dict(), HELD.get(content_of(trace)))


def _unpacked(table: dict[str, Any], rows: Arrivals | None) -> TrafficTrace:
    trace = TrafficTrace.from_dict(table)
    if rows is not None:
        HELD.setdefault(content_of(trace), rows)
    return trace


copyreg.pickle(TrafficTrace, _packed)


def file_digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"there is no trace file {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def arrivals_of(trace: TrafficTrace) -> Arrivals:
    if (content := content_of(trace)) not in HELD:
        if trace.sha256 != file_digest(Path(trace.file)):
            raise InputError(f"{trace.file} is not the file that the scenario was made with")
        with blamed(trace.file):
            HELD[content] = _read(trace)
    return HELD[content]


@lru_cache(maxsize=16)
def replay_of(trace: TrafficTrace, speed: float) -> Replay:
    time_s, mbit, cell, *_ = arrivals_of(trace)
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


def _read(trace: TrafficTrace) -> Arrivals:
    named = [name for name in (trace.time, trace.size, trace.cell) if name is not None]
    table = tables.read_table(Path(trace.file), named)
    time, kbit, cell = str(trace.time), np.empty(0), np.empty(0)
    read = tables.read_gaps if trace.gaps else tables.read_times
    time_s, is_unit_known = read(table, time, trace.time_unit)
    may_be_gaps = False
    if trace.gaps is msgspec.UNSET and re.fullmatch(PLAIN_NUMBER, str(table.columns[time][0])):
        steps_s, words = np.diff(time_s), tables.words_of(table.headers[time])
        is_level = len(steps_s) > 1 and not steps_s.any()
        against_the_trend = int(min((steps_s < 0).sum(), (steps_s > 0).sum()))
        may_be_gaps = is_level or 10 * against_the_trend > len(steps_s)
        if re.search(GAP_WORDS, words) or (may_be_gaps and re.search(LIKELY_GAP_WORDS, words)):
            raise InputError(
                f"column {time} seems to hold the gaps between jobs; "
                "set the trace's gaps = true, or gaps = false if these are times"
            )
    if trace.size is not None and trace.size_unit_kbit:
        kbit = tables.numbers(table, size := str(trace.size)) * trace.size_unit_kbit
        is_size = (kbit >= 0) & (kbit <= MAX_JOB_KBIT)
        table.refuse_any(~is_size, size, f"is not a size from 0 to {MAX_JOB_KBIT:g} kbit")
    if trace.cell is not None:
        cell = tables.numbers(table, str(trace.cell))
        is_cell = np.isin(cell, np.arange(SIZES["cells"]))
        table.refuse_any(~is_cell, str(trace.cell), "is not a cell's number, counted from 0")
    # Ties go by the other columns, so that the order of the rows never matters.
    order = np.lexsort([column for column in (cell, kbit, time_s) if len(column)])
    kbit, cell = (column[order] if len(column) else column for column in (kbit, cell))
    mbit = (kbit / 1000).astype(np.float32)
    return Arrivals(time_s[order], mbit, cell.astype(np.int32), is_unit_known, bool(may_be_gaps))
