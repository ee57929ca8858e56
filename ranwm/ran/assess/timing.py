"""How long a controller takes to decide."""

import time

import numpy as np

from ransim_fast import Scenario, Simulator
from ranwm.ran.control import briefing
from ranwm.ran.control.controller import Controller
from ranwm.runtime.parallel.local import torch_threads

TIMED_DECISIONS = 15


def time_decisions(controller: Controller, scenario: Scenario, seed: int) -> float:
    """The median milliseconds of a decision for one episode on one thread."""
    simulator = Simulator(scenario, [seed], controller.rule)
    state = briefing.start(controller, scenario, [seed])
    times_s: list[float] = []
    with torch_threads(1):
        while len(times_s) < 3 or (len(times_s) < TIMED_DECISIONS and sum(times_s) < 1):
            history, began_s = simulator.history, time.perf_counter()
            theta, state = controller.act(state, history)
            times_s.append(time.perf_counter() - began_s)
            simulator.step(theta)
    return 1e3 * float(np.median(times_s))
