"""What a `Loop` adds to its controller's decision."""

import io
import json
import time

import pytest
from test_ran import NOMINAL
from timing import fastest_s

import ranwm
from ransim_fast import Simulator
from ranwm.ran.control import briefing
from ranwm.ran.network.json_lines import answers
from ranwm.runtime.parallel.local import torch_threads

STEPS = 20


@pytest.mark.parametrize("cells", [3, 57])
def test_a_step_beside_its_decision(hold_to, cells):
    """A decision in every step, from the model's proposal, with every field reported."""
    scenario = NOMINAL.replace(network={"cells": cells})
    controller = ranwm.load_controller("causal-any")
    loop, state = ranwm.Loop(controller, scenario), briefing.start(controller, scenario, [0])
    history = Simulator(scenario, [0], controller.rule).history
    fields = scenario.layout.view(history.observations[0, -1])
    kpis = {field.name: fields[field.name].tolist() for field in scenario.layout.targets}
    lines = (json.dumps({"period_s": 1, "kpis": kpis}) + "\n").encode() * STEPS

    with torch_threads(1):
        decision_s, step_s, line_s = fastest_s(
            lambda: [controller.act(state, history) for _ in range(STEPS)],
            lambda: [loop.step(kpis, 1) for _ in range(STEPS)],
            lambda: list(answers(loop, io.BytesIO(lines))),
            clock=time.process_time,
        )
    assert not loop.handed_over.all()
    print(
        f"{cells} cells: a decision {1e3 * decision_s / STEPS:.2f} ms, a step "
        f"{1e3 * step_s / STEPS:.2f} ms, a line of serve {1e3 * line_s / STEPS:.2f} ms"
    )
    hold_to(f"Loop step ÷ its decision at {cells} cells", step_s / decision_s, at_most=1.3)
