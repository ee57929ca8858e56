"""Fitting either world model to stretches of recorded rounds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ranwm.adhoc.training.recordings import Recordings, Stretch
from ranwm.learning.holdout import is_held_out
from ranwm.learning.loop import fit, mean_losses
from ranwm.runtime import seeds

SHORTEST_ROUNDS = 6
NODES_IN_A_BATCH = 800
HELD_OUT_ONE_IN = 11  # episodes


class Fitting(NamedTuple):
    losses: Callable[[Any, Stretch, np.random.Generator], dict[str, Tensor]]
    rounds: int  # in a stretch
    learning_rate: float
    with_muon: bool = False


def average(errors: Tensor, mask: Tensor) -> Tensor:
    return (errors * mask).sum() / mask.sum().clamp(min=1)


def fit_model(
    model: Any, fitting: Fitting, recordings: Recordings, steps: int, seed: int, folder: Path
) -> dict[str, dict[str, float]]:
    """Returns the loss on held-out episodes, before and after."""
    rounds = min(fitting.rounds, recordings.lengths.max() - 1)
    usable = np.flatnonzero(recordings.lengths > rounds)
    held_out = is_held_out(usable, HELD_OUT_ONE_IN)
    if held_out.all() or not held_out.any():  # too few episodes to spare any
        training = validation = recordings.only(usable)
    else:
        training, validation = (recordings.only(usable[own]) for own in (~held_out, held_out))

    def loss(source: Recordings, rng: np.random.Generator) -> dict[str, Tensor]:
        starts = source.draw(rng, max(1, NODES_IN_A_BATCH // model.nodes), rounds)
        return fitting.losses(model, source.cut(*starts, rounds), rng)

    def held_out_loss() -> dict[str, float]:
        return mean_losses(lambda i: loss(validation, seeds.generator("validation", i)), 8)

    before = held_out_loss()
    fit(
        dict(model.named_parameters()),
        lambda step: loss(training, seeds.generator("stretch", seed, step)),
        steps,
        fitting.learning_rate,
        folder / "model.checkpoint",
        "training the world model",
        with_muon=fitting.with_muon,
    )
    return {"loss_before": before, "loss": held_out_loss()}
