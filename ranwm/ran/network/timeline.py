"""Reports and commands of any length, as means over other stretches of time."""

from collections import deque

import numpy as np

US_PER_S = 1_000_000  # clocks count whole microseconds, so that ten reports of 0.1 s make a second


class Window:
    """Merges rows: a stock keeps its last value, and the rest are means over the time observed."""

    def __init__(self, is_stock: np.ndarray) -> None:
        self._is_stock = is_stock
        self._rows: list[np.ndarray] = []
        self._lengths_us: list[int] = []

    def add(self, row: np.ndarray, length_us: int) -> None:
        self._rows.append(row)
        self._lengths_us.append(length_us)

    def close(self) -> np.ndarray:
        """The merged row, with NaN for a field that no row held. The window starts again."""
        rows, lengths_us = self._rows, self._lengths_us
        self._rows, self._lengths_us = [], []
        if len(rows) == 1:
            return rows[0]
        values = np.array(rows)
        is_seen = values == values
        seen_us = np.dot(lengths_us, is_seen)
        mean = np.dot(lengths_us, np.where(is_seen, values, 0)) / np.where(seen_us, seen_us, np.nan)
        last = values[-1 - is_seen[::-1].argmax(0), np.arange(values.shape[1])]
        return np.where(self._is_stock, last, mean)


class DelayLine:
    """The commands issued. Each is in effect from `delay_us` later, until the next one is."""

    def __init__(self, first: np.ndarray, delay_us: int) -> None:
        self._delay_us, self._in_effect = delay_us, first
        self._coming: deque[tuple[int, np.ndarray]] = deque()

    def issue(self, now_us: int, command: np.ndarray) -> None:
        self._coming.append((now_us + self._delay_us, command))

    def mean_in_effect(self, start_us: int, end_us: int) -> np.ndarray:
        """Each call starts where the one before ended."""
        earlier, since_us = [], start_us
        while self._coming and self._coming[0][0] < end_us:
            from_us, command = self._coming.popleft()
            if from_us > since_us:
                earlier.append(self._in_effect * float(from_us - since_us))
            since_us, self._in_effect = from_us, command
        if not earlier:
            return self._in_effect
        return sum(earlier, self._in_effect * float(end_us - since_us)) / float(end_us - start_us)
