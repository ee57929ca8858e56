"""Trains a log's model, and judges it by twins that each leave a fold out."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from ransim_fast.threads import spans
from ranwm.learning.holdout import folds_of
from ranwm.learning.loop import fit, on_device
from ranwm.learning.weights import seeded
from ranwm.logs.data.log import Log, cut
from ranwm.logs.data.schema import HISTORY_ROWS
from ranwm.logs.model import log_model, validation
from ranwm.logs.model.accuracy import WINDOWS_AT_ONCE, Totals, summarise
from ranwm.logs.model.ensemble import Ensemble
from ranwm.logs.model.familiar import UsualLevels
from ranwm.logs.model.linear import fit_linear, linear_means
from ranwm.logs.model.log_model import Judged, LogModel
from ranwm.runtime import progress
from ranwm.runtime.parallel.local import Advance, Workers
from ranwm.runtime.seeds import generator

WEIGHT_DECAY = 0.1
RELATED = 0.15  # correlation of two targets' changes
SAMPLE = 30_000  # windows, for the scales, the regressions and the validation
FULL_PENALTY_WINDOWS = 15_000  # a longer log needs less
SHORT_WINDOWS = 4000
LONG_WINDOWS = 200_000


class Recipe(NamedTuple):
    members: int
    steps: int
    twins_per_fold: int
    batch: int  # windows for each member
    # Twins and members share a stack of weights if a step's fixed cost outweighs a second thread.
    is_one_stack: bool

    @classmethod
    def of(cls, windows: int, members: int | None, steps: int | None) -> Recipe:
        """By the log's size. Members average out overfitting, of which a long log has little."""
        steps = steps or int(np.clip(4.7 * windows**0.6, 200, 4000))
        if windows < SHORT_WINDOWS:
            return cls(members or 4, steps, 1, 32, True)
        if windows < LONG_WINDOWS:
            return cls(members or 8, steps, 2, 64, False)
        return cls(members or 2, steps, 1, 128, False)

    @property
    def learning_rate(self) -> float:
        """Fewer steps must be longer."""
        return float(np.clip(6e-3 * 1200 / self.steps, 6e-3, 1.5e-2))


