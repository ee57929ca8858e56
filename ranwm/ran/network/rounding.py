"""Shares as whole PRBs or percents."""

from contextlib import suppress

import numpy as np

from ransim_fast import InputError, Scenario
from ransim_fast.errors import whole_number
from ransim_fast.radio import links

MAX_UNITS = 10_000
SLACK = 1e-6  # of the carrier: shares are float32, so 0.24 of 50 is not quite 12


def whole_prbs(scenario: Scenario, count: int, group: int | None) -> WholeUnits:
    """Unless `group` is stated, an LTE carrier's PRBs go in its groups, if the quotas allow."""
    if group is None and count in links.LTE_PRBS.values():
        with suppress(InputError):
            return WholeUnits(scenario, count, "prbs", links.lte_group_prbs(count))
    return WholeUnits(scenario, count, "prbs", 1 if group is None else group)


class WholeUnits:
    """Splits a carrier of `count` units by whole groups, within every slice's quotas.

    What is left over makes a short last group, which also goes to one slice.
    """

    def __init__(self, scenario: Scenario, count: int, unit: str, group: int = 1) -> None:
        self.count = count = whole_number(unit, count, 1, MAX_UNITS)
        self._group = group = whole_number("prb_group", group, 1, count)
        self._groups, short = divmod(count, group)
        items = scenario.slices.values()
        least = np.ceil([count * (item.least_share - SLACK) for item in items]).clip(0)
        self._most_units = most = np.floor([count * (item.max_share + SLACK) for item in items])

        # The short group is free to move, unless the quotas can be kept only if one slice has it.
        for self._pinned in (0 * least, *short * np.eye(len(least))[::-1]):
            self._least = np.ceil((least - self._pinned) / group).clip(0)
            self._most = np.floor((most - self._pinned) / group)
            if (self._least <= self._most).all() and self._least.sum() <= self._groups:
                self._short = short - self._pinned.sum()
                return
        whole = f"{count} {unit}" + f" in groups of {group}" * (group > 1)
        least = np.ceil(least / group) * group
        for name, item, is_impossible in zip(scenario.slices, items, least > most, strict=True):
            if is_impossible:
                raise InputError(
                    f"no whole number out of {whole} lies within the quotas of slice "
                    f"{name}, which are {item.least_share * count:g} to {item.max_share * count:g}"
                )
        raise InputError(
            f"the slices' minimum shares, each rounded up, take {least.sum():.0f} out of {whole}"
        )

    def of(self, shares: np.ndarray) -> np.ndarray:
        """(cells, slices). A slice with any share gets a group, while there are enough."""
        exact = shares.astype(float) * self.count
        groups = self._whole_groups(np.maximum(exact - self._pinned, 0) / self._group)
        units = groups * self._group + self._pinned
        if self._short:
            fits = (exact > 0) & (units + self._short <= self._most_units)
            fits &= (exact - units).sum(1, keepdims=True) > self._short / 2
            lost = np.where(fits, exact - units + self.count * (units == 0), -np.inf)
            units[np.arange(len(units)), lost.argmax(1)] += self._short * fits.any(1)
        return units.astype(int)

    def _whole_groups(self, exact: np.ndarray) -> np.ndarray:
        has_share = np.minimum(exact > 0, self._most)
        units = np.maximum(np.floor(exact + SLACK * self._groups), has_share)
        units = np.minimum(np.maximum(units, self._least), self._most)
        total = units.sum(1)
        spare = np.minimum(np.maximum(exact.sum(1).round(), total), self._groups) - total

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
        return units
