"""`wm-cluster`: each node filters a state from its beacons, and acts on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ransim_fast.adhoc import AdHocScenario
from ransim_fast.adhoc.beacons import Nodes, Radio
from ransim_fast.adhoc.savings import Savings
from ransim_fast.adhoc.savings.protocol import conclude, reckon
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.training.conditions import Trained
from ranwm.adhoc.training.imagination import GivenMovement, constant_velocity
from ranwm.adhoc.training.recordings import Stretch
from ranwm.adhoc.wm_cluster.model import HIDDEN, INPUT_NAMES, STATE, BeaconModel, Filter, Round, mlp

# The most, in units, that the actor moves a saving. A node long unserved overrules it.
MAX_CORRECTION = 1.5
TEMPERATURE = 0.12  # of the logistic noise on a margin, in training
CLOSE_CALL = 0.4  # only a margin this near zero gets noise
LIFT = 0.05  # in its place when acting: noise drawn each round soon lifts a margin that is short


class Agent(nn.Module):
    """What is stored together. With no `coupling` there is no world model, only its filter."""

    def __init__(self, coupling: str | None, nodes: int, memoryless: bool) -> None:
        super().__init__()
        self.model = BeaconModel(coupling, nodes, memoryless) if coupling else Filter(memoryless)
        self.hidden = nn.Sequential(nn.Linear(STATE + len(INPUT_NAMES), HIDDEN), nn.SiLU())
        self.correcting = nn.Linear(HIDDEN, 1)
        self.critic = mlp(STATE + len(INPUT_NAMES), 1)
        for parameter in self.correcting.parameters():  # a fresh agent corrects nothing
            nn.init.zeros_(parameter)

    @property
    def world_model(self) -> BeaconModel | None:
        return self.model if isinstance(self.model, BeaconModel) else None

    def correction(self, state: Tensor, inputs: Tensor) -> Tensor:
        """What each node adds to its reckoned saving. It offers if the sum is above zero."""
        raw = self.correcting(self.hidden(torch.cat([state, inputs], -1)))[:, 0]
        return MAX_CORRECTION * torch.tanh(raw / (3 * MAX_CORRECTION))


class NodeMemory(NamedTuple):
    own: np.ndarray  # the savings protocol's
    state: Tensor  # the model's
    # The latest round, for training.
    inputs: Any = None
    margin: Any = None  # before any noise
    offered: Any = None


class Dream(GivenMovement):
    """Nodes move as given, and spend what the model says from their states."""

    def __init__(self, model: BeaconModel, *given: Any) -> None:
        super().__init__(*given)
        self._model = model

    @torch.no_grad()
    def serve(self, heads: np.ndarray, policy_state: Any) -> Outcome:
        chosen = Round.of(self.network, heads, self.charges)
        said_j = self._model.spent_j(policy_state.memory.state, chosen).numpy()
        return Outcome(chosen.served, said_j.reshape(heads.shape).clip(0) * self.network.active)


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned(Savings, Trained):
    """The savings protocol, in which a trained actor decides when to offer a change of role."""

    agent: Agent
    exploration: np.random.Generator | None = None

    def dream(self, past: Stretch, rng: np.random.Generator | None) -> Dream:
        now = past.networks[-1]
        return Dream(self.world_model, past.scenarios, now, constant_velocity(now))

    def begin(self, scenarios: Sequence[AdHocScenario], seeds: np.ndarray) -> Any:
        own = super().begin(scenarios, seeds)
        return NodeMemory(own, torch.zeros(len(own), STATE))

    @torch.no_grad()
    def decide(self, memory: NodeMemory, nodes: Nodes, radio: Radio) -> tuple[np.ndarray, Any]:
        reckoning = reckon(memory.own, nodes, radio)
        inputs = torch.from_numpy(reckoning.inputs)
        state = self.agent.model(memory.state, inputs)
        margin = reckoning.own["saving"] + self.agent.correction(state, inputs).numpy()
        taken = margin + LIFT
        if self.exploration:
            noise = self.exploration.logistic(0, TEMPERATURE, len(margin))
            taken = margin + noise * (abs(margin) < CLOSE_CALL)
        heads = conclude(reckoning, taken, nodes, radio)
        return heads, NodeMemory(reckoning.own, state, inputs, margin, taken > 0)
