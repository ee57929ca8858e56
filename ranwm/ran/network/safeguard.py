"""Floors under a command, where a report is discredited or a backlog stands."""

import numpy as np

from ransim_fast import Scenario
from ranwm.ran.network.audit import Verdict
from ranwm.ran.network.readings import any_of


class Safeguard:
    """A command is (cells, slices + 2): the shares, the offload and the power."""

    def __init__(self, scenario: Scenario, first: np.ndarray) -> None:
        items, radio = scenario.slices.values(), scenario.radio
        carrier_mbit_per_s = radio.bandwidth_mhz * radio.nominal_efficiency
        needs = [item.load * item.nominal_mbit_per_s / carrier_mbit_per_s for item in items]
        self._quotas = np.array([item.least_share for item in items])
        self._subsistence = np.minimum(needs, first[:, :-2]) / 2
        self._kept = first

    def held(self, command: np.ndarray, verdict: Verdict) -> np.ndarray:
        """A standing backlog keeps the most share that its slice had while it built up."""
        if not (any_of(verdict.waiting) or any_of(verdict.standing) or any_of(verdict.discredited)):
            self._kept = command
            return command
        standing = verdict.standing.T
        cells = verdict.discredited | standing.any(1)
        backlog = np.where(standing, self._kept[:, :-2], 0)
        floors = _raised(self._quotas + 0 * backlog, backlog)
        floors = _raised(floors, self._subsistence)
        held = command.copy()
        held[cells, :-2] = _raised(floors, command[:, :-2])[cells]
        held[cells, -1] = np.maximum(command, self._kept)[cells, -1]

        is_quiet = ~(verdict.waiting.T | standing)
        shares = np.where(standing, self._kept[:, :-2], np.maximum(held, self._kept)[:, :-2])
        power = np.where(is_quiet.all(1), held[:, -1], np.maximum(held, self._kept)[:, -1])
        self._kept = np.c_[np.where(is_quiet, held[:, :-2], shares), held[:, -2], power]
        return held


def _raised(floors: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Shares from their floors up towards those wanted, as far as the carrier allows."""
    above = np.maximum(wanted - floors, 0)
    room = np.maximum(1 - floors.sum(1, keepdims=True), 0)
    return floors + above * np.minimum(room / above.sum(1, keepdims=True).clip(1e-9), 1)
