"""Tiny samples that release 0.3.0 stored give what that release computed from them."""

import json
from pathlib import Path

import numpy as np
import pytest

import ranwm
from ransim_fast import Scenario, Simulator
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc.policies import load_policy
from ranwm.logs.whatif import whatif

SAMPLES = Path(__file__).parent / "stored" / "0.3.0"
SCENARIO = Scenario.load(SAMPLES / "dear.toml")  # which the model was adapted to


def thetas(name):
    return ranwm.run_episodes(SAMPLES / name, SCENARIO, [0]).actions[0, :3]


def adapted_forecast():
    loop = ranwm.Loop(SAMPLES / "adapted", SCENARIO)
    for row in Simulator(SCENARIO, [0]).warmup[0]:
        loop.step(SCENARIO.layout.view(row))
    return list(loop.forecast(["xr.late", "utilization"]).values())


def heads():
    scenario = AdHocScenario.load("manet").with_nodes(20).replace(beacon_loss=0.2)
    policy, simulator = load_policy(SAMPLES / "beacon-policy"), AdHocSimulator(scenario, [0])
    state, rounds = policy.start(scenario, [0]), []
    for _ in range(40):
        chosen, state = policy.act(state, simulator.network)
        simulator.step(chosen)
        rounds.append(chosen[0] @ 2 ** np.arange(20))  # a bit for each node
    return rounds


def log_forecast():
    targets = whatif(SAMPLES / "log-model", SAMPLES / "log.csv", set=["prb=1,1,3,3,2"])["targets"]
    return [[targets[name][end] for end in ("mean", "low", "high")] for name in ("rate", "sent")]


OUTCOMES = {
    "adapted": lambda: thetas("adapted"),
    "adapted forecast": adapted_forecast,
    "needs": lambda: thetas("needs"),
    "beacon-policy": heads,
    "log-model": log_forecast,
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_sample_gives_what_it_gave(name):
    expected = json.loads((SAMPLES / "expected.json").read_text())[name]
    np.testing.assert_allclose(OUTCOMES[name](), expected, atol=2e-3, rtol=0)
