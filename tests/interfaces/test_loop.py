"""`Loop` against the engine, whose commands and observations it must reproduce."""

import numpy as np
import pytest

from ransim_fast import InputError, Rule, Scenario, Simulator
from ranwm import Fixed, Loop, load_controller

EVERY_TICK = {"control.period_s": 0.1}


def report(scenario, row, names=None):
    fields = scenario.layout.view(row)
    return {name: fields[name] for name in names or [f.name for f in scenario.layout.targets]}


def as_array(answer):
    return np.array([*answer["share"].values(), answer["offload"], answer["power_db"]])


def issued(scenario, row):
    fields = scenario.layout.view(row)
    return np.array([fields[name] for name in fields if name.startswith("pending.")])


class Restless:
    """Draws a θ for each cell, and keeps what it was shown."""

    def __init__(self, rule):
        self.rule, self.seen = rule, []

    def start(self, scenario, seeds):
        return Rule.named(self.rule, scenario), np.random.default_rng(seeds[0])

    def act(self, state, history):
        rule, rng = state
        self.seen.append(history)
        return rule.from_unit(rng.random((1, *history.theta.shape[2:]))), state


def beside_the_engine(loop, seconds, seed=3):
    """Yields each tick's row with the answer that the loop had given just before it."""
    ticking = loop.scenario.replace(EVERY_TICK)
    simulator = Simulator(ticking, [seed], loop.rule.name)
    answer = loop.command
    for tick in range(50 + 10 * seconds):
        row = simulator.warmup[0, tick] if tick < 50 else simulator.step(loop.theta[None])[0][0]
        yield answer, row
        answer = loop.step(report(ticking, row), 0.1)
        assert "error" not in answer


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        *(("nominal", rule) for rule in ("queue", "lookahead", "needs", "direct")),
        ("nominal", "{examples}/rule.py:proportional"),
        ("extra_xr", "lookahead"),
        ("factory", "needs"),
        ("coloran", "queue"),
        ("{examples}/5g_services.toml", "needs"),
        ("{examples}/../benchmarks/ns3/held_out/quotas.toml", "needs"),
    ],
)
def test_it_gives_the_commands_that_the_engine_issued(source, rule, examples):
    scenario = Scenario.load(source.format(examples=examples))
    loop = Loop(Restless(rule.format(examples=examples)), scenario, warmup=True)
    pairs = [(as_array(a), issued(scenario, row)) for a, row in beside_the_engine(loop, 45)]
    ours, engines = np.array(pairs).swapaxes(0, 1)
    assert engines.std(0).max() > 0.1
    np.testing.assert_allclose(ours, engines, atol=1e-5)


@pytest.mark.parametrize(("period_s", "delay_s"), [(1, 3), (0.3, 0.7), (0.1, 0), (3, 0.2)])
def test_a_controller_sees_the_history_that_it_would_in_the_simulator(nominal, period_s, delay_s):
    scenario = nominal.replace(control={"period_s": period_s, "delay_s": delay_s})
    controller = Restless("lookahead")
    loop = Loop(controller, scenario, warmup=True)
    list(beside_the_engine(loop, 9))
    simulator = Simulator(scenario, [3], "lookahead")
    assert len(controller.seen) == scenario.steps(9) + 1
    for history, following in zip(controller.seen, controller.seen[1:], strict=False):
        for ours, engines in zip(history, simulator.history, strict=True):
            np.testing.assert_allclose(ours, engines, rtol=1e-4, atol=1e-5)
        simulator.step(following.theta[:, -1])
