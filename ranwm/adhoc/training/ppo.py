"""PPO for an actor that all nodes share. Each kind of agent says how it rolls out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ranwm.adhoc.training.recordings import Recordings
from ranwm.learning.loop import fit
from ranwm.runtime.seeds import generator

NODES_IN_A_ROUND = 2400  # over all the networks of a rollout


class Method(NamedTuple):
    # From the agent, the data, a generator, and the passes wanted: `batches` for each pass.
    roll_out: Callable[[Any, Recordings, np.random.Generator, int], Sequence[Any]]
    # From the agent, a batch, and the share of the training that is still to come.
    losses: Callable[[Any, Any, float], dict[str, Tensor]]
    horizon: int  # rounds in a rollout
    batches: int
    real_passes: int  # over a model-free rollout, since real rounds are scarce
    learning_rate: float
    with_muon: bool = False


def networks_in_a_rollout(nodes: int) -> int:
    return max(1, NODES_IN_A_ROUND // nodes)


def clipped_gain(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def train_agent(
    agent: Any, method: Method, recordings: Recordings, rollouts: int, seed: int, checkpoint: Path
) -> None:
    """A rollout depends only on the weights and its number, so an interrupted run resumes."""
    has_model = agent.world_model is not None
    passes = 1 if has_model else method.real_passes
    stride, batches = method.batches * passes, list[Any]()
    steps = rollouts * stride

    def loss_at(step: int) -> dict[str, Tensor]:
        if step % stride == 0:
            rng = generator("rollout", seed, step // stride)
            batches[:] = method.roll_out(agent, recordings, rng, passes)
        return method.losses(agent, batches[step % stride], 1 - step / steps)

    parameters = {
        name: parameter
        for name, parameter in agent.named_parameters()
        if not (has_model and name.startswith("model."))
    }
    rate, label = method.learning_rate, "training the policy"
    fit(parameters, loss_at, steps, rate, checkpoint, label, stride, with_muon=method.with_muon)
