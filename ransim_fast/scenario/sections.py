"""The tables of a scenario file: every key with its range, default and meaning."""

from functools import cache
from typing import Annotated as A
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from ransim_fast.inputs.settings import Section, about, bounded, stated

Kind = Literal["frames", "talk", "compute", "poisson", "full_buffer"]
KINDS_MEANING = (
    "frames: periodic; talk: on and off; compute: Poisson, then a GPU; poisson: no GPU; "
    "full_buffer: always has data"
)
AZIMUTH_MEANING = "makes it a sector, or aims its first; anticlockwise from east, 30 if unset"
SPREAD_MEANING = "disc (if unset): within radius_m; even: over the sites' hexagons, or the hall"
WRAP_MEANING = "the grid repeats, so that no cell is at its edge"
WALLS_MEANING = "of indoor users, behind high-loss walls; 0.5 if unset"
_fields_of = cache(msgspec.structs.fields)  # which evaluates every annotation


class Network(Section, frozen=True):
    cells: A[int, bounded(1, 256, "each sector counts; on a grid, unless sites are listed")] = 3
    site_spacing_m: A[float, bounded(10, 1e5, "distance between neighbours on the grid")] = 300.0
    lend_idle_share: A[bool, about("let backlogged slices use airtime left idle")] = False
    drop_after_deadlines: A[float, bounded(1, 1e4, "age at which a job is dropped")] = 6.0
    # Left out of a stored scenario while unset, so that its text and digests stay as they were.
    sectors: A[int, bounded(1, 6, "cells of each site, evenly turned")] | UnsetType = UNSET
    wraparound: A[bool, about(WRAP_MEANING)] | UnsetType = UNSET
    hall_length_m: A[float, bounded(1, 1e4, "eastwards; the grid's if unset")] | UnsetType = UNSET
    hall_width_m: A[float, bounded(1, 1e4, "northwards; the grid's if unset")] | UnsetType = UNSET

    def __post_init__(self) -> None:
        self._unset(sectors=1, wraparound=False)

    @property
    def site_count(self) -> int:
        return self.cells // (self.sectors or 1)


class Site(Section, frozen=True):
    x_m: A[float, bounded(-1e5, 1e5, "position east")]
    y_m: A[float, bounded(-1e5, 1e5, "position north")]
    height_m: A[float, bounded(1.5, 300, "if unset: umi 10, uma 25, inh 3, inf 8")] | None = None
    power_dbm: A[float, bounded(-50, 80, "full power; radio.power_dbm if unset")] | None = None
    load: A[float, bounded(0, 100, "multiplies the rate of sessions born here")] = 1.0
    azimuth_deg: A[float, bounded(-360, 360, AZIMUTH_MEANING)] | UnsetType = UNSET
    tilt_deg: A[float, bounded(-90, 90, "radio.tilt_deg if unset")] | UnsetType = UNSET


class Users(Section, frozen=True):
    radius_m: A[float, bounded(1, 1e5, "users live within this of a home site")] = 190.0
    speed_m_per_s: A[float, bounded(0, 150, "walking speed")] = 1.4
    height_m: A[float, bounded(1, 22.5, "antenna height; indoors, above the floor")] = 1.5
    refresh_m: A[float, bounded(0.01, 100, "distance moved between updates of the gains")] = 3.0
    load_log_sd: A[float, bounded(0, 2, "spread of a cell's log session rate")] = 0.5
    load_period_s: A[float, bounded(1, 1e6, "period of that drift")] = 50.0
    spread: A[Literal["disc", "even"], about(SPREAD_MEANING)] | UnsetType = UNSET
    min_distance_m: A[float, bounded(0, 1e4, "kept from the home site")] | UnsetType = UNSET
    indoor_share: A[float, bounded(0, 1, "in buildings of 4 to 8 floors")] | UnsetType = UNSET
    high_loss_share: A[float, bounded(0, 1, WALLS_MEANING)] | UnsetType = UNSET

    def __post_init__(self) -> None:
        self._unset(spread="disc", min_distance_m=0, indoor_share=0)


