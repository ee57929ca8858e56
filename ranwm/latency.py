"""Latency percentiles from job records, in bounded memory."""

import numpy as np

from ransim_fast import Scenario

SHORTEST_S = 1e-6
BINS_PER_E = 200  # so a percentile is within 0.25%
CURVE_PERCENTS = (*range(2, 100, 2), 99, 99.9)
BINS = 28 * BINS_PER_E


class LatencyHistogram:
    """Time from arrival to the end, by slice. A dropped job counts at the age it was dropped."""

    def __init__(self, scenario: Scenario) -> None:
        self.slices = list(scenario.slices)
        self.counts = np.zeros((len(self.slices), BINS), np.int64)

    def add(self, jobs: np.ndarray) -> None:
        latency_s = np.maximum(jobs["radio_s"] + jobs["gpu_s"], SHORTEST_S)
        bins = (np.log(latency_s / SHORTEST_S) * BINS_PER_E).astype(np.intp)
        bins += jobs["slice"].astype(np.intp) * BINS
        self.counts += np.bincount(bins, minlength=self.counts.size).reshape(self.counts.shape)

    def percentile_ms(self, name: str, percent: float) -> float | None:
        running = self.counts[self.slices.index(name)].cumsum()
        if not running[-1]:
            return None
        index = np.searchsorted(running, running[-1] * percent / 100)
        return float(1e3 * SHORTEST_S * np.exp((index + 0.5) / BINS_PER_E))
