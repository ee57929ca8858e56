"""A round of the savings protocol: hello, status, offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.adhoc import energy
from ransim_fast.adhoc.beacons import Distributed, Nodes, Radio
from ransim_fast.adhoc.savings import offers, prices
from ransim_fast.adhoc.savings.records import HELLO, INPUTS, OFFER, OWN, STATUS
from ransim_fast.adhoc.scenario import AdHocScenario

INPUT_LIMIT = 4.0


class Reckoning(NamedTuple):
    """Where the nodes stand after two beacons."""

    own: np.ndarray
    draft: np.ndarray  # of each one's offer
    inputs: np.ndarray  # (flat nodes, fields of INPUTS)


@dataclass(frozen=True)
class Savings(Distributed):
    """Each node offers to change role whenever its reckoned saving is above zero."""

    connectivity: float = 0.91
    timeout_rounds: int = 2
    steepness: float = 0.8  # how fast a node's energy grows dear as its battery falls behind

    def begin(self, scenarios: Sequence[AdHocScenario], seeds: np.ndarray) -> np.ndarray:
        own, charges = np.zeros(len(scenarios), OWN), energy.charges_of(scenarios)
        for name in ("change_j", "send_j", "send_j_per_m2", "member_j"):
            own[name] = charges[name]
        own["asked"], own["range_m"] = self.connectivity, [s.range_m for s in scenarios]
        own["steepness"] = self.steepness
        return own.repeat(scenarios[0].nodes)

    def decide(self, memory: Any, nodes: Nodes, radio: Radio) -> tuple[np.ndarray, Any]:
        reckoning = reckon(memory, nodes, radio)
        return conclude(reckoning, reckoning.own["saving"], nodes, radio), reckoning.own


def reckon(own: np.ndarray, nodes: Nodes, radio: Radio) -> Reckoning:
    """Exchange the first two beacons, and work out what each change of role would save."""
    count, own = len(own), own.view(np.uint8).copy().view(OWN)  # as bytes, for speed
    hello, status, draft, inputs = (np.zeros(count, t) for t in (HELLO, STATUS, OFFER, INPUTS))
    prices.write_hellos(own, nodes, hello)
    hellos = radio.broadcast(hello)
    prices.write_statuses(own, nodes, hellos, status, inputs)
    offers.weigh(own, nodes, hellos, radio.broadcast(status), np.zeros(count + 1), draft, inputs)
    table = inputs.view(np.float32).reshape(count, -1)
    return Reckoning(own, draft, table.clip(-INPUT_LIMIT, INPUT_LIMIT, out=table))


def conclude(reckoning: Reckoning, margin: np.ndarray, nodes: Nodes, radio: Radio) -> np.ndarray:
    """Nodes with a margin above zero offer to change role. Returns the heads that result."""
    own, draft, _ = reckoning
    offers.write_offers(own, nodes.active, np.ascontiguousarray(margin, np.float32), draft)
    heads = nodes.head.copy()
    offers.settle(own, radio.broadcast(draft), heads)
    return heads
