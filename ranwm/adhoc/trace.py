"""Count a mobility trace's nodes and links, to check that it was read as meant."""

from pathlib import Path
from typing import Any

import numpy as np

lazy from ransim_fast.adhoc import AdHocScenario
lazy from ransim_fast.adhoc.network import find_links
lazy from ransim_fast.adhoc.traces import Trace


def trace(
    file: Path,
    /,
    range_m: float = 250.0,
    duration_s: int | None = None,
    trace_units: str | None = None,
) -> dict[str, Any]:
    """Read a trace, sample it each second, and count its links and their changes.

    Args:
        file: An ns-2, BonnMotion, SUMO FCD or CSV file, gzipped or not.
        range_m: Nodes this close have a link.
        duration_s: The last second sampled; that of the trace's last move if unset.
        trace_units: The trace's units of length and time, such as km,ms; checked if unset.
    """
    ranges_m = np.array([AdHocScenario().replace(range_m=range_m).range_m])
    loaded = Trace.load(file, duration_s, trace_units, range_m)
    links = (
        find_links(x[None], here[None], ranges_m)
        for x, here in zip(loaded.position_m, loaded.present, strict=True)
    )
    before = initial = next(links)
    changes = 0
    for after in links:
        changes += before.differing(after)
        before = after
    return {
        "nodes": loaded.present.shape[1],
        "duration_s": len(loaded.present) - 1,
        "size_m": loaded.position_m.max((0, 1)).tolist(),
        "initial_links": len(initial.neighbour) // 2,
        "link_changes": changes,
    }


def show(result: dict[str, Any]) -> None:
    size = " × ".join(f"{metres:.0f}" for metres in result["size_m"])
    moving = f"over {result['duration_s']} s" if result["duration_s"] else "that never move"
    print(f"{result['nodes']} nodes {moving}, within {size} m")
    print(f"{result['initial_links']} links at first, and {result['link_changes']} changes")
