"""The users and arrivals that our engine draws for a seed, dealt to a pool of ns-3's UEs.

A UE belongs to one cell. It serves a user from a tick before the user appears there, so that its
CQI is ready, until the user's last job there must be gone. A handover is a change of UE.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario
from ransim_fast.engine.config import engine_for
from ransim_fast.engine.records import ARRIVAL_RECORD, USER_RECORD
from ransim_fast.rules import Rule
from ransim_fast.scenario import WARMUP_S, ticks

SETTLING_TICKS = 2  # for a UE's last blocks to arrive or be lost


class Tick(NamedTuple):
    users: np.ndarray  # USER_RECORD
    arrivals: np.ndarray  # ARRIVAL_RECORD, in time order
    gains: np.ndarray  # (user slots, cells)
    observation: np.ndarray  # of which only the exogenous fields count


@dataclass
class Stay:
    """One user's time in one cell. Ticks count from the start of warm-up."""

    slot: int
    cell: int
    slice: int
    first: int
    last: int
    released: int = 0  # the tick at whose start its UE is free again
    ue: int = -1


@dataclass
class Tape:
    ticks: list[Tick]
    stays: list[Stay]
    pools: list[int] = field(default_factory=list)  # UEs in each cell


def episode_ticks(scenario: Scenario) -> int:
    return ticks(WARMUP_S) + scenario.episode_steps * scenario.period_ticks


def record(scenario: Scenario, seed: int) -> Tape:
    drawn = list(_draw(scenario, seed))
    tape = Tape(drawn, _stays(drawn))
    drops = scenario.network.drop_after_deadlines
    draining = [
        0 if item.kind == "full_buffer" else ticks(item.deadline_s * drops)
        for item in scenario.slices.values()
    ]
    for stay in tape.stays:
        stay.released = stay.last + 1 + draining[stay.slice] + SETTLING_TICKS
    for cell in range(scenario.cells):
        own = [stay for stay in tape.stays if stay.cell == cell]
        tape.pools.append(_deal(own, first_ue=sum(tape.pools)))
    return tape


def _draw(scenario: Scenario, seed: int) -> Iterator[Tick]:
    """A `Simulator` begins after warm-up, which ns-3 must live through too."""
    engine, rule = engine_for(scenario), Rule.named("queue", scenario)
    state = np.zeros((1, engine.state_bytes), np.uint8)
    engine.reset(state, np.array([seed], np.uint64))
    theta = np.tile(rule.default, (1, 1, scenario.cells, 1))
    for _ in range(episode_ticks(scenario)):
        observation = np.zeros((1, 1, scenario.layout.width), np.float32)
        engine.run(state, rule.address, theta, 1, observation)
        listed, gains = engine.last_tick(state[0])
        arrivals = np.sort(np.array(listed, ARRIVAL_RECORD), order="arrival_s")
        yield Tick(
            np.array(engine.users(state[0]), USER_RECORD), arrivals, gains, observation[0, 0]
        )


def identities(records: np.ndarray) -> list[tuple[int, int, int]]:
    return records[["slot", "cell", "slice"]].tolist()


def _stays(drawn: list[Tick]) -> list[Stay]:
    stays: list[Stay] = []
    latest: dict[tuple[int, int, int], Stay] = {}
    for index, tick in enumerate(drawn):
        for user in sorted({*identities(tick.users), *identities(tick.arrivals)}):
            if user not in latest or latest[user].last < index - 1:
                latest[user] = Stay(*user, first=index, last=index)
                stays.append(latest[user])
            latest[user].last = index
    return stays


def _deal(stays: list[Stay], first_ue: int) -> int:
    """Give each stay of a cell the first UE that is free, and return how many that takes."""
    free_from: list[int] = []
    for stay in stays:
        ue = next((i for i, tick in enumerate(free_from) if tick < stay.first), len(free_from))
        free_from[ue : ue + 1] = [stay.released]
        stay.ue = first_ue + ue
    return len(free_from)
