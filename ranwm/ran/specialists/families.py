"""The families of learned RAN models, by name."""

from ransim_fast import Rule, Scenario
from ranwm.learning.weights import seeded
from ranwm.ran.specialists.base import Shape
from ranwm.ran.specialists.causal import CausalModel
from ranwm.ran.specialists.latent import LatentModel
from ranwm.ran.specialists.obs import ObsModel

Model = ObsModel | LatentModel | CausalModel
FAMILIES: dict[str, type[Model]] = {"obs": ObsModel, "latent": LatentModel, "causal": CausalModel}


def new_model(shape: Shape, scenario: Scenario, rule: Rule, seed: int = 0) -> Model:
    return seeded(lambda: FAMILIES[shape.family](shape, scenario, rule), seed)