class LogTraining:
    def __init__(self, log: Log, starts: np.ndarray, seed: int, device: torch.device) -> None:
        self.log, self.starts, self.seed, self.device = log, starts, seed, device
        self.encoded, fold = (
            log.schema.encode(log.values),
            folds_of(log.run[starts], validation.FOLDS),
        )
        is_outside = [validation.is_apart(starts, starts[fold == own]) for own in np.unique(fold)]
        if not all(map(np.any, is_outside)):
            raise log.too_short(
                f"{len(starts)} windows are too few to hold some out for validation"
            )
        self.outside = [starts[own] for own in is_outside]

        # The sample has some of every fold, however small.
        is_sampled = np.diff(fold, prepend=-1) != 0
        is_sampled[:: 1 + len(starts) // SAMPLE] = True
        self.sample, self.fold = cut(log.values, starts[is_sampled]), fold[is_sampled]
        self.sample_outside = [own[is_sampled] for own in is_outside]
        self.groups = related_targets(self.sample[:, :, : len(log.schema.targets)])

    def run(self, recipe: Recipe, folder: Path, threads: int) -> tuple[LogModel, Any]:
        """The model of the whole log, and the scores of its twins on what they left out."""
        schema = self.log.schema
        ensemble, twins = self._train_ensembles(recipe, folder, threads)
        linear, *linear_twins = fit_linear(
            schema, self.sample, [np.ones(len(self.sample), bool), *self.sample_outside]
        )
        errors, tails = self._held_out_errors(twins, linear_twins, threads)
        forecasters = validation.best_forecasters(errors)
        error = log_model.picked(errors, forecasters)
        ensemble.tails.copy_(torch.as_tensor(validation.tail_levels(tails)))
        model = LogModel(
            schema,
            ensemble,
            forecasters,
            validation.margins_of(error),
            validation.margins_of(errors["trend"]),
            linear,
            UsualLevels.fit(schema, self.log.values),
        )
        has_own_intervals = log_model.has_own_intervals(schema, forecasters)
        is_covered = validation.covered_out_of_fold(self.fold, error, tails, has_own_intervals)
        judged = Judged(error, errors["persistence"], is_covered, np.zeros_like(is_covered[:, 0]))
        return model, summarise(model, Totals.of(judged))

    def _held_out_errors(
        self, twins: list[Ensemble], linear_twins: list[np.ndarray], threads: int
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each forecaster's errors on the sample, and the network's tails."""
        schema, truth = self.log.schema, log_model.truth_of(self.log.schema, self.sample)
        linear, network, tails = np.empty((3, *truth.shape))

        def forecast(chosen: np.ndarray) -> None:
            fold, windows = self.fold[chosen[0]], self.sample[chosen]
            linear[chosen] = linear_means(schema, linear_twins[fold], windows)
            network[chosen], tails[chosen] = twins[fold].means_and_tails(windows)

        by_fold = [np.flatnonzero(self.fold == fold) for fold in range(len(linear_twins))]
        parts = [own[part] for own in by_fold for part in spans(len(own), WINDOWS_AT_ONCE)]
        Workers(threads).tracked("validating", forecast, parts)
        means = log_model.simple_means(schema, self.sample)
        means |= {"linear": schema.accumulated(linear), "network": schema.accumulated(network)}
        return {name: own - truth for name, own in means.items()}, tails

    def _train_ensembles(
        self, recipe: Recipe, folder: Path, threads: int
    ) -> tuple[Ensemble, list[Ensemble]]:
        """That of the whole log, and a twin for each fold."""
        of_twins = [own for own in self.outside for _ in range(recipe.twins_per_fold)]
        of_members = [self.starts] * recipe.members
        allowed = {"twins": of_twins, "model": of_members}
        if recipe.is_one_stack:
            allowed = {"all": of_twins + of_members}
        stacks = {
            name: seeded(partial(Ensemble, self.log.schema, self.groups, len(own)), self.seed)
            for name, own in allowed.items()
        }

        def train(job: tuple[str, int], advance: Advance) -> None:
            name, group = job
            checkpoint = folder / f"{name}-{group}.checkpoint"
            self._train(stacks[name].networks[group], allowed[name], recipe, checkpoint, advance)

        # A thread for each network is quicker than threads inside one, and changes no bit.
        jobs = list(product(allowed, range(len(self.groups))))
        with progress.bar("fitting", recipe.steps * len(jobs)) as advance:
            Workers(threads).map(train, jobs, advance)
        first, last = (list(stacks.values())[end] for end in (0, -1))
        each = recipe.twins_per_fold
        twins = [first.part(start, each) for start in range(0, len(of_twins), each)]
        return last.part(last.members - recipe.members, recipe.members), twins

    def _train(
        self,
        network: Any,
        allowed: list[np.ndarray],
        recipe: Recipe,
        checkpoint: Path,
        advance: Advance,
    ) -> None:
        """`allowed` holds each member's windows."""
        penalty = min(1, FULL_PENALTY_WINDOWS / len(self.starts)) ** 0.5
        network.fit_scales(torch.as_tensor(self.log.schema.encode(self.sample)))

        def loss_at(step: int) -> dict[str, torch.Tensor]:
            advance(1)
            rng = generator(checkpoint.stem, self.seed, step)
            draws = rng.random((len(allowed), recipe.batch))
            chosen = np.stack(
                [own[(len(own) * draws[i]).astype(int)] for i, own in enumerate(allowed)]
            )
            return network.loss(torch.as_tensor(cut(self.encoded, chosen)), penalty)

        with on_device(network, self.device):
            parameters = dict(network.named_parameters())
            fit(
                parameters,
                loss_at,
                recipe.steps,
                recipe.learning_rate,
                checkpoint,
                "",
                decay=WEIGHT_DECAY,
            )


def related_targets(windows: np.ndarray) -> list[list[int]]:
    """Groups of targets whose changes go together, at once or a little apart."""
    earlier, now, later = (windows[:, t + 2] - windows[:, t] for t in range(2, HISTORY_ROWS + 3, 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = np.abs(np.corrcoef(np.hstack([now, earlier, later]).T))[: now.shape[1]]
    strongest = np.nan_to_num(found).reshape(len(found), 3, -1).max(1)
    count, group = connected_components(strongest > RELATED, directed=False)
    return [np.flatnonzero(group == index).tolist() for index in range(count)]
