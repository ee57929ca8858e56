"""An ad hoc scenario: nodes, their movement and their batteries, from a preset or a TOML file."""

import math
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated as A
from typing import Any, Literal

from ransim_fast.errors import InputError
from ransim_fast.inputs.settings import Section, about, bounded, load_file, merge, nest, read_toml

MAX_NODES = 20_000
ROUNDS_PER_J = 2000  # the default cap on an episode
Model = Literal["waypoint", "gauss_markov", "manhattan", "groups", "static"]


class Area(Section, frozen=True):
    width_m: A[float, bounded(1, 1e6, "extent east")] = 1000.0
    depth_m: A[float, bounded(1, 1e6, "extent north")] = 1000.0
    height_m: A[float, bounded(0, 1e5, "extent up, for gauss_markov and static")] = 0.0


class Mobility(Section, frozen=True):
    model: A[Model, about("how nodes move")] = "waypoint"
    min_speed_m_per_s: A[float, bounded(0.01, 1e3, "speeds are uniform from this")] = 1.0
    max_speed_m_per_s: A[float, bounded(0.01, 1e3, "to this")] = 10.0
    memory: A[float, bounded(0, 1, "gauss_markov: a velocity's correlation over a round")] = 0.85
    block_m: A[float, bounded(10, 1e6, "manhattan: distance between streets, at least")] = 200.0
    group_size: A[int, bounded(1, MAX_NODES, "groups: nodes that follow one reference point")] = 5
    group_radius_m: A[float, bounded(1, 1e5, "groups: how far they stray along an axis")] = 100.0


class Energy(Section, frozen=True):
    battery_j: A[float, bounded(1e-3, 1e4, "mean starting charge")] = 1.0
    battery_spread: A[float, bounded(0, 0.99, "charges are uniform within this share of it")] = 0.0
    idle_j: A[float, bounded(0, 10, "every living node, each round")] = 1e-4
    head_j: A[float, bounded(0, 10, "a head's backhaul, each round")] = 8e-3
    change_j: A[float, bounded(0, 10, "a change of role")] = 2e-3
    packet_bits: A[float, bounded(0, 1e9, "a node's data in a round")] = 2000.0
    radio_j_per_bit: A[float, bounded(0, 1, "electronics, to send or to receive")] = 50e-9
    amplifier_j_per_bit_m2: A[float, bounded(0, 1, "times the squared distance")] = 10e-12
    fusion_j_per_bit: A[float, bounded(0, 1, "at a head, for each member")] = 5e-9


class Sink(Section, frozen=True):
    x_m: A[float, bounded(-1e6, 1e6, "if there is a sink, heads also send a packet to it")]
    y_m: A[float, bounded(-1e6, 1e6, "its position north")]


class AdHocScenario(Section, frozen=True, kw_only=True):
    """Make one with `load`, and vary it with `replace`."""

    name: A[str, about("the file's name if unset")] = "custom"
    category: A[str, about("results are also averaged by this")] = "custom"
    nodes: A[int, bounded(1, MAX_NODES, "how many")] = 50
    range_m: A[float, bounded(0.1, 1e6, "nodes this close have a link")] = 250.0
    beacon_loss: A[float, bounded(0, 1, "chance that a neighbour misses a beacon")] = 0.0
    rounds: A[int, bounded(1, 10**6, "cap on an episode; 2,000 per joule if unset")] | None = None
    area: Area = Area()
    mobility: Mobility = Mobility()
    energy: Energy = Energy()
    sink: Sink | None = None

    @classmethod
    def load(cls, source: str | os.PathLike[str] | AdHocScenario) -> AdHocScenario:
        """A preset by name, or a TOML file by path."""
        return source if isinstance(source, cls) else load_file(cls, source, presets())

    def replace(self, changes: Mapping[str, Any] | None = None, /, **tables: Any) -> AdHocScenario:
        """A changed copy: `replace({"energy.battery_j": 2})` or `replace(nodes=200)`."""
        return self.from_dict(merge(self.to_dict(), nest({**(changes or {}), **tables}, {})))

    def with_nodes(self, nodes: int) -> AdHocScenario:
        """Another number of nodes at the same density."""
        stretch = math.sqrt(self.replace(nodes=nodes).nodes / self.nodes)
        area = {"width_m": self.area.width_m * stretch, "depth_m": self.area.depth_m * stretch}
        return self.replace(nodes=nodes, area=area)

    @property
    def max_rounds(self) -> int:
        return self.rounds or min(math.ceil(ROUNDS_PER_J * self.energy.battery_j), 10**6)

    def __post_init__(self) -> None:
        mobility, narrowest_m = self.mobility, min(self.area.width_m, self.area.depth_m)
        if mobility.min_speed_m_per_s > mobility.max_speed_m_per_s:
            raise InputError("mobility.min_speed_m_per_s is above mobility.max_speed_m_per_s")
        if self.area.height_m and mobility.model not in ("gauss_markov", "static"):
            raise InputError(f"area.height_m does not apply to {mobility.model} mobility")
        if mobility.model == "manhattan" and mobility.block_m > narrowest_m:
            raise InputError("mobility.block_m is larger than the area")
        if mobility.model == "groups" and 2 * mobility.group_radius_m + 1 > narrowest_m:
            raise InputError("mobility.group_radius_m leaves a group no room to move in the area")


@cache
def presets() -> dict[str, dict[str, Any]]:
    return read_toml(Path(__file__).with_name("scenarios.toml"))
