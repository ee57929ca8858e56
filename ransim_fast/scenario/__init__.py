"""A scenario: the network, its traffic, its timing and its cost, from a preset or a TOML file."""

import math
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ransim_fast._core.engine import SIZES
from ransim_fast.errors import InputError, blamed, unknown
from ransim_fast.fields import Layout, layout_of
from ransim_fast.inputs.settings import Section, about, load_file, merge, nest, read_toml
from ransim_fast.radio import links
from ransim_fast.radio.keys import Radio
from ransim_fast.scenario import geometry, sections
from ransim_fast.scenario.arrivals import file_digest
from ransim_fast.scenario.checks import check_carrier, check_radio, check_slices

PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = ("nominal", "extra_xr", "heavy_cloud")  # the study's
DEPLOYMENT_PRESETS = ("coloran", "factory", "3gpp_uma", "3gpp_umi", "3gpp_inh")
TICKS_PER_S = SIZES["ticks_per_s"]
WARMUP_S = 5
STUDY_CELLS = 3  # cloud capacity, tenants, groups and the cloud's price are stated for this many
MAX_BURSTS = 1000


class Scenario(Section, frozen=True, kw_only=True):
    """A network, its traffic and its cost. Make one with `load`, and vary it with `replace`."""

    name: Annotated[str, about("the file's name if unset")] = "custom"
    slices: dict[str, sections.Slice]
    network: sections.Network = sections.Network()
    sites: tuple[sections.Site, ...] = ()
    radio: Radio = Radio()
    users: sections.Users = sections.Users()
    groups: sections.Groups = sections.Groups()
    bursts: tuple[sections.Burst, ...] = ()
    edge: sections.Edge = sections.Edge()
    cloud: sections.Cloud = sections.Cloud()
    control: sections.Control = sections.Control()
    cost: sections.Cost = sections.Cost()

    @classmethod
    def load(cls, source: str | os.PathLike[str] | Scenario) -> Scenario:
        """A preset by name, or a TOML file by path."""
        if isinstance(source, Scenario):
            return source
        scenario = load_file(cls, source, _read_presets(), _default_parent, _apply)
        with blamed(source):
            check_carrier(scenario.radio)
            geometry.check_jamming(scenario.network, scenario.sites, scenario.radio)
        return scenario

    def replace(self, changes: Mapping[str, Any] | None = None, /, **tables: Any) -> Scenario:
        """A changed copy: `replace({"slices.xr.load": 2})` or `replace(network={"cells": 7})`."""
        own = self.to_dict()
        new = self.from_dict(_apply(own, nest({**(changes or {}), **tables}, own), Path()))
        if (new.radio.link, new.radio.bandwidth_mhz) != (self.radio.link, self.radio.bandwidth_mhz):
            check_carrier(new.radio)
        if new.sites != self.sites or (new.sites and new.cells != self.cells):
            geometry.check_jamming(new.network, new.sites, new.radio)
        return new

    def portable(self) -> Scenario:
        """A copy that knows its traces by name and digest, and not by where they lie."""
        table = self.to_dict()
        for item in table["slices"].values():
            if item["trace"]:
                item["trace"]["file"] = Path(item["trace"]["file"]).name
        return self.from_dict(table) if self.traces else self

    @property
    def traces(self) -> dict[str, sections.TrafficTrace]:
        return {name: item.trace for name, item in self.slices.items() if item.trace}

    def __hash__(self) -> int:
        return hash(msgspec.json.encode(self))

    def __eq__(self, other: object) -> bool:
        """Unlike plain dictionaries, the order of the slices counts."""
        return isinstance(other, Scenario) and (
            self is other or msgspec.json.encode(self) == msgspec.json.encode(other)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def cells(self) -> int:
        return self.network.cells

    @property
    def cell_sites(self) -> list[sections.Site | None]:
        """Each cell's listed site, or None on the grid. A site's sectors follow each other."""
        sectors = self.network.sectors or 1
        return [self.sites[c // sectors] if self.sites else None for c in range(self.cells)]

    @property
    def site_loads(self) -> list[float]:
        """By cell."""
        return [site.load if site else 1.0 for site in self.cell_sites]

    @property
    def terrain_keys(self) -> dict[str, Any]:
        """Those that ask for more than plain discs of users around sites that radiate evenly."""
        return geometry.terrain_keys(self.network, self.sites, self.radio, self.users)

    @property
    def layout(self) -> Layout:
        """The `Layout` of its observations."""
        buffers = tuple(name for name, item in self.slices.items() if item.kind == "full_buffer")
        return layout_of(tuple(self.slices), self.cells, buffers)

    @property
    def field_names(self) -> list[str]:
        """The name of each column of an observation, such as `cell0.xr.late`."""
        return self.layout.names

    @property
    def horizon_s(self) -> int:
        return self.control.horizon_s or math.ceil(self.control.delay_s) + 2

    @property
    def history_s(self) -> int:
        """How much of the past a controller is shown."""
        return max(4, math.ceil(self.control.delay_s) + 1)

    @property
    def shared_s(self) -> int:
        """The whole seconds inside the delay, which no plan can change."""
        return math.floor(self.control.delay_s)

    @property
    def is_served_by_event(self) -> bool:
        """Plain FIFOs are served one by one, which is quicker; anything more, all at once."""
        is_plain = self.radio.scheduler == "fifo" and not any(links.timing_of(self.radio))
        items = self.slices.values()
        return not is_plain or any(item.has_quotas or item.kind == "full_buffer" for item in items)

    @property
    def period_ticks(self) -> int:
        return ticks(self.control.period_s)

    def steps(self, time_s: float) -> int:
        """The fewest steps that last as long."""
        return -(-ticks(time_s) // self.period_ticks)

    @property
    def episode_steps(self) -> int:
        return self.steps(self.control.episode_s)

    @property
    def horizon_steps(self) -> int:
        return self.steps(self.horizon_s)

    @property
    def history_steps(self) -> int:
        return self.steps(self.history_s)

    @property
    def warmup_steps(self) -> int:
        """Those observed: what is left over of the warm-up runs before them."""
        return ticks(WARMUP_S) // self.period_ticks

    @property
    def shared_steps(self) -> int:
        """The whole steps inside the delay, which no plan can change."""
        return ticks(self.control.delay_s) // self.period_ticks

    def __post_init__(self) -> None:
        check_slices(self.slices)
        check_radio(self.radio)
        _check_timing(self)
        _check_places(self)
        _check_traces(self)


def ticks(time_s: float) -> int:
    return round(time_s * TICKS_PER_S)


@cache
def _read_presets() -> dict[str, dict[str, Any]]:
    return {
        name: read_toml(PRESET_FOLDER / f"{name}.toml") for name in PRESETS + DEPLOYMENT_PRESETS
    }


def _default_parent(table: Mapping[str, Any]) -> str | None:
    """A file that neither extends another nor lists slices takes those of `nominal`."""
    return None if "slices" in table else "nominal"


def _apply(base: Mapping[str, Any], changes: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Merge, then remove slices set to `false` and let listed sites set the number of cells.

    Users who are spread evenly inherit no radius.
    """
    table = merge(base, changes)
    if isinstance(table.get("slices"), dict):
        known = base.get("slices", {})
        for name, item in table["slices"].items():
            is_partial = item is False or (isinstance(item, dict) and "kind" not in item)
            if is_partial and name not in known:
                if known:
                    raise InputError(f"{unknown('slice', name, known)} (a new one needs a kind)")
                raise InputError(f'[slices.{name}] lacks kind; or add extends = "nominal"')
        table["slices"] = {
            name: _with_trace_found(item, changes.get("slices", {}).get(name), folder)
            for name, item in table["slices"].items()
            if item is not False
        }
    sites, network = table.get("sites"), changes.get("network", {})
    is_listed = isinstance(sites, list | tuple) and isinstance(network, dict)
    if sites and is_listed and ("sites" in changes or "sectors" in network):
        sectors = table.get("network", {}).get("sectors", 1)
        cells = len(sites) * (sectors if isinstance(sectors, int) and sectors > 0 else 1)
        table = merge(table, {"network": {"cells": cells, **network}})
    users = changes.get("users")
    if isinstance(users, dict) and str(users.get("spread")).lower() == "even":
        table["users"] = {k: v for k, v in table["users"].items() if k != "radius_m"} | users
    return table


def _with_trace_found(item: Any, changes: Any, folder: Path) -> Any:
    """A newly named trace gets its full path and its digest, and `trace = false` removes one."""
    given = changes.get("trace") if isinstance(changes, dict) else None
    if given is False:
        return item | {"trace": None}
    if not isinstance(given, dict) or not isinstance(given.get("file"), str):
        return item
    path = Path(os.path.abspath(folder / os.path.expanduser(given["file"])))
    found = {"file": str(path), "sha256": file_digest(path)}
    if given.get("sha256") not in (None, found["sha256"]):
        raise InputError(f"{path} does not have the sha256 that the scenario gives for it")
    return item | {"trace": item["trace"] | found}


def _check_traces(scenario: Scenario) -> None:
    for name, trace in scenario.traces.items():
        if (trace.size is None) != (trace.size_unit_kbit is None):
            raise InputError(
                f"slices.{name}.trace needs size and size_unit_kbit together "
                "(0.008 if the sizes are in bytes)"
            )
        if trace.copies and (trace.cell is not None or trace.start_s is not None):
            raise InputError(
                f"slices.{name}.trace: copies start at random in every cell, "
                "so cell and start_s do not apply"
            )
        if any(burst.slice == name for burst in scenario.bursts):
            raise InputError(
                f"a burst cannot join slice {name}, whose jobs all come from its trace; "
                "bursts = [] removes those of a preset"
            )


def _check_timing(scenario: Scenario) -> None:
    control = scenario.control
    keys = ("delay_s", "notice_s", "period_s")
    times_s = {f"control.{key}": getattr(control, key) for key in keys}
    for index, burst in enumerate(scenario.bursts):
        times_s[f"bursts[{index}].start_s"] = burst.start_s
        times_s[f"bursts[{index}].duration_s"] = burst.duration_s
    for key, time_s in times_s.items():
        if round(time_s, 1) != time_s:
            raise InputError(f"{key} must be a multiple of 0.1 s, not {time_s}")
    if scenario.horizon_s <= control.delay_s:
        raise InputError(
            f"control.horizon_s ({scenario.horizon_s}) must exceed the delay ({control.delay_s} s)"
        )


def _check_places(scenario: Scenario) -> None:
    geometry.check_geometry(scenario.network, scenario.sites, scenario.radio, scenario.users)
    if scenario.groups.min_sessions > scenario.groups.max_sessions:
        raise InputError("groups.min_sessions is above groups.max_sessions")
    if len(scenario.bursts) > MAX_BURSTS:
        raise InputError(f"{len(scenario.bursts)} bursts are past the limit of {MAX_BURSTS}")
    for index, burst in enumerate(scenario.bursts):
        if burst.slice not in scenario.slices:
            raise unknown(f"slice in bursts[{index}]", burst.slice, scenario.slices)
        if burst.cell >= scenario.cells:
            raise InputError(
                f"bursts[{index}] is on cell {burst.cell}, "
                f"but the cells are 0 to {scenario.cells - 1}"
            )
