"""Records policies on the same movement, and makes the page that plays them side by side."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.classics import Policy
from ransim_fast.adhoc.traces import Trace
from ransim_fast.errors import refuse_past
from ranwm.adhoc.comparison import marks
from ranwm.adhoc.glossary import terms_with
from ranwm.adhoc.reports import policy_table, verdict
from ranwm.reporting.marks import footnotes, labels, short_names
from ranwm.reporting.player import Chart, Run, Scene, Summary, compared, player_page, rounded_m
from ranwm.runtime import seeds

MAX_NODE_ROUNDS = 4_000_000  # each takes about 20 bytes
# A node's role is a letter, and its charge a digit for its tenth of a full battery, or EMPTY.
HEAD, MEMBER, UNSERVED, INACTIVE, EMPTY = "HMU-x"
GIST = (
    "A round is one second. A living node is served if it is a cluster head or within range of "
    "one. Heads drain faster, so a policy must pass the role around."
)
KEY = [
    ("■", "vermilion", "head"),
    ("●", "blue", "member"),
    ("▲", "wine", "unserved"),
    ("×", "ink", "dead after the round"),
    ("◔", "green", "ring: battery"),
    ("—", "blue", "to its head"),
    ("—", "grey", "link"),
]


class Tape(NamedTuple):
    positions_m: np.ndarray  # (rounds, nodes, 3)
    roles: np.ndarray  # (policies, rounds, nodes), during each round
    energy_j: np.ndarray  # likewise, after it
    metrics: list[dict[str, float]]  # of each policy


def recorded_page(
    policies: Mapping[str, Policy],
    scenario: AdHocScenario,
    seed: int,
    trace: Trace | None,
    about: str,
) -> bytes:
    paired, node_rounds = seeds.episode_seeds(seed, 1), scenario.nodes * scenario.max_rounds
    refuse_past("node-rounds in one page", node_rounds, MAX_NODE_ROUNDS)
    tape = _record(list(policies.values()), scenario, seed, trace)
    rows: dict[str, Any] = {
        name: metrics | marks(policy, [scenario], paired)
        for (name, policy), metrics in zip(policies.items(), tape.metrics, strict=True)
    }
    summary = Summary(
        verdict(rows, f"In this episode (seed {seed})") + " Another seed may differ.",
        footnotes(rows),
        [policy_table(f"{about}: the episode of seed {seed}", rows)],
    )
    full_j = scenario.energy.battery_j * (1 + scenario.energy.battery_spread)
    tenths = np.ceil(10 * tape.energy_j / full_j - 1).clip(0, 9).astype(int).astype("U1")
    charges = np.where(tape.energy_j > 0, tenths, EMPTY)
    runs = [
        Run(name, {"roles": [*map("".join, roles)], "charges": [*map("".join, charged)]})
        for name, roles, charged in zip(
            short_names(rows).values(), tape.roles, charges, strict=True
        )
    ]
    across_m = min(scenario.area.width_m, scenario.area.depth_m, 4 * scenario.range_m)
    ground = {
        "extent_m": [0, 0, scenario.area.width_m, scenario.area.depth_m],
        "range_m": scenario.range_m,
        "positions_m": rounded_m(tape.positions_m, across_m),
    }
    charts = _charts(tape, list(labels(rows).values()))
    scene = Scene(
        about,
        seed,
        summary,
        [f"{scenario.nodes:,} nodes"],
        [charts],
        runs,
        ground,
        KEY,
        clock="round {}",
        time_label="round",
    )
    title, painter = f"Cluster heads in {about}", files("ranwm.adhoc") / "map.js"
    return player_page(title, GIST, [scene], terms_with(policies), painter, side_by_side=True)


def _charts(tape: Tape, names: list[str]) -> list[Chart]:
    def chart(title: str, unit: str, by_policy: np.ndarray, digits: int | None = None) -> Chart:
        return Chart(title, unit, compared(dict(zip(names, by_policy, strict=True)), digits))

    served = np.isin(tape.roles, [HEAD, MEMBER])
    return [
        chart("Served so far", "rounds per node", served.mean(-1).cumsum(-1), 1),
        chart("Served in the round", "nodes", served.sum(-1)),
        chart("Alive after the round", "nodes", (tape.energy_j > 0).sum(-1)),
        chart("Heads in the round", "nodes", (tape.roles == HEAD).sum(-1)),
        chart("Mean battery", "J", tape.energy_j.mean(-1)),
        chart("Emptiest battery", "J", tape.energy_j.min(-1)),
    ]


def _record(
    policies: list[Policy], scenario: AdHocScenario, seed: int, trace: Trace | None
) -> Tape:
    simulators = [AdHocSimulator(scenario, [seed], trace) for _ in policies]
    states = [policy.start(scenario, [seed]) for policy in policies]
    positions_m, roles, energy_j = [], [], []
    while not all(simulator.done for simulator in simulators):
        positions_m.append(simulators[0].network.position_m[0])
        for i, (policy, simulator) in enumerate(zip(policies, simulators, strict=True)):
            now = simulator.network
            heads, states[i] = policy.act(states[i], now)
            cases = [np.logical_and(heads, now.active), simulator.step(heads).served, now.active]
            roles.append(np.select(cases, [HEAD, MEMBER, UNSERVED], INACTIVE))
            energy_j.append(simulator.network.energy_j)
    shape = (len(positions_m), len(policies), scenario.nodes)
    return Tape(
        np.array(positions_m),
        np.reshape(roles, shape).swapaxes(0, 1),
        np.reshape(energy_j, shape).swapaxes(0, 1),
        [{key: own.item() for key, own in each.metrics().items()} for each in simulators],
    )
