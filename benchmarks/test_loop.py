"""What a `Loop` adds to its controller's decision."""

import io
import json
import time

import pytest
from test_ran import NOMINAL

import ranwm
from ransim_fast import Simulator
from ranwm.ran.control import briefing
from ranwm.ran.network.json_lines import answers
from ranwm.runtime.parallel.local import torch_threads

STEPS = 20


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("cells", [3, 57])
def test_a_step_beside_its_decision(best_s, keep, cells):
    """A decision in every step, from the model's proposal, with every field reported."""
    scenario = NOMINAL.replace(network={"cells": cells})
    controller = ranwm.load_controller("causal-any")
    loop, state = ranwm.Loop(controller, scenario), briefing.start(controller, scenario, [0])
    history = Simulator(scenario, [0], controller.rule).history
    fields = scenario.layout.view(history.observations[0, -1])
    kpis = {field.name: fields[field.name].tolist() for field in scenario.layout.targets}
    lines = (json.dumps({"period_s": 1, "kpis": kpis}) + "\n").encode() * STEPS

    with torch_threads(1):
        step_s, decision_s, line_s = best_s(
            lambda: [loop.step(kpis, 1) for _ in range(STEPS)],
            lambda: [controller.act(state, history) for _ in range(STEPS)],
            lambda: list(answers(loop, io.BytesIO(lines))),
        )
    assert not loop.handed_over.all()
    for name, own_s in (("decision", decision_s), ("step", step_s), ("line of serve", line_s)):
        keep(f"ms a {name}", 1e3 * own_s / STEPS)
    keep("time ÷ its decision's", step_s / decision_s)
