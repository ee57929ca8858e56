"""A history as one token for each cell and slice, in units that mean the same in any network.

Loads are shares of the cell's capacity, queues and waits are in deadlines, and outcomes are
shares of the slice's jobs. A full buffer's users count as one job a second each.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ransim_fast import Rule, Scenario
from ransim_fast.errors import unknown
from ransim_fast.fields import (
    BUFFER_FIELDS,
    CELL_FIELDS,
    CLOUD_FIELDS,
    COMMAND_STAGES,
    GNB_CELL_FIELDS,
    GNB_SLICE_FIELDS,
    SLICE_FIELDS,
)
from ransim_fast.scenario import STUDY_CELLS
from ransim_fast.scenario.population import announced_slice
from ransim_fast.sites import coupling
from ranwm.ran.world_model import profile
from ranwm.ran.world_model.profile import squash

RULE = "needs"
HISTORY_S = 4
OWN_FIELDS = (*SLICE_FIELDS, *BUFFER_FIELDS)
TOKEN_FIELDS = (*OWN_FIELDS, *CELL_FIELDS, *CLOUD_FIELDS)  # what is forecast for each token
COMMAND_FIELDS = (
    *(f"{stage}.{part}" for stage in COMMAND_STAGES for part in ("share", "power_db")),
    "effective.offload",
)
READ = (*(field.name for field in TOKEN_FIELDS), *COMMAND_FIELDS)
# A real base station reports none of these. A group is used only if all its fields are there.
OPTIONAL = {
    "outcomes": ("on_time", "late", "dropped", "hol_delay_s", "served_mbit", "shortfall_mbit"),
    "gpus": ("edge_wait_s", "cloud.wait_s"),
    "announcements": ("announced_sessions",),
}
NEEDED = (*GNB_SLICE_FIELDS, *GNB_CELL_FIELDS, *COMMAND_FIELDS)
UNUSED = ("arrivals", "energy", "edge_jobs", "cloud_done", "cloud.jobs")
SLICE_THETA = 4
CELL_THETA = 3
LARGEST_INPUT = 6
FEWEST_SESSIONS = 0.6  # of a slice in a cell, on average


class Demand[Part](NamedTuple):
    """What a token's command and its effect can be sketched from."""

    load: Part  # expected, as a share of the cell's present capacity
    backlog: Part  # the share that would clear the queue in half a second
    job_share: Part  # the share in which one job takes a deadline
    gpu_gap_s: Part  # by which the edge is slower than the cloud
    min_share: Part
    max_share: Part
    is_buffer: Part
    lends: Part
    utilization: Part
    power: Part  # in tens of dB
    # The log of a bit's airtime in the cases of `profile.LinkSurvey`.
    alone: Part
    crowded: Part
    low_alone: Part
    low_crowded: Part


class Tokens(NamedTuple):
    """Each starts (episodes, cells, slices)."""

    inputs: np.ndarray  # (..., features)
    demand: np.ndarray  # (..., the parts of Demand)
    jobs_per_s: np.ndarray  # expected in the seconds to come; never zero


