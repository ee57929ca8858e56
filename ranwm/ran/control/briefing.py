"""What a controller is told as an episode starts: nothing from which to rebuild its future."""

from collections.abc import Sequence
from typing import Any

from ransim_fast import Scenario
from ranwm.ran.control.controller import Controller, disclosed
from ranwm.runtime.seeds import OwnSeed


def start(controller: Controller, scenario: Scenario, seeds: Sequence[int]) -> Any:
    """The controller's first state, for the episodes that these seeds give."""
    if controller.needs_simulator:
        return controller.start(scenario, seeds)
    return controller.start(disclosed(scenario), [OwnSeed.of_episode(seed) for seed in seeds])
