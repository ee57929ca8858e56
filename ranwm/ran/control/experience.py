"""The scenarios that a model trained on, and whether another is near enough to trust it there.

A model sees traffic and queues, but not the bandwidth or the GPUs' speed, which it takes to be
those of its training. No test of its inputs can notice such a change, so the scenario is tested.
"""

import math
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from ransim_fast import Scenario, Simulator
from ransim_fast.scenario import PRESETS
from ranwm.ran import variations
from ranwm.ran.control.controller import disclosed

# How many times smaller, and larger, than in training a trait may be. benchmarks/handover.py
# checks them. Past these the shipped planners began to lose to their rules, or were not tried.
LEEWAY = {
    "radio.bandwidth_mhz": (1.15, 1.15),
    "spectral_efficiency": (1.35, 1.35),
    "slices.*.jobs_per_s": (1.5, 3),
    "slices.*.target_mbit_per_s": (1.5, 1.5),  # the shortfall that a model forecasts is from it
    "network.drop_after_deadlines": (3, math.inf),
    "network.lend_idle_share": (1, math.inf),  # lending helps a model that did not count on it
    "edge.job_s": (5, 5),
    "cloud.job_s": (5, 5),
}
# These act through a trait above, or show in the inputs or the prices. Any other must be equal.
FREE_KEYS = (
    *("name", "sites", "bursts", "users.*", "groups.*", "cost.*", "cloud.tenant*"),
    *("network.cells", "network.site_spacing_m", "cloud.round_trip_s"),
    *("control.notice_s", "control.horizon_s", "control.episode_s"),
    *("radio.model", "radio.line_of_sight", "radio.shadowing", "radio.carrier_ghz"),
    *("radio.prbs", "radio.*_dbm", "radio.*efficiency*"),
    "slices.*.target_on_time",
    *(f"slices.*.{key}" for key in ("load", "nominal_jobs_per_s", "weight", "trace*")),
    *(f"slices.*.{key}" for key in ("session_s", "size_spread", "jitter_s", "activity", "spurt_s")),
)
PROBED_CELLS = 96


@dataclass(frozen=True)
class Origin:
    """A scenario that was named to `collect`."""

    scenario: Scenario
    varied: bool  # by `collect --variations`


@dataclass(frozen=True)
class Experience:
    origins: tuple[Origin, ...]
    # Release 0.2.0 stored only a model's first scenario. Of users' others just the names remain.
    names: frozenset[str] = frozenset()

    @classmethod
    def of_data(cls, command: str, scenarios: Sequence[Scenario]) -> Experience:
        """From the command that collected a data set, and its first scenarios."""
        is_varied = _words_after("--variations", command) not in ([], ["0"])
        if not is_varied or not scenarios[0].name.endswith("-0"):
            return cls(tuple(Origin(scenario, False) for scenario in scenarios))
        seed, count = int(_words_after("--seed", command)[0]), len(_scenario_names(command))
        bases = [
            variations.unvaried(own, index, seed)
            for index, own in enumerate(scenarios[: count or 1])
        ]
        return cls(tuple(Origin(base, True) for base in bases))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Experience:
        origins = [Origin(Scenario.from_dict(o["scenario"]), o["varied"]) for o in stored["of"]]
        return cls(tuple(origins), frozenset(stored["names"]))

    @classmethod
    def of_commands(cls, manifest: Mapping[str, Any]) -> Experience:
        """As far as a manifest's first scenario and the commands of its data tell it."""
        commands = [data["command"] for data in manifest["data"]]
        (first,) = cls.of_data(commands[0], [Scenario.from_dict(manifest["scenarios"][0])]).origins
        own = first.scenario.name
        others = {*_scenario_names(command) for command in commands} - {own}
        # From Python, a changed preset goes by the preset's name.
        are_presets = own not in PRESETS or _is_same(Scenario.load(own), first)
        presets = [name for name in PRESETS if name in others and are_presets]
        origins = [first, *(Origin(Scenario.load(name), first.varied) for name in presets)]
        return cls(tuple(origins), frozenset(others - set(PRESETS)))

    @classmethod
    def joined(cls, parts: Sequence[Experience]) -> Experience:
        origins = dict.fromkeys(*part.origins for part in parts)
        return cls(tuple(origins), frozenset(*part.names for part in parts))

    def to_dict(self) -> dict[str, Any]:
        origins = [{"scenario": o.scenario.to_dict(), "varied": o.varied} for o in self.origins]
        return {"of": origins, "names": sorted(self.names)}

    def includes(self, scenario: Scenario) -> bool:
        """Whether the model trained on this very scenario."""
        return scenario.name in self.names or any(_is_same(scenario, o) for o in self.origins)

    def outside_training(self, scenario: Scenario) -> str | None:
        """What sets the scenario too far from all of these for the model to decide in it."""
        if self.includes(scenario) or not all(_too_far(scenario, o) for o in self.origins):
            return None
        return _too_far(scenario, self.origins[0])


