"""What a real node knows: its own battery, and the beacons that it hears from its neighbours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.adhoc import energy
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.kernel import kernel, mix, uniform
from ransim_fast.adhoc.network import Links, Network
from ransim_fast.adhoc.scenario import AdHocScenario
from ransim_fast.errors import InputError

BEACONS_IN_A_ROUND = 3
MAX_BEACON_BYTES = 40
LOSS_DRAWS = 3


class Nodes(NamedTuple):
    """What each node knows of itself. Arrays are over flat nodes: (episodes × nodes,)."""

    battery_j: np.ndarray
    head: np.ndarray  # in the last round
    active: np.ndarray
    served: np.ndarray  # in the last round, which its battery shows: it paid to send a packet
    backhaul_j: np.ndarray  # its cost of a round as a head, with the packet to any sink

    @classmethod
    def of(cls, network: Network, served: np.ndarray, charges: np.ndarray) -> Nodes:
        own = (network.energy_j, network.head, network.active, served)
        backhaul_j = energy.backhaul_j(charges, network.position_m)
        return cls(*(array.ravel() for array in (*own, backhaul_j)))


class Heard(NamedTuple):
    """Neighbour tables for one of the round's beacons: the latest message from each sender."""

    first: np.ndarray  # node u's entries are first[u] to first[u + 1]
    row: np.ndarray  # of each entry's message in `sent`
    distance_m: np.ndarray  # when it was heard, as signal strength tells it
    sent: np.ndarray  # every node's message of this round, then of the last, and so on

    @property
    def receiver(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @property
    def sender(self) -> np.ndarray:
        return self.row % (len(self.first) - 1)

    @property
    def age_rounds(self) -> np.ndarray:
        return self.row // (len(self.first) - 1)

    @property
    def message(self) -> np.ndarray:
        return self.sent[self.row]


class Channel(NamedTuple):
    """The air between the nodes of a batch, as it stands between two rounds."""

    seeds: np.ndarray
    loss: np.ndarray  # by episode
    timeout_rounds: int  # a missed beacon leaves the sender's last one in the table for this long
    round: int = 0
    tables: tuple[Heard, ...] = ()

    @classmethod
    def of(
        cls, scenarios: Sequence[AdHocScenario], seeds: Sequence[int], timeout_rounds: int
    ) -> Channel:
        loss = np.array([scenario.beacon_loss for scenario in scenarios], float)
        return cls(np.array(seeds, np.uint64), loss, timeout_rounds)


class Radio:
    """One round's use of the channel."""

    def __init__(self, channel: Channel, network: Network) -> None:
        self._channel, self._network = channel, network
        self._tables: list[Heard] = []

    def broadcast(self, messages: np.ndarray) -> Heard:
        """Every active node sends its row of `messages` to all within range."""
        channel, active, slot = self._channel, self._network.active.ravel(), len(self._tables)
        if slot == BEACONS_IN_A_ROUND:
            raise InputError(f"a node may send at most {BEACONS_IN_A_ROUND} beacons a round")
        if len(messages) != len(active) or messages.nbytes > MAX_BEACON_BYTES * len(active):
            raise InputError(
                f"a beacon is a row of at most {MAX_BEACON_BYTES} bytes for each of {len(active)} "
                f"nodes, not shape {messages.shape} of {messages.dtype}"
            )
        links = self._network.links
        if not channel.loss.any():  # silence then means that the neighbour has gone
            heard = Heard(*links, messages)
        else:
            heard = self._with_loss(messages, slot)
        self._tables.append(heard)
        return heard

    def _with_loss(self, messages: np.ndarray, slot: int) -> Heard:
        channel, links, active = self._channel, self._network.links, self._network.active.ravel()
        nothing = Heard(0 * links.first, links.neighbour, links.distance_m, messages[:0])
        old = channel.tables[slot] if slot < len(channel.tables) else nothing
        if (old.sent.dtype, old.sent.shape[1:]) != (messages.dtype, messages.shape[1:]):
            raise InputError(f"beacon {slot + 1} must keep its type and shape from round to round")
        kept = old.sent[: channel.timeout_rounds * len(active)]
        room = len(links.neighbour) + old.first[-1] + 1
        new = Links(
            np.zeros_like(links.first), np.empty(room, np.int32), np.empty(room, np.float32)
        )
        _receive(
            links,
            Links(old.first, old.row, old.distance_m),
            len(kept),
            active,
            (channel.seeds, channel.loss, BEACONS_IN_A_ROUND * channel.round + slot),
            np.full(len(active), -1, np.int32),
            new,
        )
        # Joined as bytes, which is many times quicker than field by field.
        sent = np.concatenate([np.ascontiguousarray(x).view(np.uint8) for x in (messages, kept)])
        count = new.first[-1]
        return Heard(
            new.first, new.neighbour[:count], new.distance_m[:count], sent.view(messages.dtype)
        )

    def close(self) -> Channel:
        """The channel for the next round."""
        return self._channel._replace(round=self._channel.round + 1, tables=tuple(self._tables))


@kernel
def _receive(
    links: Links,
    old: Links,
    rows_kept: int,
    active: np.ndarray,
    draws: tuple[np.ndarray, np.ndarray, int],
    heard_by: np.ndarray,
    new: Links,
) -> None:
    """Each beacon is lost at each receiver on its own. Draws do not depend on the policy."""
    seeds, loss, moment = draws
    total, nodes, count = len(active), len(active) // len(seeds), 0
    for u in range(total):
        e = u // nodes
        key = mix(mix(mix(seeds[e], 0), LOSS_DRAWS), moment)
        for k in range(links.first[u], links.first[u + 1]):
            v = links.neighbour[k]
            arrives = uniform(key, (u - e * nodes) * nodes + v - e * nodes) >= loss[e]
            new.neighbour[count], new.distance_m[count] = v, links.distance_m[k]
            heard_by[v] = u if arrives else -1
            count += arrives
        if active[u] and loss[e] > 0:
            for k in range(old.first[u], old.first[u + 1]):
                row = old.neighbour[k]
                new.neighbour[count], new.distance_m[count] = row + total, old.distance_m[k]
                count += (row < rows_kept) & (heard_by[np.uint32(row) % np.uint32(total)] != u)
        new.first[u + 1] = count


def audible_links(channel: Channel, links: Links) -> Links:
    """The links over which at least one of this round's beacons arrives, listed by sender."""
    arrives = np.empty(len(links.neighbour), bool)
    _mark_audible(links, channel.seeds, channel.loss, BEACONS_IN_A_ROUND * channel.round, arrives)
    kept_before = np.zeros(len(arrives) + 1, np.int32)
    arrives.cumsum(out=kept_before[1:])
    return Links(kept_before[links.first], links.neighbour[arrives], links.distance_m[arrives])


@kernel
def _mark_audible(
    links: Links, seeds: np.ndarray, loss: np.ndarray, moment: int, arrives: np.ndarray
) -> None:
    nodes = (len(links.first) - 1) // len(seeds)
    for u in range(len(links.first) - 1):
        e = u // nodes
        key = mix(mix(seeds[e], 0), LOSS_DRAWS)
        for k in range(links.first[u], links.first[u + 1]):
            pair = (links.neighbour[k] - e * nodes) * nodes + u - e * nodes
            arrives[k] = False
            for slot in range(BEACONS_IN_A_ROUND):
                arrives[k] |= uniform(mix(key, moment + slot), pair) >= loss[e]


class Running(NamedTuple):
    """The state of a distributed policy. Only `memory` is the nodes' own."""

    memory: Any
    channel: Channel
    charges: np.ndarray
    last: tuple[Links, np.ndarray] | None = None  # the last round's links and heads


class Distributed:
    """A policy that a real node could run. Subclasses write `begin` and `decide`."""

    timeout_rounds = 0

    def begin(self, scenarios: Sequence[AdHocScenario], seeds: np.ndarray) -> Any:
        """The nodes' memory before the first round. There is a scenario for each seed."""
        return None

    def decide(self, memory: Any, nodes: Nodes, radio: Radio) -> tuple[np.ndarray, Any]:
        """This round's heads, over flat nodes, and the next memory."""
        raise NotImplementedError

    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Running:
        return self.start_each([scenario] * len(seeds), seeds)

    def start_each(self, scenarios: Sequence[AdHocScenario], seeds: Sequence[int]) -> Running:
        """As `start`, with a scenario for each seed."""
        channel = Channel.of(scenarios, seeds, self.timeout_rounds)
        return Running(self.begin(scenarios, channel.seeds), channel, energy.charges_of(scenarios))

    def act(self, state: Running, network: Network) -> tuple[np.ndarray, Running]:
        served = network.active
        if state.last:  # the network says who really were heads, except for those that have gone
            links, chosen = state.last
            served = coverage(links, np.where(network.active, network.head, chosen).ravel())
        radio, nodes = Radio(state.channel, network), Nodes.of(network, served, state.charges)
        heads, memory = self.decide(state.memory, nodes, radio)
        heads = np.asarray(heads, bool).reshape(network.head.shape) & network.active
        return heads, Running(memory, radio.close(), state.charges, (network.links, heads))
