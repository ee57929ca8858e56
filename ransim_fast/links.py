"""A radio link: its curve of spectral efficiency against SINR, its slots and retransmissions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast.sections import Radio


class Timing(NamedTuple):
    slot_s: float = 0.0  # 0 where time is not slotted
    processing_s: float = 0.0
    block_error_rate: float = 0.0
    retransmit_s: float = 0.0


LTE_TIMING = Timing(slot_s=0.001, processing_s=0.002, block_error_rate=0.01, retransmit_s=0.008)
# SINR in dB against bit/s/Hz of the whole channel: one user with one antenna, without fading.
LTE_CURVE = (
    (-8, 0.001), (-4, 0.135), (0, 0.355), (5, 0.78), (10, 1.25), (15, 1.93), (20, 3.41), (25, 3.7),
)  # fmt: skip
HARQ_PROCESSES = 8  # slots in a round trip, unless the scenario says otherwise
LEAST_EFFICIENCY = 1e-12  # the engine divides by it


def timing_of(radio: Radio) -> Timing:
    """What the scenario states, and for the rest what its link brings."""
    stated = {key: getattr(radio, key) for key in Timing._fields if getattr(radio, key) is not None}
    timing = (LTE_TIMING if radio.link == "lte" else Timing())._replace(**stated)
    if "slot_s" in stated and "retransmit_s" not in stated:
        return timing._replace(retransmit_s=HARQ_PROCESSES * timing.slot_s)
    return timing


def efficiency(radio: Radio, sinr_db: ArrayLike) -> np.ndarray:
    """Delivered bit/s/Hz. Lost blocks take their share of the airtime."""
    if radio.link == "shannon":
        curve = np.log2(1 + 10 ** (np.asarray(sinr_db) / 10))
    else:
        points = np.transpose(LTE_CURVE if radio.link == "lte" else radio.link)
        curve = np.interp(np.asarray(sinr_db), *points)
    held = np.clip(radio.efficiency_scale * curve, radio.min_efficiency, radio.max_efficiency)
    return np.maximum(held * (1 - timing_of(radio).block_error_rate), LEAST_EFFICIENCY)


def best_efficiency(radio: Radio) -> float:
    return float(efficiency(radio, np.arange(-40, 90)).max())


def least_latency_s(radio: Radio, mbit: float, share: float = 1.0) -> float:
    """Of a job that has `share` of the carrier to itself, on the best link there can be."""
    timing = timing_of(radio)
    sending_s = mbit / (max(share, 1e-12) * radio.bandwidth_mhz * best_efficiency(radio))
    return max(sending_s, timing.slot_s) + timing.processing_s
