"""A radio link: its curve of spectral efficiency against SINR, its slots and retransmissions."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast.radio.keys import Radio


class Timing(NamedTuple):
    slot_s: float = 0.0  # 0 where time is not slotted
    processing_s: float = 0.0
    block_error_rate: float = 0.0
    retransmit_s: float = 0.0


class Adaptation(NamedTuple):
    """How LTE's link adaptation meets bursts of interference (`_core/adaptation.pxd`).

    The first three multiply the odds that the cells' utilisations alone would give. Bursts that
    are narrower than the carrier, for one, overlap more often than that.
    """

    measuring: float  # that a cell is sending, without which its users measure no interference
    reported: float  # that a CQI report sees a burst
    hit: float  # that a block meets one
    per_block: float  # what each further block of a job adds to the odds of a hit
    fragility: float = 2.5  # the chance of losing a block, over the share of capacity that it lacks
    combining: float = 1.6  # the capacity of two tries together, over that of one
    crowding: float = 2.0  # the chance that retransmissions delay a job, over their airtime


# All that follows was measured on ns-3.37, or fitted to it (docs/results/ns3.md).
LTE_TIMING = Timing(slot_s=0.001, processing_s=0.002, block_error_rate=0.001, retransmit_s=0.007)
# For each CQI, the SINR in dB from which it is reported, and the bit/s/Hz that it then delivers
# with one antenna. A PRB counts as 200 kHz. Below the first, a user is out of range.
LTE_STEPS = (
    (-4.25, 0.137), (-3.25, 0.224), (-1.25, 0.360), (0.5, 0.515), (2.25, 0.697), (4.5, 0.785),
    (6.25, 0.997), (7.75, 1.274), (10.25, 1.521), (11.5, 1.632), (13.75, 1.970), (15.5, 2.323),
    (17, 2.699), (19, 3.050), (20, 3.678),
)  # fmt: skip
# Where slices lend, a burst tends to fill the carrier. A partition, or a full buffer at its largest
# share, sends on a part of it for longer.
WIDE_BURSTS = Adaptation(measuring=0.8, reported=0.7, hit=1.6, per_block=2.3)
NARROW_BURSTS = Adaptation(measuring=16, reported=1, hit=2.45, per_block=0.35)
LTE_PRBS = {1.4: 6, 3: 15, 5: 25, 10: 50, 15: 75, 20: 100}  # by MHz
PRB_MHZ = 0.2
LTE_HEADER_MBIT = 4 * 8e-6  # PDCP's and RLC's
HARQ_PROCESSES = 8  # slots in a round trip, unless the scenario says otherwise
LEAST_EFFICIENCY = 1e-12  # the engine divides by it


def timing_of(radio: Radio) -> Timing:
    """What the scenario states, and for the rest what its link brings."""
    stated = {key: getattr(radio, key) for key in Timing._fields if getattr(radio, key) is not None}
    timing = (LTE_TIMING if radio.link == "lte" else Timing())._replace(**stated)
    if "slot_s" in stated and "retransmit_s" not in stated:
        return timing._replace(retransmit_s=HARQ_PROCESSES * timing.slot_s)
    return timing


def lte_group_prbs(carrier_prbs: float) -> int:
    return 1 + sum(carrier_prbs > most for most in (10, 26, 63))  # TS 36.213, 7.1.6.1


def _block_groups(radio: Radio) -> tuple[int, float]:
    """How many groups of PRBs an LTE carrier has, and the share of its width that they fill.

    The standard keeps a short last group. ns-3 drops it, and so do we unless the PRBs are stated.
    """
    usual = LTE_PRBS.get(radio.bandwidth_mhz, radio.bandwidth_mhz / PRB_MHZ)
    prbs = radio.prbs if isinstance(radio.prbs, int) else usual
    size = lte_group_prbs(prbs)
    if radio.prbs:
        return math.ceil(prbs / size), prbs * PRB_MHZ / radio.bandwidth_mhz
    groups = max(int(prbs // size), 1)
    is_standard = radio.bandwidth_mhz in LTE_PRBS
    return groups, groups * size * PRB_MHZ / radio.bandwidth_mhz if is_standard else 1


def least_grant_s(radio: Radio) -> float:
    """One group of PRBs for one slot, in seconds of the whole carrier; 0 unless the link is LTE."""
    return timing_of(radio).slot_s / _block_groups(radio)[0] if radio.link == "lte" else 0


def trailing_slots(radio: Radio, rate_hz: float) -> float:
    """Jobs are handed over in order, so one waits for a lost block of those just before it."""
    timing = timing_of(radio)
    if not timing.slot_s or rate_hz * timing.retransmit_s <= 1:
        return 0
    return (timing.retransmit_s - 1 / rate_hz) / timing.slot_s


def efficiency(radio: Radio, sinr_db: ArrayLike) -> np.ndarray:
    """Delivered bit/s/Hz. Lost blocks take their share of the airtime."""
    if radio.link == "shannon":
        curve = np.log2(1 + 10 ** (np.asarray(sinr_db) / 10))
    elif radio.link == "lte":
        from_db, steps = np.transpose(LTE_STEPS)
        cqi = np.searchsorted(from_db, np.asarray(sinr_db), side="right")
        curve = np.r_[0, steps][cqi] * _block_groups(radio)[1]
    else:
        curve = np.interp(np.asarray(sinr_db), *np.transpose(radio.link))
    held = np.clip(radio.efficiency_scale * curve, radio.min_efficiency, radio.max_efficiency)
    return np.maximum(held * (1 - timing_of(radio).block_error_rate), LEAST_EFFICIENCY)


def best_efficiency(radio: Radio) -> float:
    return float(efficiency(radio, np.arange(-40, 90)).max())


def least_served_efficiency(radio: Radio) -> float:
    """The fair scheduler passes over a user who is out of range, on LTE even if just mostly so."""
    if radio.scheduler != "fair":
        return 0
    return 0.005 * best_efficiency(radio) if radio.link == "lte" else 2 * LEAST_EFFICIENCY


def least_latency_s(radio: Radio, mbit: float, share: float = 1.0) -> float:
    """Of a job that has `share` of the carrier to itself, on the best link there can be."""
    timing = timing_of(radio)
    sending_s = mbit / (max(share, 1e-12) * radio.bandwidth_mhz * best_efficiency(radio))
    return max(sending_s, timing.slot_s) + timing.processing_s