class Reader:
    """Reads one scenario's observations. NaN marks a field that was not observed."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.layout, items = scenario, scenario.layout, scenario.slices.values()

        def by_slice(values: Iterable[float]) -> np.ndarray:
            return np.fromiter(values, np.float32)

        self.columns = np.array([[self._column(n, f) for n in scenario.slices] for f in READ])
        self.columns = self.columns.swapaxes(1, 2)  # (fields, cells, slices)
        self.groups = np.array([[name in group for name in READ] for group in OPTIONAL.values()])
        self.size_mbit = by_slice(item.size_mbit for item in items)
        self.deadline_s = by_slice(item.deadline_s for item in items)
        self.session_hz = by_slice(item.sender_rate_hz * item.sending_share for item in items)
        self.floor_hz = by_slice(0.1 * profile.mean_jobs_per_s(item) + 1e-3 for item in items)
        self.nominal_hz = by_slice(item.nominal_jobs_per_s for item in items)
        self.is_buffer = by_slice(item.kind == "full_buffer" for item in items)
        self.is_compute = by_slice(item.kind == "compute" for item in items)
        self.is_steady = by_slice(item.kind in ("frames", "full_buffer") for item in items)
        joined = announced_slice(scenario)
        self.takes_groups = by_slice(name == joined for name in scenario.slices)
        self.quotas = (
            by_slice(item.least_share for item in items),
            by_slice(i.max_share for i in items),
        )
        self.usual_efficiency = profile.survey(scenario).usual.mean(-1, keepdims=True).astype("f4")
        link = profile.log_slowness(scenario)
        self.slowness = tuple(
            part[:, None] for part in (link.alone, link.crowded, link.low_alone, link.low_crowded)
        )
        self.profile = profile.profile(scenario)
        self.coupling = coupling(scenario) / 3
        self.rule = Rule.named(RULE, scenario)
        own, cell = np.split(self.rule.to_unit(self.rule.default), [-CELL_THETA])
        self.default = np.c_[own.reshape(-1, SLICE_THETA), np.tile(cell, (len(items), 1))]

    def _column(self, name: str, field: str) -> np.ndarray:
        """By cell. A field that the slice lacks is read from a zero, one past the row's end."""
        stage, _, part = field.partition(".")
        spellings = (f"{name}.{field}", f"{stage}.{name}_{part}", field)
        found = next((own for own in spellings if own in self.layout.columns), None)
        row = np.arange(self.layout.width)
        columns = row[self.layout.columns[found]] if found else self.layout.width
        return np.broadcast_to(columns, self.layout.cells)

    def columns_of(self, names: Iterable[str]) -> np.ndarray:
        """A row that is true at these fields, of every slice."""
        row = np.zeros(self.layout.width + 1, bool)
        row[self.columns[[READ.index(name) for name in names]]] = True
        return row[:-1]

    def place_of(self, name: str) -> tuple[int, int]:
        """The slice whose token forecasts a field, and the field's place in TOKEN_FIELDS."""
        if name not in (targets := [field.name for field in self.layout.targets]):
            raise KeyError(str(unknown("field", name, targets)))
        if name in READ:
            return 0, READ.index(name)
        owner, _, own = name.partition(".")
        return self.layout.slices.index(owner), READ.index(own)

    def by_token(self, rows: np.ndarray) -> np.ndarray:
        """(..., width) as (READ, ..., cells, slices)."""
        padded = np.concatenate([rows, np.zeros_like(rows[..., :1])], -1)
        return np.moveaxis(padded[..., self.columns], -3, 0)

    def by_second(self, observations: np.ndarray) -> np.ndarray:
        """The last seconds of (episodes, steps, width), whatever the control period."""
        period_s = self.scenario.control.period_s
        if period_s == 1:
            return observations[:, -HISTORY_S:]
        together = max(1, round(1 / period_s))
        ago = np.arange(HISTORY_S)[::-1, None] * (together if period_s < 1 else 1 / period_s)
        steps = (observations.shape[1] - together + np.arange(together) - ago.astype(int)).clip(0)
        return self.layout.merged(observations[:, steps], 1 / (together * period_s))

    def _observed(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each field as (episodes, seconds, cells, slices), with zero where it is hidden; and
        which optional groups are hidden, as (episodes, cells, 1, groups)."""
        values = self.by_token(self.by_second(observations))
        is_missing = np.isnan(values)
        lacking = is_missing.any((2, 4)).transpose(1, 2, 0)  # (episodes, cells, fields)
        hidden = lacking @ self.groups.T
        if is_missing.any():
            is_hidden = (hidden @ self.groups).transpose(2, 0, 1)[:, :, None, :, None]
            values = np.where(is_missing | is_hidden, 0, values)
        return dict(zip(READ, values, strict=True)), hidden[:, :, None]

    def read(self, observations: np.ndarray) -> Tokens:
        now, hidden = self._observed(observations)
        efficiency = np.maximum(now["spectral_efficiency"], 0.02)
        per_mbit = 1 / (self.scenario.radio.bandwidth_mhz * efficiency)
        per_job = self.size_mbit * per_mbit
        sessions_hz = now["sessions"] * self.session_hz
        arrived_hz = now["arrived_mbit"] / self.size_mbit + self.is_buffer * sessions_hz
        announced_hz = now["announced_sessions"] * (self.takes_groups * self.session_hz)
        load, queue_s = arrived_hz * per_job, now["queue_mbit"] * per_mbit
        per_arrival = 1 / (arrived_hz + self.floor_hz)
        late = (now["late"] + now["shortfall_mbit"] / self.size_mbit) * per_arrival
        served = (now["on_time"] + now["served_mbit"] / self.size_mbit) * per_arrival
        per_deadline = self.is_compute / self.deadline_s
        ratios = [
            load,
            queue_s / self.deadline_s,
            now["hol_delay_s"] / self.deadline_s,
            late,
            now["dropped"] * per_arrival,
            now["effective.share"],
            now["pending.share"],
            now["edge_wait_s"] * per_deadline,
            now["cloud.wait_s"] * per_deadline,
        ]
        levels = [
            3 * load,
            3 * announced_hz * per_job,
            3 * sessions_hz * per_job,
            np.minimum(2 * queue_s, 4),
            np.minimum(2 * late, 4),
            np.log1p(served) * 2 - 1,
            2 * now["effective.share"],
            2 * np.log(efficiency / self.usual_efficiency),
            3 * now["utilization"] - 1.5,
            now["effective.power_db"] / 4 + 1,
            now["pending.power_db"] / 4 + 1,
            2 * now["effective.offload"] * self.is_compute,
        ]
        series = np.concatenate([squash(np.maximum(ratios, 0)), levels])
        series = series.transpose(1, 3, 4, 2, 0).reshape(*load[:, 0].shape, -1)

        # Frames hold their rate; the others are too noisy for one second to say much.
        recent_hz = np.where(self.is_steady, arrived_hz[:, -1], arrived_hz[:, -2:].mean(1))
        jobs_per_s = 0.75 * recent_hz + 0.25 * sessions_hz[:, -1] + announced_hz[:, -1]
        per_job, gap_s = per_job[:, -1], now["edge_wait_s"][:, -1] - now["cloud.wait_s"][:, -1]
        demand = np.empty((*per_job.shape, len(Demand._fields)), np.float32)
        parts = Demand(
            jobs_per_s * per_job,
            np.minimum(2 * queue_s[:, -1], 1),
            per_job / self.deadline_s * (1 - self.is_buffer),
            gap_s - 2 * self.scenario.cloud.round_trip_s,
            *self.quotas,
            self.is_buffer,
            self.scenario.network.lend_idle_share,
            now["utilization"][:, -1],
            now["effective.power_db"][:, -1] / 10,
            *self.slowness,
        )
        for index, part in enumerate(parts):
            demand[..., index] = part
        sizes = np.stack([parts.load, parts.backlog, parts.job_share], -1)
        latest = np.concatenate([squash(sizes), 2 * sizes[..., -1:]], -1)
        flags = np.broadcast_to(hidden, (*per_job.shape, len(OPTIONAL)))
        fixed = np.broadcast_to(self.profile, (len(series), *self.profile.shape))
        inputs = np.concatenate([series, latest, flags, fixed], -1, dtype=np.float32)
        return Tokens(
            inputs.clip(-LARGEST_INPUT, LARGEST_INPUT), demand, jobs_per_s + self.floor_hz
        )

    def exposure(self, tokens: Tokens) -> np.ndarray:
        """(episodes, cells, components): a second's cost in a cell, at weight 1, for each unit
        of what the model predicts: a slice's missed share, energy, and the share offloaded."""
        jobs_per_s = tokens.jobs_per_s
        to_cloud = STUDY_CELLS * (jobs_per_s * self.is_compute).sum(-1, keepdims=True)
        return np.concatenate([jobs_per_s / self.nominal_hz, np.ones_like(to_cloud), to_cloud], -1)

    def scales(self, observations: np.ndarray, tokens: Tokens) -> np.ndarray:
        """(episodes, cells, slices, TOKEN_FIELDS): the size that each forecast is relative to."""
        last = np.nan_to_num(self.by_token(self.by_second(observations)[:, -1]))
        now, scenario = dict(zip(READ, last, strict=True)), self.scenario
        jobs = tokens.jobs_per_s * (1 - self.is_buffer) + 1e-4
        mbit, target_mbit = jobs * self.size_mbit, tokens.jobs_per_s * self.size_mbit
        gpu_jobs = (jobs * self.is_compute).sum(-1, keepdims=True) + 1e-4
        gpu_s = scenario.edge.job_s + np.zeros_like(jobs)
        sizes = {
            "arrivals": jobs,
            "arrived_mbit": mbit,
            "on_time": jobs,
            "late": 0.2 * jobs,
            "dropped": 0.2 * jobs,
            "queue_mbit": now["queue_mbit"] / 2 + mbit * self.deadline_s / 2 + self.size_mbit / 10,
            "hol_delay_s": self.deadline_s,
            "sessions": 0.5 + (now["sessions"] + now["announced_sessions"] * self.takes_groups) / 3,
            "served_mbit": target_mbit,
            "shortfall_mbit": 0.3 * target_mbit,
            "spectral_efficiency": np.maximum(now["spectral_efficiency"], 0.02) / 2,
            "utilization": 0.4,
            "energy": 0.2,
            "edge_jobs": gpu_jobs * gpu_s,
            "edge_wait_s": gpu_s + now["edge_wait_s"] / 2,
            "cloud_done": gpu_jobs / 2,
            "announced_sessions": (scenario.groups.max_sessions + now["announced_sessions"]) / 2,
            "cloud.jobs": gpu_jobs.sum(1, keepdims=True) / 10,
            "cloud.wait_s": scenario.cloud.job_s * (1 + scenario.cloud.tenants)
            + now["cloud.wait_s"],
        }
        ordered = np.broadcast_arrays(*(sizes[field.name] for field in TOKEN_FIELDS))
        return np.stack(ordered, -1, dtype=np.float32)


@lru_cache(maxsize=16)
def reader_for(scenario: Scenario) -> Reader:
    """A slice whose sessions are rarer than any in training is described as the rarest of those.

    The model would otherwise keep nothing ready for the session that does come.
    """
    loads = {
        f"slices.{name}.load": FEWEST_SESSIONS
        * item.rate_hz
        * item.sending_share
        / item.nominal_jobs_per_s
        for name, item in scenario.slices.items()
        if not item.users and item.mean_sessions < FEWEST_SESSIONS
    }
    return Reader(scenario.replace(loads) if loads else scenario)


def as_theta(by_token: np.ndarray) -> np.ndarray:
    """(..., slices, 7) to the rule's order (..., P). Each token has a copy of the cell's part."""
    own = by_token[..., :SLICE_THETA].reshape(*by_token.shape[:-2], -1)
    return np.concatenate([own, by_token[..., 0, SLICE_THETA:]], -1)


def as_tokens(theta: np.ndarray) -> np.ndarray:
    own = theta[..., :-CELL_THETA].reshape(*theta.shape[:-1], -1, SLICE_THETA)
    cell = np.broadcast_to(theta[..., None, -CELL_THETA:], (*own.shape[:-1], CELL_THETA))
    return np.concatenate([own, cell], -1)
