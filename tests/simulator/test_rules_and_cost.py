import numpy as np
import pytest
from helpers import NOMINAL, hold, random_theta

from ransim_fast import Simulator, cost


def flat(xr_sessions, **changes):
    """One cell of 40 Mbit/s, with steady XR of 5.4 Mbit/s a session and no other traffic."""
    burst = {"slice": "xr", "cell": 0, "start_s": 10, "duration_s": 99, "sessions": xr_sessions}
    return NOMINAL.replace(
        network={"cells": 1},
        radio={"min_efficiency": 2, "max_efficiency": 2, "nominal_efficiency": 2},
        cloud={"tenants": 6, "tenants_vary": False},
        groups={"count": 0},
        bursts=[burst | changes],
        slices={name: {"load": 0, "size_spread": 0} for name in NOMINAL.slices},
    )


def last_command(fields):
    names = ("xr_share", "ai_share", "voice_share", "offload", "power_db")
    return [fields[f"pending.{name}"][0, -1, 0] for name in names]


def test_queue_rule_follows_its_formula():
    fields = hold(Simulator(flat(2), [0]), [-8, 8, 7, 2, 1, -6, 0.9], 20)
    load, ai_part = 10.8 / 40, 1 / (1 + np.exp(-1))
    offload = 1 / (1 + np.exp(-(1 - 0.075 * 2 - 2 * 0.04)))
    rest = 1 - 2 * load
    expected = [2 * load, rest * ai_part, rest * (1 - ai_part), offload, -6 * (1 - load / 0.9)]
    assert last_command(fields) == pytest.approx(expected, rel=1e-3)


def test_lookahead_rule_makes_room_before_a_group_starts():
    theta = [1.5, 0.2, 0.05, 0.1, 0, -8, 1]
    fields = hold(Simulator(flat(2, announced=True), [0], "lookahead"), theta, 20)
    wanted = 1.5 * 10.8 / 40 + 0.2
    assert fields["effective.xr_share"][0, 8:14, 0] == pytest.approx(
        [0.2] * 2 + [wanted] * 4, rel=1e-3
    )
    assert last_command(fields)[1:3] == pytest.approx([0.95 - wanted, 0.05], rel=1e-3)
    assert last_command(fields)[4] == pytest.approx(-8 * (1 - 10.8 / 40), rel=1e-3)
    crowded = hold(Simulator(flat(9), [0], "lookahead"), theta, 20)
    assert last_command(crowded)[:3] == pytest.approx([0.85, 0.1, 0.05], rel=1e-3)


def test_shifting_every_queue_weight_changes_nothing():
    simulator = Simulator(NOMINAL, [0])
    theta = np.float32([7, 8, 5, 1, 0, -3, 0.5])
    centred = simulator.rule.centred(theta)
    assert centred.tolist() == [0.5, 1.5, -1.5, 1, 0, -3, 0.5]
    a, b = (hold(simulator.fork(), t, 3)["pending.xr_share"] for t in (theta, centred))
    np.testing.assert_allclose(a, b, rtol=1e-4)


def test_per_cell_theta_reaches_each_cell():
    theta = [[0.1 * cell, 0.2, 0.3, 0.4, -cell] for cell in range(3)]
    fields = hold(Simulator(NOMINAL, [0], "direct"), theta, 1)
    assert fields["pending.power_db"][0, 0].tolist() == [0, -1, -2]


def test_the_default_layout_is_the_studys():
    names = NOMINAL.field_names
    assert (len(names), len(set(names))) == (125, 125)
    assert names[:2] == ["cell0.xr.arrivals", "cell0.xr.arrived_mbit"]
    assert names[-3:] == ["cell2.pending.power_db", "cloud.jobs", "cloud.wait_s"]
    assert sum(field.role == "target" for field in NOMINAL.layout.cell_fields) == 31


def row(**values):
    observed = np.zeros(125)
    for name, value in values.items():
        observed[NOMINAL.field_names.index(name)] = value
    return observed


def test_stage_cost_by_hand():
    values = {"cell0.xr.late": 16, "cell2.xr.dropped": 32, "cell1.ai.late": 7, "cell1.energy": 0.6}
    parts = cost.stage_cost(NOMINAL, row(**values, **{"cell2.cloud_done": 5}))
    assert parts["xr"] == pytest.approx([0.02, 0, 0.04])
    totals = {name: part.sum() for name, part in parts.items()}
    assert totals == pytest.approx(
        {"xr": 0.06, "ai": 0.25 / 3, "voice": 0, "energy": 0.02, "cloud": 0.01}
    )


def test_terminal_charge_by_hand():
    values = {
        "cell0.ai.queue_mbit": 1,
        "cell0.edge_jobs": 2,
        "cloud.jobs": 3,
        "cell0.ai.on_time": 10,
    }
    charge = cost.terminal_charge(NOMINAL, row(**values, **{"cell1.xr.queue_mbit": 6}))
    assert charge["ai"][0] == pytest.approx(0.25 / 21 * 4 * 0.4 / (0.4 + 0.4))
    assert charge["xr"] == pytest.approx([0, 0.6 / 480 * 100, 0])  # never served: all are charged


def test_step_charges_the_stage_cost_and_no_more():
    simulator = Simulator(NOMINAL.replace(network={"cells": 7}), [0, 1])
    observations, costs = simulator.run(random_theta(simulator, 10))
    expected = sum(cost.stage_cost(simulator.scenario, observations).values()).sum(-1)
    np.testing.assert_allclose(costs, expected, rtol=1e-5)