@lru_cache(maxsize=256)
def _is_same(scenario: Scenario, origin: Origin) -> bool:
    ignored = {"name", *(f"slices.{name}.target_on_time" for name in scenario.slices)}
    if origin.varied:
        is_sized = scenario.cells <= max(variations.CELL_COUNTS)
        ignored |= {"bursts", "network.cells"} if is_sized else {"bursts"}
    return _differing(scenario, origin.scenario) <= ignored


@lru_cache(maxsize=256)
def _too_far(scenario: Scenario, origin: Origin) -> str | None:
    # Mean efficiency does not sum up a terrain, so no key of one is free.
    terrain = dict(scenario.terrain_keys.items() ^ origin.scenario.terrain_keys.items())
    for key in sorted({*_differing(scenario, origin.scenario), *terrain}):
        if key in terrain or not _matches(key, (*FREE_KEYS, *LEEWAY)):
            return f"its {key} is not that of {origin.scenario.name}"
    now, then = _traits(scenario), _traits(origin.scenario)
    stated = {key for key in now.keys() & then.keys() if None not in (now[key], then[key])}
    for pattern, (smaller, larger) in LEEWAY.items():
        span = variations.LOAD_SPAN if origin.varied and pattern.endswith("jobs_per_s") else 1
        for key in sorted(stated):
            if fnmatchcase(key, pattern) and (
                now[key] * smaller * span < then[key] or now[key] / larger / span > then[key]
            ):
                return f"its {key} is {now[key]:.3g}, and was {then[key]:.3g} in training"
    return None


@lru_cache(maxsize=256)
def _traits(scenario: Scenario) -> dict[str, Any]:
    """Its keys, with the load of each slice and the mean efficiency that all radio keys come to."""
    probe = Simulator(disclosed(scenario), range(math.ceil(PROBED_CELLS / scenario.cells)))
    efficiency = scenario.layout.view(probe.warmup)["spectral_efficiency"].mean()
    site_load = sum(scenario.site_loads) / scenario.cells
    loads = {
        f"slices.{name}.jobs_per_s": item.load * item.nominal_jobs_per_s * site_load
        for name, item in scenario.slices.items()
        if not item.trace
    }
    return dict(_flat(scenario.to_dict())) | loads | {"spectral_efficiency": float(efficiency)}


def _differing(first: Scenario, second: Scenario) -> set[str]:
    def is_close(a: Any, b: Any) -> bool:
        return a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b))

    one, other = (dict(_flat(scenario.portable().to_dict())) for scenario in (first, second))
    return {key for key in one | other if not is_close(one.get(key), other.get(key))}


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _matches(key: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def _words_after(flag: str, command: str) -> list[str]:
    words = shlex.split(command)
    following = words[words.index(flag) + 1 :] if flag in words else []
    return list(takewhile(lambda word: not word.startswith("--"), following))


def _scenario_names(command: str) -> list[str]:
    """A file called like a preset keeps its suffix, and so is not taken for the preset."""
    words = _words_after("--scenario", command)
    return [word if Path(word).stem in PRESETS else word.removesuffix(".toml") for word in words]
