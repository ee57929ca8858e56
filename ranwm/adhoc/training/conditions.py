"""The conditions that a policy was trained under, so that results outside them can be marked."""

import math
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from ransim_fast.adhoc import AdHocScenario

MARGIN = 1.25  # a condition may lie this factor outside the trained span


def conditions(scenario: AdHocScenario) -> dict[str, float]:
    """What matters to a policy that sees only its neighbourhood. The number of nodes does not."""
    area, energy, sink = scenario.area, scenario.energy, scenario.sink
    disc = math.pi * scenario.range_m**2 / (area.width_m * area.depth_m)
    sink_m2 = (
        (sink.x_m - area.width_m / 2) ** 2 + (sink.y_m - area.depth_m / 2) ** 2 if sink else 0.0
    )
    amplifier_j_per_m2 = energy.packet_bits * energy.amplifier_j_per_bit_m2
    speed_m_per_s = scenario.mobility.max_speed_m_per_s * (scenario.mobility.model != "static")
    return {
        "neighbours": scenario.nodes * min(disc, 1),
        "ranges_per_s": speed_m_per_s / scenario.range_m,
        "battery_j": energy.battery_j,
        "idle_j": energy.idle_j,
        "head_j": energy.head_j,
        "change_j": energy.change_j,
        "electronics_j": energy.packet_bits * energy.radio_j_per_bit,
        "full_range_j": amplifier_j_per_m2 * scenario.range_m**2,
        "beacon_loss": scenario.beacon_loss,
        "sink_j": amplifier_j_per_m2 * sink_m2,
    }


def spans(scenarios: Iterable[AdHocScenario]) -> dict[str, list[float]]:
    """The least and the greatest value of each condition."""
    rows = [conditions(scenario) for scenario in scenarios]
    return {key: [f(row[key] for row in rows) for f in (min, max)] for key in rows[0]}


# The random scenarios of release 0.2.0, whose manifests give only the command that collected them.
FIRST_MIX: dict[str, Any] = spans([AdHocScenario()]) | {
    "neighbours": [5, 28],
    "ranges_per_s": [0, 0.12],
    "battery_j": [0.5, 2],
    "full_range_j": [2e-4, 3.2e-3],
}


class TrainedOn(NamedTuple):
    spans: Mapping[str, list[float]] | None
    names: tuple[str, ...] = ()  # of the scenarios, where nothing else is known of them

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> TrainedOn:
        if "conditions" in manifest:
            return cls(manifest["conditions"])
        words = shlex.split(manifest["data"]["command"])
        for flag in ("--trace", "--scenario"):
            if flag in words:
                given = takewhile(lambda word: word[:2] != "--", words[words.index(flag) + 1 :])
                return cls(None, tuple(Path(word).stem for word in given))
        return cls(FIRST_MIX)

    def includes(self, scenario: AdHocScenario) -> bool:
        if self.spans is None:
            return Path(scenario.name).stem in self.names
        own = conditions(scenario)
        return all(
            low / MARGIN <= own[key] <= high * MARGIN for key, (low, high) in self.spans.items()
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained:
    """What every learned policy carries beside its `agent`."""

    agent: Any
    seen_seeds: tuple[range, ...] = ()
    trained_on: TrainedOn | None = None

    @property
    def world_model(self) -> Any:
        return self.agent.world_model

    def was_tuned_for(self, scenario: AdHocScenario) -> bool:
        return self.trained_on is not None and self.trained_on.includes(scenario)
