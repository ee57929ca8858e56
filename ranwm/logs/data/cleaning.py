"""Finds the wild values of a column, and tells a cumulative counter from a level."""

import re

import numpy as np

# The sizes of what equipment writes for "no reading": the ends of integer types, and nines.
INTEGER_TOPS = [2.0**bits - less for bits in (31, 32, 63) for less in (1, 2)]
LARGEST_READING = 1e19
INVALID_CODES = [
    *(2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1, 2)),
    *(10.0**digits - 1 for digits in range(3, 11)),
    127,
    255,
]
NO_SIGNAL_DBM = -200  # as drive-test tools write it
# Widths of an empty stretch, as multiples of the reach of the values before it.
APART, FAR, ABSURD = 3, 10, 1e5
RARE_SHARE = 0.01
FEW, VARIED = 4, 10  # distinct values
RARE_RESETS, MOST_RESETS = 0.05, 0.35  # for each rise
# A queue that is flushed can rise and fall just as a counter does. Then only its name tells.
LEVEL_WORDS = r"queue|buf|backlog|bsr|occup|delay|latency|cwnd|\b(age|aoi|bs|hour|minute|day)\b"
COUNTER_WORDS = r"\b(cum|accum|aggr|tot|counter)"


def find_wild(values: np.ndarray) -> np.ndarray:
    """Which of a column's values, in order of time, cannot be readings.

    They lie beyond a wide empty stretch. Real bursts can too, so that alone is not enough.
    """
    is_wild, is_code = np.zeros(len(values), bool), is_invalid_code(values)
    while not np.isnan(rest := np.where(is_wild, np.nan, values)).all():
        found = _wild_above(rest, is_code) | _wild_above(-rest, is_code) | _minus_one(rest)
        if found.any():
            found &= (rest < 0) | (rest > np.nanmedian(rest))  # an outage is a reading
        if not found.any():
            break
        is_wild |= found
    return is_wild


def _wild_above(values: np.ndarray, is_code: np.ndarray) -> np.ndarray:
    known = np.sort(values[~np.isnan(values)])
    quartile, median = known[len(known) // 4], known[len(known) // 2]
    distinct = known[np.r_[True, np.diff(known) > 0]]
    gaps, reach = np.diff(distinct), distinct[:-1] - quartile
    is_wild = np.zeros(len(values), bool)
    for edge in np.flatnonzero((distinct[:-1] >= median) & (gaps > APART * reach)):
        is_beyond, count_below = values > distinct[edge], edge + 1
        span = reach[edge] or distinct[edge] - distinct[0]
        if gaps[edge] <= APART * span:
            continue
        is_rare = is_beyond.sum() <= max(2, RARE_SHARE * len(known))
        if count_below >= VARIED and gaps[edge] > ABSURD * span:
            is_wild |= is_beyond
        elif count_below >= FEW and is_rare and gaps[edge] > FAR * span:
            is_wild |= is_beyond & ~_in_a_burst(values, is_beyond)
        is_wide_code = np.abs(values) >= 2**15 - 2
        is_wild |= is_beyond & is_code & (is_wide_code | (count_below >= FEW))
    return is_wild


def _in_a_burst(values: np.ndarray, is_beyond: np.ndarray) -> np.ndarray:
    """A real burst lasts and varies. A glitch is over at once, or repeats one value."""
    spell = np.cumsum(~is_beyond)
    varies = is_beyond[1:] & is_beyond[:-1] & (np.diff(values) != 0)
    return np.bincount(spell[1:], varies, spell[-1] + 1)[spell] >= 2


def _minus_one(values: np.ndarray) -> np.ndarray:
    """A code for no reading, in a column that does not otherwise count down through 0."""
    is_code = values == -1
    if not is_code.any():
        return is_code
    others = np.unique(values[~is_code & ~np.isnan(values)])
    is_apart = len(others) >= VARIED and others[0] >= 0 and (others[0] > 1 or (others % 1).any())
    return is_code & is_apart


def is_never_a_reading(values: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(values), INTEGER_TOPS) | (np.abs(values) > LARGEST_READING)


def is_invalid_code(values: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(values), INVALID_CODES) | (values == NO_SIGNAL_DBM)


def is_counter(values: np.ndarray, follows: np.ndarray, name_words: str = "") -> bool:
    """It only rises, but for resets or wraps. A queue that is flushed also rests at zero."""
    changes = np.where(follows, np.diff(values, prepend=np.nan), np.nan)
    rises, falls = changes[changes > 0], np.flatnonzero(changes < 0)
    is_level_named = re.search(LEVEL_WORDS, name_words)
    most = RARE_RESETS if is_level_named else MOST_RESETS
    if len(rises) < VARIED or len(falls) > most * len(rises):
        return False
    if re.search(COUNTER_WORDS, name_words) and not is_level_named:
        return True
    if len(falls) > RARE_RESETS * len(rises):
        # Frequent falls must each start the count again: from nothing, plus one row's rise.
        after, before = values[falls], values[falls - 1]
        starts_again = (after >= 0) & (after <= 1.5 * np.quantile(rises, 0.95))
        is_cycle = np.allclose(rises, rises[0])  # as a weekday's number is
        if is_cycle or starts_again.mean() < 0.9 or np.median(after / before.clip(1e-300)) > 1 / 3:
            return False
    return bool(2 * (np.r_[changes, np.nan][falls + 1] == 0).sum() <= len(falls))


def increases(totals: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """A counter's rise in each row. Where there is no row before, the next row's stands in."""
    rises = np.where(follows, np.diff(totals, prepend=np.nan), np.nan)
    next_rises = np.r_[rises[1:], np.nan]
    return np.where(np.isnan(rises) & (next_rises >= 0), next_rises, rises)
