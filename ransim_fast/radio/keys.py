"""The [radio] table of a scenario file."""

from typing import Annotated as A
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from ransim_fast.inputs.settings import Section, about, bounded, stated

LinkPoint = tuple[
    A[float, bounded(-40, 80, "SINR in dB")], A[float, bounded(0, 100, "efficiency in bit/s/Hz")]
]
LINK_MEANING = "curve of efficiency against SINR; or a list of [SINR in dB, bit/s/Hz] pairs"
PRBS_MEANING = "of the carrier; lte then uses all, and not just whole groups as ns-3 does"
MODEL_MEANING = "of TR 38.901: umi or uma in streets, inh in an open office, inf in a factory"
SIGHT_MEANING = "LOS path loss in place of NLOS; random draws it by distance for each link"
TILT_MEANING = "of sectors, below the horizon; 12 if unset, and 20 in a hall"
CLUTTER_MEANING = "inf only: sparse (if unset) is 2 m high, and dense 6 m"
HALLS = ("inh", "inf")
SITE_HEIGHTS_M = {"umi": 10, "uma": 25, "inh": 3, "inf": 8}
SHANNON = {"efficiency_scale": 0.75, "min_efficiency": 0.25, "max_efficiency": 6.0}
AS_TABULATED = {"efficiency_scale": 1.0, "min_efficiency": 0.0, "max_efficiency": 100.0}


class Radio(Section, frozen=True):
    model: A[Literal["umi", "uma", "inh", "inf"], about(MODEL_MEANING)] = "umi"
    line_of_sight: A[bool | Literal["random"], about(SIGHT_MEANING)] = False
    shadowing: A[bool, about("correlated log-normal shadowing")] = False
    carrier_ghz: A[float, bounded(0.5, 100, "carrier frequency")] = 3.5
    bandwidth_mhz: A[float, bounded(0.1, 1e4, "bandwidth of every cell")] = 20.0
    # Left out of a stored scenario while unset, so that its text and digests stay as they were.
    prbs: A[int, bounded(1, 50_000, PRBS_MEANING)] | UnsetType = UNSET
    power_dbm: A[float, bounded(-50, 80, "full transmit power")] = 30.0
    noise_dbm: A[float, bounded(-150, 0, "noise over the whole band")] = -94.0
    link: A[Literal["shannon", "lte"] | tuple[LinkPoint, ...], about(LINK_MEANING)] = "shannon"
    stated_efficiency_scale: (
        A[float, bounded(0.01, 16, "multiplies the curve; if unset, 0.75 for shannon, else 1")]
        | None
    ) = stated("efficiency_scale")
    stated_min_efficiency: (
        A[float, bounded(0, 100, "floor, in bit/s/Hz; if unset, 0.25 for shannon")] | None
    ) = stated("min_efficiency")
    stated_max_efficiency: (
        A[float, bounded(0.01, 100, "ceiling, in bit/s/Hz; if unset, 6 for shannon")] | None
    ) = stated("max_efficiency")
    nominal_efficiency: A[float, bounded(0.01, 100, "what an empty cell reports")] = 3.0
    slot_s: A[float, bounded(1e-5, 0.01, "jobs start and end on slots; lte has one")] | None = None
    processing_s: A[float, bounded(0, 0.1, "added to every job; lte has its own")] | None = None
    block_error_rate: (
        A[float, bounded(0, 0.5, "chance of losing a slot's block; lte has its own")] | None
    ) = None
    retransmit_s: (
        A[float, bounded(1e-5, 0.64, "until a lost block is sent again; 8 slots if unset")] | None
    ) = None
    scheduler: A[
        Literal["fifo", "fair"], about("fifo: one queue a slice; fair: its users share the airtime")
    ] = "fifo"
    tilt_deg: A[float, bounded(-90, 90, TILT_MEANING)] | UnsetType = UNSET
    antenna_elements: A[int, bounded(1, 64, "in a sector's column; 10 if unset")] | UnsetType = (
        UNSET
    )
    clutter: A[Literal["sparse", "dense"], about(CLUTTER_MEANING)] | UnsetType = UNSET

    def __post_init__(self) -> None:
        """A default that is spelt out gives the same scenario as one that is not."""
        for key, default in SHANNON.items() if self.link == "shannon" else ():
            if getattr(self, key) == default:
                msgspec.structs.force_setattr(self, f"stated_{key}", None)

    @property
    def site_height_m(self) -> float:
        return SITE_HEIGHTS_M[self.model]

    def _in_force(self, key: str) -> float:
        own = getattr(self, f"stated_{key}")
        return (SHANNON if self.link == "shannon" else AS_TABULATED)[key] if own is None else own

    @property
    def efficiency_scale(self) -> float:
        return self._in_force("efficiency_scale")

    @property
    def min_efficiency(self) -> float:
        return self._in_force("min_efficiency")

    @property
    def max_efficiency(self) -> float:
        return self._in_force("max_efficiency")
