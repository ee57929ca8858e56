"""What only a run of reports shows: running totals, a frozen stack, and how old a queue is."""

from bisect import bisect_right

import numpy as np

LONGEST_MEMORY_S, FINEST_MEMORY_S = 120.0, 0.05
SHORT_RUN, LONG_RUN = 2, 12  # rises with no fall between them
FROZEN_S, FROZEN_REPORTS, LIVELY_TURNS = 3.0, 3, 3
ROUNDING = 1e-9  # totals come back from their rates


class RecentArrivals:
    """What came within each slice's drop time, and so all that the slice can still hold."""

    def __init__(self, drop_s: np.ndarray) -> None:
        self._spans_s = np.minimum(drop_s, LONGEST_MEMORY_S).tolist()
        self._longest_s = max(self._spans_s)
        self._times_s: list[float] = []
        self._sums: list[np.ndarray] = []
        self.now_s = 0.0

    def add(self, arrived: np.ndarray, period_s: float, per_s_before: np.ndarray) -> None:
        """Arrays begin with the slices. `per_s_before` stands for the time before any report."""
        times_s, sums = self._times_s, self._sums
        if not sums:
            self._sum, self._per_s_before = 0 * arrived, per_s_before
        if not sums or self.now_s - times_s[-1] >= FINEST_MEMORY_S:
            times_s.append(self.now_s)
            sums.append(self._sum)
        self.now_s += period_s
        self._sum = self._sum + arrived
        if len(times_s) > 1 and times_s[1] < self.now_s - self._longest_s:
            del times_s[0], sums[0]

    def total(self) -> np.ndarray:
        oldest = []
        for s, span_s in enumerate(self._spans_s):
            since_s = self.now_s - span_s
            index = bisect_right(self._times_s, since_s) - 1
            oldest.append(self._sums[index][s] if since_s >= 0 else since_s * self._per_s_before[s])
        return self._sum - np.array(oldest)


class RunningTotals:
    """A count over each report rises and falls with its witness. A running total only rises."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._last = np.full(shape, np.inf)
        self._rises, self._first, self._first_witness = np.zeros((3, *shape))
        self.found, self._was_reset = np.zeros((2, *shape), bool)

    def after(self, count: np.ndarray, witness: np.ndarray) -> bool:
        """Whether any has risen for long, or is known to be a total."""
        rose, fell = count > self._last * (1 + ROUNDING), ~(count >= self._last * (1 - ROUNDING))
        self._before, self._last = self._last, count
        self._rises += rose
        np.copyto(self._rises, self.found, where=fell)  # one that is reset needs less proof
        np.copyto(self._was_reset, self.found, where=fell)
        np.copyto(self._first, count, where=fell)
        np.copyto(self._first_witness, witness, where=fell)
        self.found &= rose
        self._rose = rose
        return bool(np.count_nonzero(self.found) or np.count_nonzero(self._rises >= LONG_RUN))

    def judge(self, witness: np.ndarray, is_excessive: np.ndarray, is_high: np.ndarray) -> None:
        """`is_excessive` is more than the witness bears out, and `is_high` only more than usual."""
        is_alone = abs(witness - self._first_witness) < 0.3 * (self._last - self._first)
        # A total's steps are all like its first value: the fewer, the more alike they must be.
        rises, step = np.maximum(self._rises, 1), self._last - self._before
        mean_step = (self._last - self._first) / rises
        leeway = 0.1 * rises**1.5 * mean_step
        is_steep = np.maximum(abs(step - mean_step), self._first - mean_step) < leeway / 2
        is_long = self._rises >= LONG_RUN
        is_steep &= (rises > SHORT_RUN) | (mean_step - self._first < leeway / 2)
        is_total = is_excessive & (is_steep | is_long | self._was_reset) | is_high & is_long
        self.found |= self._rose & (self._rises >= SHORT_RUN) & is_alone & is_total


class Freezes:
    """A cell whose measurements went up and down, and now repeat to the last of many digits."""

    def __init__(self, cells: int) -> None:
        self._last = np.full((3, cells), np.nan)
        self._turns, self._direction, self._repeats, self._same_s = np.zeros((4, cells))

    def after(self, measured: np.ndarray, period_s: float) -> np.ndarray | None:
        """The frozen cells, if any repeats. `measured` is (3, cells), with the volume first."""
        change, self._last = measured - self._last, measured
        direction = np.sign(change[0])
        self._turns += direction * self._direction < 0
        self._direction = direction
        is_near = np.abs(change) <= ROUNDING * measured
        if not np.count_nonzero(is_near[1]) and not np.count_nonzero(self._repeats):
            return None
        is_same = is_near.all(0)
        self._turns[(self._repeats > 0) & ~is_same] = 0
        self._repeats = (self._repeats + 1) * is_same
        self._same_s = (self._same_s + period_s) * is_same
        is_long = (self._repeats >= FROZEN_REPORTS) & (self._same_s >= FROZEN_S)
        is_fine = (np.abs(measured - measured.round(2)) > 1e-6).any(0)
        return is_long & is_fine & (self._turns >= LIVELY_TURNS) & (measured[0] > 0)
