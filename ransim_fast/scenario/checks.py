"""What a slice's or the radio's keys must satisfy together, beyond each key's own range."""

from collections.abc import Mapping
from itertools import pairwise

from ransim_fast._core.engine import SIZES
from ransim_fast.errors import InputError
from ransim_fast.radio import links
from ransim_fast.radio.keys import Radio
from ransim_fast.scenario.sections import Slice

RESERVED_NAMES = ("cloud", "energy", "effective", "pending")
MAX_SLICES = SIZES["slices"]
MAX_HARQ_SLOTS = SIZES["harq_slots"]
JOB_KINDS = ("frames", "talk", "compute", "poisson")
JOB_KEYS = ("deadline_s", "rate_hz", "size_kbit")
KINDS_OF_KEY = {
    **dict.fromkeys([*JOB_KEYS, "nominal_jobs_per_s", "size_spread", "trace"], JOB_KINDS),
    **dict.fromkeys(["load", "session_s", "target_on_time"], JOB_KINDS),
    **dict.fromkeys(["activity", "spurt_s"], ("talk",)),
    "jitter_s": ("frames", "talk"),
    "target_mbit_per_s": ("full_buffer",),
}
ROUNDING = 1e-9


def check_slices(slices: Mapping[str, Slice]) -> None:
    if not 1 <= len(slices) <= MAX_SLICES:
        raise InputError(f"a scenario has 1 to {MAX_SLICES} slices, not {len(slices)}")
    for name, item in slices.items():
        if name in RESERVED_NAMES:
            raise InputError(f"slices.{name}: that name is taken by a field or a part of the cost")
        _check_keys(name, item)
        _check_quotas(name, item)
        silence_s = item.spurt_s * (1 / item.sending_share - 1)
        if 0 < silence_s < 0.1 or silence_s > 1e5:
            raise InputError(
                f"slices.{name}: activity and spurt_s give silences of {silence_s:g} s; "
                "they must last from 0.1 to 100,000 s"
            )
    if (total := sum(item.least_share for item in slices.values())) > 1 + ROUNDING:
        parts = [
            f"slices.{name}.{'min' if item.min_share else 'dedicated'}_share {item.least_share:g}"
            for name, item in slices.items()
            if item.least_share
        ]
        raise InputError(f"the quotas need {total:g} of the carrier: {' + '.join(parts)}")


def _check_keys(name: str, item: Slice) -> None:
    stated = item.stated_keys
    for key, kinds in KINDS_OF_KEY.items():
        is_idle = key == "spurt_s" and item.kind in ("frames", "compute")  # stored files have it
        if key in stated and item.kind not in kinds and not is_idle:
            raise InputError(
                f"slices.{name}.{key} does not apply to a {item.kind} slice, "
                f"only to a {' or '.join(kinds)} slice"
            )
    if item.kind == "full_buffer":
        needed = ["users", "target_mbit_per_s", "weight"]
    else:
        needed = [*JOB_KEYS, "weight", *["nominal_jobs_per_s"] * (item.users is None)]
    if missing := [key for key in needed if key not in stated]:
        other = " (or users)" * ("nominal_jobs_per_s" in missing)
        raise InputError(f"[slices.{name}] lacks {', '.join(missing)}{other}")


def _check_quotas(name: str, item: Slice) -> None:
    quotas = {"dedicated_share": item.dedicated_share, "min_share": item.min_share}
    quotas = {key: share for key, share in quotas.items() if share is not None}
    for (low, least), (high, most) in pairwise([*quotas.items(), ("max_share", item.max_share)]):
        if least is not None and most is not None and least > most:
            raise InputError(f"slices.{name}.{low} ({least:g}) is above its {high} ({most:g})")


def check_radio(radio: Radio) -> None:
    if radio.min_efficiency > radio.max_efficiency:
        raise InputError("radio.min_efficiency is above radio.max_efficiency")
    if not isinstance(radio.link, str):
        sinr_db = [point[0] for point in radio.link]
        if not sinr_db or any(low >= high for low, high in pairwise(sinr_db)):
            raise InputError("radio.link must list [SINR in dB, bit/s/Hz] pairs, by rising SINR")
        if not any(efficiency for _, efficiency in radio.link):
            raise InputError("radio.link has no efficiency above zero")
    fitting = radio.bandwidth_mhz / links.PRB_MHZ
    if (
        radio.link == "lte"
        and isinstance(radio.prbs, int)
        and not 0.85 <= radio.prbs / fitting <= 1.11
    ):
        raise InputError(
            f"radio.prbs is {radio.prbs}, but {radio.bandwidth_mhz:g} MHz of LTE has "
            f"{links.LTE_PRBS.get(radio.bandwidth_mhz, round(fitting))}; set both keys to match"
        )
    timing = links.timing_of(radio)
    if not timing.slot_s:
        if timing.block_error_rate:
            raise InputError("radio.block_error_rate needs a radio.slot_s, the length of a block")
        return
    if not _is_whole(0.1 / timing.slot_s):
        raise InputError(f"radio.slot_s must divide 0.1 s evenly, which {timing.slot_s:g} does not")
    slots = timing.retransmit_s / timing.slot_s
    if not (_is_whole(slots) and 1 <= round(slots) <= MAX_HARQ_SLOTS):
        raise InputError(
            f"radio.retransmit_s must be 1 to {MAX_HARQ_SLOTS} whole slots of {timing.slot_s:g} s, "
            f"not {timing.retransmit_s:g} s"
        )


def check_carrier(radio: Radio) -> None:
    """Of what a user describes. Stored scenarios, and those drawn for training, have any width."""
    if radio.link == "lte" and not radio.prbs and radio.bandwidth_mhz not in links.LTE_PRBS:
        raise InputError(
            f"radio.bandwidth_mhz is {radio.bandwidth_mhz:g}, and LTE has "
            f"{', '.join(map(str, links.LTE_PRBS))}. For 5G, choose another radio.link; to pool "
            f"LTE carriers, state radio.prbs = {max(1, round(radio.bandwidth_mhz / links.PRB_MHZ))}"
        )


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) < 1e-6
