"""Record ad hoc episodes into a page that plays them side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ranwm.adhoc.compiling import noting_compilation
from ranwm.reporting.player import saved, show
from ranwm.reporting.report import changed, with_changes
from ranwm.runtime import seeds
from ranwm.runtime.sources import load_named
lazy from ransim_fast.adhoc.selection import select_scenarios
lazy from ranwm.adhoc.player import recorded_page
lazy from ranwm.adhoc.policies import load_policy

__all__ = ["play", "show"]


@noting_compilation
def play(
    out: Path,
    policies: Sequence[str] = ("wm-cluster", "lowest-id"),
    scenario: str = "manet",
    trace: Path | None = None,
    nodes: int | None = None,
    range_m: float | None = None,
    duration_s: int | None = None,
    seed: int = seeds.EVALUATION,
    trace_units: str | None = None,
) -> dict[str, Any]:
    """Write one HTML file that plays the same movement under each policy, offline.

    Args:
        out: A new .html file.
        policies: Names or folders.
        scenario: A preset or a TOML file.
        trace: An ns-2, BonnMotion, SUMO FCD or CSV file of the nodes' positions.
        nodes: Another number of nodes, at the same density.
        range_m: Another radio range.
        duration_s: Another cap on the rounds; for a trace, its last move if unset.
        seed: Of the episode.
        trace_units: The trace's units of length and time, such as km,ms; checked if unset.
    """

    def record() -> bytes:
        loaded = load_named(policies, load_policy)
        scenes, followed = select_scenarios(
            scenario, trace, nodes, range_m, duration_s, trace_units
        )
        sizes = changed(nodes=nodes, range_m=range_m, duration_s=duration_s)
        about = with_changes(scenes[0].name, sizes | changed(trace_units=trace_units))
        return recorded_page(loaded, scenes[0], seed, followed, about)

    return saved(out, record)
