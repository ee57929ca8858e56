import numpy as np
import pytest

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.beacons import Channel, Distributed, Radio, audible_links
from ransim_fast.adhoc.classics import Dmac
from ranwm.adhoc.policies import run_policy

LOSSY = AdHocScenario.load("wsn").replace(beacon_loss=0.2)


def pairs(senders, receivers):
    return set(zip(senders.tolist(), receivers.tolist(), strict=True))


def test_a_fifth_is_lost_and_the_table_keeps_the_latest_message():
    network, channel = AdHocSimulator(LOSSY, [1, 2]).network, Channel.of([LOSSY] * 2, [1, 2], 2)
    last_heard = {}
    for now in range(12):
        radio = Radio(channel, network)
        heard = radio.broadcast(np.column_stack([np.arange(200), np.full(200, now)]))
        channel, fresh = radio.close(), heard.age_rounds == 0
        last_heard |= dict.fromkeys(pairs(heard.sender[fresh], heard.receiver[fresh]), now)
        assert fresh.sum() / len(network.links.neighbour) == pytest.approx(0.8, abs=0.03)
        table = [
            ((s, r), t) for (s, t), r in zip(heard.message.tolist(), heard.receiver, strict=True)
        ]
        assert sorted(table) == sorted((k, t) for k, t in last_heard.items() if t >= now - 2)
    assert set(last_heard) == pairs(network.links.node, network.links.neighbour)


def test_the_classics_hear_the_same_beacons():
    network, channel = AdHocSimulator(LOSSY, [1]).network, Channel.of([LOSSY], [1], 0)
    radio = Radio(channel, network)
    three = [radio.broadcast(np.zeros(100)) for _ in range(3)]
    audible = audible_links(channel, network.links)
    assert pairs(audible.node, audible.neighbour) == set().union(
        *(pairs(heard.sender, heard.receiver) for heard in three)
    )
    assert len(audible.neighbour) < len(network.links.neighbour)
    with pytest.raises(InputError, match="at most 3 beacons"):
        radio.broadcast(np.zeros(100))
    with pytest.raises(InputError, match="at most 40 bytes"):
        Radio(channel, network).broadcast(np.zeros((100, 6)))


def test_a_timeout_spares_a_classic_needless_elections():
    scenario = LOSSY.replace(beacon_loss=0.5, rounds=60)
    hasty, patient = (run_policy(Dmac(timeout_rounds=t), scenario, [0]) for t in (0, 3))
    assert hasty["changes"] > 4 * patient["changes"]


class Fullest(Distributed):
    """A node stands if it hears no fuller battery."""

    def decide(self, memory, nodes, radio):
        heard, fullest_j = radio.broadcast(nodes.battery_j), np.zeros(len(nodes.head))
        np.maximum.at(fullest_j, heard.receiver, heard.message)
        return nodes.battery_j > fullest_j, nodes.served


def test_a_users_distributed_policy():
    scenario, policy = AdHocScenario.load("manet-mixed"), Fullest()
    simulator = AdHocSimulator(scenario, [0])
    network, links = simulator.network, simulator.network.links
    heads, state = policy.act(policy.start(scenario, [0]), network)
    beaten = links.node[network.energy_j[0, links.node] < network.energy_j[0, links.neighbour]]
    assert set(np.flatnonzero(~heads)) == set(beaten)
    served = simulator.step(heads).served
    np.testing.assert_array_equal(policy.act(state, simulator.network)[1].memory, served[0])
    assert not served.all()
    deaf = state._replace(channel=Channel.of([scenario.replace(beacon_loss=1)], [0], 0))
    assert policy.act(deaf, network)[0].all()
