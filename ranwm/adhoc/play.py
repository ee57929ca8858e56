"""Record ad hoc episodes into a page that plays them side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ransim_fast import capacity
from ranwm import seeds
from ranwm.controllers import load_named
from ranwm.play import show
from ranwm.reporting.exports import require_new
from ranwm.reporting.page import rounded, series_of, write_page

if TYPE_CHECKING:
    from ransim_fast.adhoc import AdHocScenario
    from ransim_fast.adhoc.classics import Policy
    from ransim_fast.adhoc.traces import Trace

__all__ = ["play", "show"]
MAX_NODE_ROUNDS = 4_000_000  # each takes about 15 bytes
KEY = [
    ("■", "#D55E00", "head"),
    ("●", "#0072B2", "member"),
    ("▲", "#999999", "unserved"),
    ("×", "#1d2430", "dead"),
    ("◔", "#009E73", "ring: battery"),
    ("—", "#56B4E9", "to its head"),
    ("—", "#c3c9d1", "link"),
]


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
        out: A new file.
        policies: Names or folders.
        scenario: A preset or a TOML file.
        trace: An ns-2, BonnMotion, SUMO FCD or CSV file of the nodes' positions.
        nodes: Another number of nodes, at the same density.
        range_m: Another radio range.
        duration_s: Another cap on the rounds; for a trace, its last move if unset.
        seed: Of the episode.
        trace_units: The trace's units of length and time, such as km,ms; checked if unset.
    """
    from ransim_fast.adhoc.places import load_places
    from ranwm.adhoc.policies import load_policy

    require_new(out)
    loaded = load_named(policies, load_policy)
    (scene, *_), followed = load_places(scenario, trace, nodes, range_m, duration_s, trace_units)
    capacity.refuse_past("node-rounds in one page", scene.nodes * scene.max_rounds, MAX_NODE_ROUNDS)
    positions_m, roles, energy_j = _record(list(loaded.values()), scene, seed, followed)
    full_j = scene.energy.battery_j * (1 + scene.energy.battery_spread)
    charges = np.ceil(10 * energy_j / full_j - 1).clip(0, 9).astype(int).astype(str)
    served = np.isin(roles, ["H", "M"]).sum(-1)

    def chart(title: str, unit: str, values: np.ndarray, digits: int = 0) -> dict[str, Any]:
        series = [
            series_of(name, i, values[:, i], digits, i % 2 == 1) for i, name in enumerate(loaded)
        ]
        return {"title": title, "unit": unit, "series": series}

    charts = [
        chart("Served so far", "rounds per node", served.cumsum(0) / scene.nodes, 1),
        chart("Served", "nodes", served),
        chart("Alive", "nodes", (energy_j > 0).sum(-1)),
        chart("Heads", "nodes", (roles == "H").sum(-1)),
        chart("Mean battery", "J", energy_j.mean(-1), 3),
        chart("Emptiest battery", "J", energy_j.min(-1), 3),
    ]
    maps = [
        {
            "kind": "adhoc",
            "title": name,
            "scene": 0,
            "roles": ["".join(row) for row in roles[:, i]],
            "charges": ["".join(row) for row in charges[:, i]],
            "key": KEY,
        }
        for i, name in enumerate(loaded)
    ]
    extent_m = [0, 0, scene.area.width_m, scene.area.depth_m]
    page = {
        "about": f"Seed {seed}. A round is one second.",
        "pickers": [],
        "scenes": [
            {"extent_m": extent_m, "range_m": scene.range_m, "positions_m": rounded(positions_m, 0)}
        ],
        "maps": maps,
        "views": {"maps": list(range(len(maps))), "charts": charts},
    }
    write_page(Path(out), "player", f"ranwm: cluster heads in {scene.name}", page)
    return {"page": str(out), "bytes": Path(out).stat().st_size}


def _record(
    policies: "list[Policy]", scenario: "AdHocScenario", seed: int, trace: "Trace | None"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions (rounds, nodes, 3), then roles and energy (rounds, policies, nodes)."""
    from ransim_fast.adhoc import AdHocSimulator

    simulators = [AdHocSimulator(scenario, [seed], trace) for _ in policies]
    states = [policy.start(scenario, [seed]) for policy in policies]
    positions_m, roles, energy_j = [], [], []
    while not all(simulator.done for simulator in simulators):
        positions_m.append(simulators[0].network.position_m[0])
        for i, (policy, simulator) in enumerate(zip(policies, simulators, strict=True)):
            now = simulator.network
            heads, states[i] = policy.act(states[i], now)
            cases = [
                heads & now.active,
                simulator.step(heads).served,
                now.active,
                now.energy_j <= 0,
            ]
            roles.append(np.select(cases, list("HMUD"), "A"))
            energy_j.append(now.energy_j)
    shape = (len(positions_m), len(policies), scenario.nodes)
    return np.array(positions_m), np.reshape(roles, shape), np.reshape(energy_j, shape)
