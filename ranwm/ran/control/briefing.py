"""What a controller is told as an episode starts: nothing from which to rebuild its future."""

from collections.abc import Sequence
from typing import Any

from ransim_fast import Scenario
from ranwm.ran.control.controller import Controller, disclosed
from ranwm.runtime.seeds import generator


def start(controller: Controller, scenario: Scenario, seeds: Sequence[int]) -> Any:
    """The controller's first state, for the episodes that these seeds give."""
    if controller.needs_simulator:
        return controller.start(scenario, seeds)
    own_seeds = [int(generator("controller", seed).integers(2**32)) for seed in seeds]
    return controller.start(disclosed(scenario), own_seeds)
