"""Trains a log's model, and judges it by twins that each leave some runs out."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from ransim_fast import InputError
from ranwm import progress
from ranwm.logs.log import Log
from ranwm.logs.model import LogModel
from ranwm.logs.schema import HISTORY_ROWS, WINDOW_ROWS
from ranwm.logs.scoring import cut, judge, summarise
from ranwm.seeds import generator
from ranwm.trainer import fit, on_device
from ranwm.weights import seeded
from ranwm.workers import Advance, Workers

BATCH = 64  # windows for each member
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.1
FOLDS = 5
TWINS_PER_FOLD = 2
STRETCHES = 8
RELATED = 0.15  # correlation of two targets' changes
SAMPLE = 30_000  # windows, for the scales and the calibration
FULL_PENALTY_WINDOWS = 15_000  # a longer log needs less


class Course:
    def __init__(self, log: Log, starts: np.ndarray, seed: int, device: torch.device) -> None:
        self.log, self.starts, self.seed, self.device = log, starts, seed, device
        self.rows, self.fold = log.schema.encode(log.values), folds_of(log.run[starts])
        self.sampled = slice(None, None, 1 + len(starts) // SAMPLE)
        self.sample = cut(self.rows, starts[self.sampled])
        self.groups = related_targets(self.sample[:, :, : len(log.schema.targets)])
        self.outside = [
            apart_from(starts, starts[self.fold == own]) for own in range(self.fold.max() + 1)
        ]
        if not all(map(len, self.outside)):
            raise InputError(f"{len(starts)} windows are too few to hold some out for validation")

    def default_steps(self) -> int:
        return int(np.clip(12 * len(self.starts) ** 0.5, 1200, 4000))

    def run(self, members: int, steps: int, folder: Path, threads: int) -> tuple[LogModel, Any]:
        """The model of every run, and the scores of its twins on the runs that they left out."""
        left_out = np.arange(len(self.outside)).repeat(TWINS_PER_FOLD)
        allowed = {
            "twins": [self.outside[fold] for fold in left_out],
            "model": [self.starts] * members,
        }
        models = {
            name: seeded(partial(LogModel, self.log.schema, self.groups, len(own)), self.seed)
            for name, own in allowed.items()
        }

        def train(job: tuple[str, int], advance: Advance) -> None:
            name, group = job
            checkpoint = folder / f"{name}-{group}.checkpoint"
            self._train(models[name].networks[group], allowed[name], steps, checkpoint, advance)

        # A thread for each network is quicker than threads inside one, and changes no bit.
        jobs = list(product(allowed, range(len(self.groups))))
        with progress.bar("fitting", steps * len(jobs)) as advance:
            Workers(threads).map(train, jobs, advance)
        heard = left_out[:, None] == self.fold[self.sampled]
        judged = judge(models["twins"], self.log, self.starts[self.sampled], threads, heard)
        # Each stretch gives the level that holds 90% of it. Pooled, the oddest run would decide.
        stretches = np.array_split(judged.tail, np.clip(len(judged.tail) // 200, 1, STRETCHES))
        levels = [np.quantile(own, 0.1, axis=(0, 1)) for own in stretches]
        tails = np.mean(levels, axis=0).clip(1e-5, 0.45)
        models["model"].tails.copy_(torch.as_tensor(tails))
        return models["model"], summarise(models["model"], judged)

    def _train(
        self,
        network: Any,
        allowed: list[np.ndarray],
        steps: int,
        checkpoint: Path,
        advance: Advance,
    ) -> None:
        """`allowed` holds each member's windows."""
        penalty = min(1, FULL_PENALTY_WINDOWS / len(self.starts)) ** 0.5
        network.fit_scales(torch.as_tensor(self.sample))

        def loss_at(step: int) -> dict[str, torch.Tensor]:
            advance(1)
            rng = generator(checkpoint.stem, self.seed, step)
            chosen = np.stack([own[rng.integers(len(own), size=BATCH)] for own in allowed])
            return network.loss(torch.as_tensor(cut(self.rows, chosen)), penalty)

        with on_device(network, self.device):
            parameters = dict(network.named_parameters())
            fit(parameters, loss_at, steps, LEARNING_RATE, checkpoint, "", decay=WEIGHT_DECAY)


def related_targets(windows: np.ndarray) -> list[list[int]]:
    """Groups of targets whose changes go together, at once or a little apart."""
    earlier, now, later = (windows[:, t + 2] - windows[:, t] for t in range(2, HISTORY_ROWS + 3, 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = np.abs(np.corrcoef(np.hstack([now, earlier, later]).T))[: now.shape[1]]
    strongest = np.nan_to_num(found).reshape(len(found), 3, -1).max(1)
    count, group = connected_components(strongest > RELATED, directed=False)
    return [np.flatnonzero(group == index).tolist() for index in range(count)]


def folds_of(runs: np.ndarray) -> np.ndarray:
    """Each window's fold, given its run. A lone run is cut into stretches of time instead."""
    _, run, sizes = np.unique(runs, return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return np.arange(len(runs)) * min(FOLDS, len(runs)) // len(runs)
    fold, filled = np.zeros(len(sizes), int), np.zeros(min(FOLDS, len(sizes)))
    for index in np.argsort(-sizes, kind="stable"):
        fold[index] = filled.argmin()
        filled[fold[index]] += sizes[index]
    return fold[run]


def apart_from(starts: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The windows that share no row with a held-out one."""
    first, last = (np.searchsorted(held_out, starts + k) for k in (1 - WINDOW_ROWS, WINDOW_ROWS))
    return starts[first == last]
