"""Latency percentiles from job records, in bounded memory."""

import copy
from collections.abc import Sequence

import numpy as np

from ransim_fast import Scenario
from ransim_fast._core.engine import count_latencies

SHORTEST_S = 1e-6
BINS_PER_E = 200  # so a percentile is within 0.25%
BINS = 28 * BINS_PER_E
# The percentiles that `latency_curve_ms` lists.
CURVE_PERCENTS = (
    *range(2, 100, 2),
    *(
        round(100 - digit / 10**power, 4)
        for power in range(1, 5)
        for digit in (10, 7, 5, 3, 2, 1.5)
    ),
    99.999,
)


class LatencyHistogram:
    """Time from arrival to the end, by slice. A dropped or overdue job counts at its last age."""

    def __init__(self, scenario: Scenario) -> None:
        self.slices = list(scenario.slices)
        self.counts = np.zeros((len(self.slices), BINS), np.int64)

    @staticmethod
    def pooled(parts: Sequence[LatencyHistogram]) -> LatencyHistogram:
        whole = copy.copy(parts[0])
        whole.counts = np.sum([part.counts for part in parts], axis=0)
        return whole

    def add(self, jobs: np.ndarray) -> None:
        count_latencies(jobs.view(np.uint8), SHORTEST_S, BINS_PER_E * np.log(2), self.counts)

    def percentile_ms(self, name: str, percent: float) -> float | None:
        running = self.counts[self.slices.index(name)].cumsum()
        if not running[-1]:
            return None
        index = np.searchsorted(running, running[-1] * percent / 100)
        return float(1e3 * SHORTEST_S * np.exp((index + 0.5) / BINS_PER_E))