class TrafficTrace(Section, frozen=True):
    file: A[str, about("CSV or Parquet, with a row for each job; relative to the scenario file")]
    time: A[str | int, about("its column of times or gaps: a name, or a number from 1")]
    time_unit: (
        A[
            Literal["s", "ms", "us", "ns", "min", "h", "days"],
            about("if unset: by the name or an epoch's size, or s"),
        ]
        | None
    ) = None
    size: A[str | int, about("its column of sizes; drawn as for the slice if unset")] | None = None
    size_unit_kbit: A[float, bounded(1e-9, 1e9, "needed with size; 0.008 for bytes")] | None = None
    cell: A[str | int, about("its column of cells, from 0; by sessions if unset")] | None = None
    start_s: A[float, bounded(-1e9, 1e9, "the trace's time when warm-up ends")] | None = None
    copies: A[int, bounded(1, 100, "each cell loops this many, from random points")] | None = None
    sha256: A[str, about("of the file; filled in on loading, and checked if given")] | None = None
    # Left out of a stored scenario while unset, so that its text and digests stay as they were.
    gaps: A[bool, about("each time counts from the row before")] | UnsetType = UNSET
    trust_sizes: A[bool, about("take sizes that are far from size_kbit")] | UnsetType = UNSET


class Slice(Section, frozen=True, kw_only=True):
    """A full buffer has no jobs. Where one is needed, it is a second's worth of a user's target."""

    kind: A[Kind, about(KINDS_MEANING)]
    stated_deadline_s: (
        A[float, bounded(1e-4, 60, "needed for jobs: one that takes longer is late")] | None
    ) = stated("deadline_s")
    stated_rate_hz: (
        A[float, bounded(1e-3, 1e4, "needed for jobs: how many a sender has a second")] | None
    ) = stated("rate_hz")
    stated_size_kbit: A[float, bounded(1e-3, 1e6, "needed for jobs: their mean size")] | None = (
        stated("size_kbit")
    )
    stated_weight: (
        A[float, bounded(0, 1e3, "needed: cost of losing all nominal traffic for a second")] | None
    ) = stated("weight")
    stated_nominal_jobs_per_s: (
        A[float, bounded(1e-3, 1e6, "per cell at load 1; scales the cost; or give users")] | None
    ) = stated("nominal_jobs_per_s")
    users: A[int, bounded(1, 10_000, "in each cell for good, in place of sessions")] | None = None
    load: A[float, bounded(0, 100, "multiplies sessions, fixed users' rate, a trace's speed")] = 1.0
    session_s: A[float, bounded(0.1, 1e5, "mean session length")] = 20.0
    size_spread: A[float, bounded(0, 3, "standard deviation of the size over its mean")] = 0.0
    jitter_s: A[float, bounded(0, 0.025, "standard deviation of a periodic job's time")] = 0.0
    activity: (
        A[float, bounded(1e-3, 1, "talk only: share of time sending; 0.4 if unset")] | None
    ) = None
    spurt_s: A[float, bounded(0.1, 1e3, "talk only: mean length of a spurt")] = 1.0
    trace: TrafficTrace | None = None
    target_on_time: A[float, bounded(0, 1, "promised share of jobs on time")] | None = None
    target_mbit_per_s: (
        A[float, bounded(1e-3, 1e4, "full_buffer only: promised to each user")] | None
    ) = None
    dedicated_share: A[float, bounded(0, 1, "of the carrier, never lent")] | None = None
    min_share: A[float, bounded(0, 1, "guaranteed, but lent while idle")] | None = None
    max_share: A[float, bounded(0, 1, "the most that it may use")] = 1.0

    @property
    def stated_keys(self) -> set[str]:
        """Those that differ from their defaults."""
        fields = _fields_of(type(self))
        return {field.encode_name for field in fields if getattr(self, field.name) != field.default}

    @property
    def deadline_s(self) -> float:
        return self.stated_deadline_s or 1.0

    @property
    def weight(self) -> float:
        return self.stated_weight or 0.0

    @property
    def rate_hz(self) -> float:
        return self.stated_rate_hz or 1.0

    @property
    def size_kbit(self) -> float:
        return self.stated_size_kbit or 1000 * (self.target_mbit_per_s or 0)

    @property
    def nominal_jobs_per_s(self) -> float:
        of_users = (self.users or 0) * self.rate_hz * self.sending_share
        return self.stated_nominal_jobs_per_s or of_users

    @property
    def sender_rate_hz(self) -> float:
        """Load brings more sessions, or makes fixed users send faster."""
        return self.rate_hz * self.load if self.users and not self.trace else self.rate_hz

    @property
    def mean_sessions(self) -> float:
        """In a cell of load 1, where sessions come and go."""
        return self.load * self.nominal_jobs_per_s / (self.rate_hz * self.sending_share)

    @property
    def least_share(self) -> float:
        return max(self.dedicated_share or 0, self.min_share or 0)

    @property
    def has_quotas(self) -> bool:
        return self.least_share > 0 or self.max_share < 1

    @property
    def sending_share(self) -> float:
        return (self.activity or 0.4) if self.kind == "talk" else 1.0

    @property
    def size_mbit(self) -> float:
        return self.size_kbit / 1000

    @property
    def nominal_mbit_per_s(self) -> float:
        return self.nominal_jobs_per_s * self.size_mbit


