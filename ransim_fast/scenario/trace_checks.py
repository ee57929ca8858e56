"""Holds a traffic trace against its scenario, since a wrong unit or column reads without fault."""

import re

import numpy as np

from ransim_fast.errors import InputError
from ransim_fast.scenario import Scenario
from ransim_fast.scenario.arrivals import STEPS_PER_S, Arrivals, Replay, arrivals_of, replay_of
from ransim_fast.scenario.sections import Slice, TrafficTrace

FAR_RATE = 30  # halfway, by ratio, to the 1,000 between two units of time
FAR_SIZE = 50
THIN_AFTER_S = 100  # a shorter trace would be over at once in any finer unit
DENSE_FROM_ROWS = 20
BYTE_KBIT = 0.008
# What a column's name may say of its unit, with the values of size_unit_kbit that agree.
NAMED_KBIT = {
    r"(?<![km])(?<!kilo)(?<!mega)bytes?|octets|len(gth)?$": (BYTE_KBIT,),
    r"(?<![km])(?<!kilo)(?<!mega)bits?": (0.001,),
    r"ki?b\b|k(ilo)?bytes?": (8, 8.192),
    r"k(ilo)?bits?": (1,),
    r"mi?b\b|m(ega)?bytes?": (8000, 8388.608),
    r"m(ega)?bits?": (1000,),
}


def checked_replay(scenario: Scenario, name: str) -> Replay:
    item = scenario.slices[name]
    if not (trace := item.trace) or not item.load:
        return Replay(np.empty(0), np.empty(0), np.empty(0), 0)
    replay, rows = replay_of(trace, item.load), arrivals_of(trace)
    if replay.cell.max(initial=0) >= scenario.cells:
        raise InputError(
            f"{trace.file} names cell {replay.cell.max()}, "
            f"but the cells are 0 to {scenario.cells - 1}"
        )
    cells = len(np.unique(rows.cell)) or (1 / trace.copies if trace.copies else scenario.cells)
    if doubt := _rate_doubt(item, trace, rows, cells) or _size_doubt(item, trace, rows):
        raise InputError(f"{trace.file}: {doubt} under [slices.{name}.trace]")
    if not np.ptp(np.searchsorted(replay.steps, [0, scenario.control.episode_s * STEPS_PER_S])):
        first_s, last_s = replay.steps[[0, -1]] / STEPS_PER_S
        raise InputError(
            f"the rows of {trace.file} come from {first_s:g} to {last_s:g} s into the episode, and "
            f"none within its {scenario.control.episode_s} s; set the trace's start_s or time_unit"
        )
    return replay


def _rate_doubt(item: Slice, trace: TrafficTrace, rows: Arrivals, cells: float) -> str | None:
    count, span_s = len(rows.time_s), float(np.ptp(rows.time_s))
    nominal_per_s = item.nominal_jobs_per_s * cells
    # `load` may be there to bring the trace to the nominal rate, or to take it away from it.
    ratio = (count - 1) / max(span_s, 1e-9) / nominal_per_s
    lowest, highest = sorted([ratio, ratio * item.load])
    found = (
        f"column {trace.time} gives {count:,} jobs within {span_s:.4g} s, "
        f"where the slice expects about {nominal_per_s:.3g} a second"
    )
    if rows.may_be_gaps:
        ratio_as_gaps = 1 / max(rows.time_s.mean(), 1e-9) / nominal_per_s
        is_dense = lowest > (FAR_RATE if rows.is_unit_known else 3)
        if not span_s or (is_dense and ratio * ratio_as_gaps > 1):
            return f"{found}. If it holds the gaps between jobs, set gaps = true, or else false,"
    is_thin = highest < 1 / FAR_RATE and span_s > THIN_AFTER_S
    if not rows.is_unit_known and (is_thin or (lowest > FAR_RATE and count >= DENSE_FROM_ROWS)):
        return (
            f"read as seconds, {found}. "
            'State its unit as time_unit = "s", "ms", "us", "ns", "min", "h" or "days"'
        )
    return None


def _size_doubt(item: Slice, trace: TrafficTrace, rows: Arrivals) -> str | None:
    if not len(rows.mbit) or trace.trust_sizes:
        return None
    mean_kbit, name = 1000 * float(rows.mbit.mean()), str(trace.size).lower()
    is_named = any(
        trace.size_unit_kbit in units and re.search(words, name)
        for words, units in NAMED_KBIT.items()
    )
    if is_named or 1 / FAR_SIZE <= mean_kbit / item.size_kbit <= FAR_SIZE:
        return None
    return (
        f"column {trace.size} gives jobs of {mean_kbit:,.4g} kbit on average, where the slice's "
        f"size_kbit is {item.size_kbit:g}. Correct size_unit_kbit ({BYTE_KBIT} for bytes, 0.001 "
        "for bits), or if it is right, set trust_sizes = true"
    )
