"""The families of learned RAN models, by name."""

from ransim_fast import Rule, Scenario
from ranwm.models.base import Shape
from ranwm.models.causal import CausalModel
from ranwm.models.latent import LatentModel
from ranwm.models.obs import ObsModel
from ranwm.weights import seeded

Model = ObsModel | LatentModel | CausalModel
FAMILIES: dict[str, type[Model]] = {"obs": ObsModel, "latent": LatentModel, "causal": CausalModel}


def new_model(shape: Shape, scenario: Scenario, rule: Rule, seed: int = 0) -> Model:
    return seeded(lambda: FAMILIES[shape.family](shape, scenario, rule), seed)
