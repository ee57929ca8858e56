"""Shares as whole PRBs or percents."""

import numpy as np

from ransim_fast import InputError, Scenario
from ransim_fast.errors import whole_number

MAX_UNITS = 10_000
SLACK = 1e-6  # of the carrier: shares are float32, so 0.24 of 50 is not quite 12


class WholeUnits:
    """Splits a carrier of `count` units, within every slice's quotas."""

    def __init__(self, scenario: Scenario, count: int, unit: str) -> None:
        self.count = count = whole_number(unit, count, 1, MAX_UNITS)
        items = scenario.slices.values()
        self._least = np.ceil([count * (item.least_share - SLACK) for item in items]).clip(0)
        self._most = np.floor([count * (item.max_share + SLACK) for item in items])
        for name, least, most in zip(scenario.slices, self._least, self._most, strict=True):
            if least > most:
                item = scenario.slices[name]
                raise InputError(
                    f"no whole number out of {count} {unit} lies within the quotas of slice "
                    f"{name}, which are {item.least_share * count:g} to {item.max_share * count:g}"
                )
        if self._least.sum() > count:
            raise InputError(
                f"the slices' minimum shares, each rounded up, take {self._least.sum():.0f} "
                f"out of {count} {unit}"
            )

    def of(self, shares: np.ndarray) -> np.ndarray:
        """(cells, slices). A slice with any share gets a unit, while there are enough."""
        exact = shares.astype(float) * self.count
        has_share = np.minimum(exact > 0, self._most)
        units = np.maximum(np.floor(exact + SLACK * self.count), has_share)
        units = np.minimum(np.maximum(units, self._least), self._most)
        total = units.sum(1)
        spare = np.minimum(np.maximum(exact.sum(1).round(), total), self.count) - total

        # Those that rounding down cost the largest part of their share are rounded up.
        lost = np.where(units < self._most, (exact - units) / np.maximum(exact, 1), 0)
        rank = (-lost).argsort(1, kind="stable").argsort(1)
        units += (rank < spare[:, None]) & (lost > 0)

        # If the minima overfill the carrier, the largest slices make room.
        for cell in np.flatnonzero(spare < 0):
            for _ in range(int(-spare[cell])):
                kept = (units[cell] - 1 + SLACK) / np.maximum(exact[cell], SLACK)
                is_last = units[cell] == 1
                order = np.where(is_last, -exact[cell], kept)
                units[cell, np.where(units[cell] > self._least, order, -np.inf).argmax()] -= 1
        return units.astype(int)