class Groups(Section, frozen=True):
    count: A[float, bounded(0, 120, "announced groups per 120 s and three cells")] = 3.0
    min_sessions: A[int, bounded(1, 1000, "smallest group")] = 5
    max_sessions: A[int, bounded(1, 1000, "largest group")] = 8
    duration_s: A[float, bounded(1, 1e3, "mean length; uniform within a quarter of it")] = 12.0


class Burst(Section, frozen=True):
    slice: A[str, about("name of the slice")]
    cell: A[int, bounded(0, 255, "counted from 0")]
    start_s: A[float, bounded(0, 1e7, "after warm-up; a multiple of 0.1")]
    duration_s: A[float, bounded(0.1, 1e7, "a multiple of 0.1")]
    sessions: A[int, bounded(1, 10_000, "extra sessions")]
    announced: A[bool, about("shown control.notice_s before it starts")] = False


class Edge(Section, frozen=True):
    job_s: A[float, bounded(1e-6, 60, "GPU time of a job of mean size")] = 0.08


class Cloud(Section, frozen=True):
    job_s: A[float, bounded(1e-6, 60, "the same, alone on a cloud sized for three cells")] = 0.025
    round_trip_s: A[float, bounded(0, 10, "added to every offloaded job")] = 0.04
    tenants: A[float, bounded(0, 1000, "mean number of other tenants, per three cells")] = 4.0
    tenants_vary: A[bool, about("tenants come and go, in place of staying for good")] = True
    tenant_stay_s: A[float, bounded(1, 1e5, "mean stay of a tenant")] = 10.0


class Control(Section, frozen=True):
    delay_s: A[float, bounded(0, 30, "until a command takes effect; a multiple of 0.1")] = 3.0
    period_s: A[float, bounded(0.1, 5, "of a step and an observation; a multiple of 0.1")] = 1.0
    notice_s: A[float, bounded(0, 60, "warning of announced sessions; a multiple of 0.1")] = 3.0
    horizon_s: A[int, bounded(1, 60, "of plans; ceil(delay_s) + 2 if unset")] | None = None
    episode_s: A[int, bounded(1, 86_400, "scored seconds after warm-up")] = 120


class Cost(Section, frozen=True):
    energy_weight: A[float, bounded(0, 1e3, "cost of a second at full load and power")] = 0.1
    cloud_weight: A[float, bounded(0, 1e3, "cost of a cloud job, with three cells")] = 0.002
