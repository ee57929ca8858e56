"""A user's own movement, sampled once a second."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ransim_fast import capacity
from ransim_fast.adhoc.scenario import AdHocScenario
from ransim_fast.adhoc.trace_formats import read_paths
from ransim_fast.errors import InputError, whole_number

MAX_NODE_SECONDS = 30_000_000


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    position_m: np.ndarray  # (seconds + 1, nodes, 3), from the corner of the box around them
    present: np.ndarray  # (seconds + 1, nodes)

    @classmethod
    def load(cls, path: str | os.PathLike[str], duration_s: int | None = None) -> Trace:
        """An ns-2, BonnMotion or SUMO FCD file, gzipped or not. To its last move by default."""
        try:
            paths = read_paths(Path(path))
            if duration_s is None:
                duration_s = max(1, math.ceil(max(own.points[-1, 0] for own in paths)))
            seconds = np.arange(whole_number("duration_s", duration_s, 0, 10**6) + 1)
            capacity.refuse_past("node-seconds", len(paths) * len(seconds), MAX_NODE_SECONDS)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        position_m = np.empty((len(seconds), len(paths), 3))
        present = np.ones(position_m.shape[:2], bool)
        for node, (points, stays) in enumerate(paths):
            for axis in range(3):
                position_m[:, node, axis] = np.interp(seconds, points[:, 0], points[:, 1 + axis])
            if stays is not None:
                present[:, node] = ((seconds >= stays[:, :1]) & (seconds <= stays[:, 1:])).any(0)
        return cls(Path(path).name, position_m - position_m.min((0, 1)), present)

    def at(self, second: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        second = np.minimum(second, len(self.present) - 1)
        return self.position_m[second], self.present[second]

    def fitted(self, scenario: AdHocScenario) -> AdHocScenario:
        """The scenario's range and batteries, on this trace's nodes, area and length."""
        width_m, depth_m, height_m = self.position_m.max((0, 1)).clip((1, 1, 0), (1e6, 1e6, 1e5))
        seconds = max(1, len(self.present) - 1)
        return scenario.replace(
            name=self.name,
            category="trace",
            nodes=self.present.shape[1],
            rounds=min(scenario.rounds or seconds, seconds),
            area={"width_m": width_m, "depth_m": depth_m, "height_m": height_m},
            mobility={"model": "static"},
        )
