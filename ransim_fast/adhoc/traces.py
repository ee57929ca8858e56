"""A user's own movement, sampled once a second."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ransim_fast.adhoc.scenario import AdHocScenario
from ransim_fast.adhoc.trace_formats import read_paths
from ransim_fast.adhoc.trace_units import NodePath, Units, refuse_unlikely
from ransim_fast.errors import blamed, refuse_past, whole_number

MAX_NODE_SECONDS = 30_000_000


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    position_m: np.ndarray  # (seconds + 1, nodes, 3), from the corner of the box around them
    present: np.ndarray  # (seconds + 1, nodes); a static network has second 0 alone

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        duration_s: int | None = None,
        units: str | None = None,
        range_m: float | None = None,
    ) -> Trace:
        """An ns-2, BonnMotion, SUMO FCD or table file, to its last move by default.

        Units that are not stated are checked against the speeds, and against `range_m` if given.
        """
        with blamed(path):
            paths, known = read_paths(Path(path), Units.parse(units))
            refuse_unlikely(paths, known, range_m)
            if duration_s is None:
                duration_s = _last_second(paths)
            seconds = np.arange(whole_number("duration_s", duration_s, 0, 10**6) + 1)
            refuse_past("node-seconds", len(paths) * len(seconds), MAX_NODE_SECONDS)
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
        rounds = [limit for limit in (scenario.rounds, len(self.present) - 1) if limit]
        return scenario.replace(
            name=self.name,
            category="trace",
            nodes=self.present.shape[1],
            rounds=min(rounds, default=None),
            area={"width_m": width_m, "depth_m": depth_m, "height_m": height_m},
            mobility={"model": "static"},
        )


def _last_second(paths: list[NodePath]) -> int:
    """0 if no node moves, comes or goes."""
    end_s = max(own.points[-1, 0] for own in paths)
    is_still = all(stays is None and not np.ptp(points[:, 1:], 0).any() for points, stays in paths)
    return 0 if is_still else math.ceil(round(end_s, 9))
