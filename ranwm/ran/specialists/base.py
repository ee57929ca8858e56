"""What the learned models share: the scenario they belong to, their rule, and their scales."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ransim_fast import InputError, Rule, Scenario
from ranwm.ran.control.familiarity import Familiarity
from ranwm.ran.control.world_model import WorldModel
from ranwm.ran.scenarios import require_alike
from ranwm.ran.specialists.heads import CellScales, entity_fields


@dataclass(frozen=True)
class Shape:
    """A model's architecture, as stored in its manifest."""

    family: str
    members: int
    width: int
    horizon_s: int
    per_cell: bool = False


class LearnedModel(nn.Module, WorldModel):
    def __init__(self, shape: Shape, scenario: Scenario, box: Rule) -> None:
        super().__init__()
        self.shape, self.scenario, self.box, self.rule = shape, scenario, box, box.name
        self.horizon_steps = scenario.steps(shape.horizon_s)
        self.scales = CellScales(entity_fields(scenario.layout))

    def check(self, scenario: Scenario) -> None:
        require_alike(self.scenario, scenario, f"this {self.shape.family} model")

    def familiarity(self, scenario: Scenario) -> Familiarity:
        return self.scales.input_range(scenario.layout)

    def unit(self, theta: np.ndarray) -> Tensor:
        """θ as a tensor in the unit box."""
        return torch.as_tensor(self.box.to_unit(np.asarray(theta, np.float32)))

    def by_step(self, plans: np.ndarray) -> Tensor:
        """Two-knot plans with one θ for all cells, as (episodes, plans, steps, P)."""
        if (plans != plans[..., :1, :]).any():
            raise InputError(f"the {self.shape.family} model takes one θ for all cells")
        return self.unit(plans[:, :, np.arange(self.horizon_steps).clip(max=1), 0])

    def dealt(self, batch: Tensor) -> Tensor:
        """A batch split so that each member takes a part of its own."""
        return batch.unflatten(0, (self.shape.members, -1))
