"""How each family of model is trained: its batches, its length and its planner's search."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ransim_fast import InputError, cost
from ransim_fast.errors import whole_number
from ranwm.learning.loop import fit, mean_losses, on_device
from ranwm.learning.muon import quickest_precision
from ranwm.learning.products import quick_float32
from ranwm.learning.weights import save_weights
from ranwm.ran.control.cem import Search
from ranwm.ran.control.controller import Controller
from ranwm.ran.specialists.base import Shape
from ranwm.ran.specialists.causal import STRAIN_WEIGHT, CausalModel
from ranwm.ran.specialists.data import forks, windows
from ranwm.ran.specialists.data.dataset import Dataset
from ranwm.ran.specialists.data.pools import Pool, choose_pool, make_pools
from ranwm.ran.specialists.families import Model, new_model
from ranwm.ran.specialists.heads import by_cell
from ranwm.ran.variations import weight_factors
from ranwm.runtime.seeds import generator

VALIDATION_BATCHES = 24
SCALE_BATCHES = 32
MIN_STEPS = 100
MUON_RATE, MUON_STEPS = 1.5e-2, 400  # the best rate for so many steps
MUON_DECAY = 0.1
MUON_STRAIN_WEIGHT = 5e-3  # with less, its long steps leave the proposal stuck in a corner


class Training:
    """A model, the data that it learns from, and the run that fits one to the other."""

    model: Model
    family: str
    arrays: Sequence[str]
    default_members: int
    cells_in_a_batch: int
    learning_rate: float
    has_large_products: bool

    def __init__(
        self,
        datasets: list[Dataset],
        seed: int,
        members: int | None,
        width: int,
        earlier: Controller | None,
        with_muon: bool = False,
    ) -> None:
        self.datasets, self.seed, first = datasets, seed, datasets[0]
        members = whole_number(
            "members", self.default_members if members is None else members, 1, 32
        )
        shape = Shape(self.family, members, width, *self.horizon_and_per_cell())
        self.training, self.validation = make_pools(datasets, self.arrays)
        self.is_fresh, self.with_muon = earlier is None, with_muon
        if earlier is not None:
            self.model = self._continued(earlier, shape)
            return
        self.model = new_model(shape, first.scenarios[0], first.rule, seed)
        batches = [self.batch(self.training, "scales", i) for i in range(SCALE_BATCHES)]
        self.model.scales.fit_cells(
            by_cell(b.scenario.layout, torch.from_numpy(b.history)) for b in batches
        )

    def horizon_and_per_cell(self) -> tuple[int, bool]:
        raise NotImplementedError

    def draw(self, pool: Pool, rng: np.random.Generator, count: int) -> Any:
        raise NotImplementedError

    def default_steps(self) -> int:
        raise NotImplementedError

    def search(self) -> Search:
        return Search()

    def batch(self, pools: list[Pool], purpose: str, step: int) -> Any:
        rng = generator(purpose, 0 if purpose == "validation" else self.seed, step)
        pool = choose_pool(pools, rng)
        return self.draw(pool, rng, max(1, self.cells_in_a_batch // pool.parts[0].scenario.cells))

    def cell_episodes(self) -> float:
        return sum(pool.sizes.sum() * pool.parts[0].scenario.cells for pool in self.training)

    def fit(self, steps: int, folder: Path, device: torch.device) -> dict[str, Any]:
        """Trains the model and saves its weights. Returns the held-out loss before and after."""
        for shard in (*dataset.shards for dataset in self.datasets):
            self.model.scales.note_peaks(shard.scenario.layout, shard["observations"])
        with on_device(self.model, device):
            before = self.validation_loss()
            self.run(steps, folder)
            after = self.validation_loss()
        save_weights(folder, self.model)
        return {"steps": steps, "loss_before": before, "loss": after}

    def validation_loss(self) -> dict[str, float]:
        return mean_losses(
            lambda i: self.model.loss(self.batch(self.validation, "validation", i)),
            VALIDATION_BATCHES,
        )

    def run(self, steps: int, folder: Path) -> None:
        precision = quickest_precision(self.model.scales.scale.device)
        with quick_float32(self.has_large_products):
            fit(
                {k: p for k, p in self.model.named_parameters() if not k.startswith("proposal.")},
                lambda step: self.model.loss(self.batch(self.training, "train", step), precision),
                steps,
                checkpoint=folder / "model.checkpoint",
                label=f"training {self.family}",
                **self.optimiser(steps, self.learning_rate),
            )

    def optimiser(self, steps: int, adamw_rate: float) -> dict[str, Any]:
        if not self.with_muon:
            return {"learning_rate": adamw_rate}
        # Fewer steps must be longer, but not so long that they undo what was learned before.
        rate = min(MUON_RATE * (MUON_STEPS / steps) ** 0.5, MUON_RATE / (1 if self.is_fresh else 2))
        return {"learning_rate": max(rate, adamw_rate), "decay": MUON_DECAY, "with_muon": True}

    def _continued(self, earlier: Controller, wanted: Shape) -> Model:
        model = earlier.world_model
        if not isinstance(model, Model) or model.shape.family != self.family:
            raise InputError(
                f"start_from must be a controller with a model of family {self.family}"
            )
        model.check(self.datasets[0].scenarios[0])
        own = (model.rule, model.shape.horizon_s, model.shape.per_cell)
        given = (self.datasets[0].rule.name, wanted.horizon_s, wanted.per_cell)
        if own != given:
            raise InputError(f"start_from has (rule, horizon, per-cell θ) {own}, the data {given}")
        return copy.deepcopy(model).requires_grad_(True)


class ObsTraining(Training):
    family = "obs"
    arrays = windows.ARRAYS
    default_members = 5
    cells_in_a_batch = 192  # for each member
    learning_rate = 2e-3
    has_large_products = True

    def horizon_and_per_cell(self) -> tuple[int, bool]:
        horizon_s = self.datasets[0].manifest["recipe"]["horizon_s"]
        for dataset in self.datasets:
            if dataset.manifest["recipe"]["per_cell"]:
                raise InputError(
                    f"{self.family} takes one θ for all cells, but {dataset.folder} is per cell"
                )
            if min(s.control.episode_s for s in dataset.scenarios) < horizon_s:
                raise InputError(f"episodes in {dataset.folder} are shorter than the horizon")
        return horizon_s, False

    def default_steps(self) -> int:
        seconds = self.datasets[0].scenarios[0].control.episode_s  # shorter steps add little
        return max(MIN_STEPS, round(2 * self.cell_episodes() * seconds / self.cells_in_a_batch))

    def draw(self, pool: Pool, rng: np.random.Generator, count: int) -> windows.Windows:
        model = self.model
        return windows.draw_windows(
            pool, rng, count * model.shape.members, model.box, model.horizon_steps
        )


class LatentTraining(ObsTraining):
    family = "latent"

    def horizon_and_per_cell(self) -> tuple[int, bool]:
        if len({s.cells for dataset in self.datasets for s in dataset.scenarios}) > 1:
            raise InputError("latent holds a fixed number of cells, but the data mixes several")
        return super().horizon_and_per_cell()


class CausalTraining(Training):
    family = "causal"
    arrays = forks.ARRAYS
    default_members = 1
    cells_in_a_batch = 192
    learning_rate = 3e-3
    has_large_products = False

    def horizon_and_per_cell(self) -> tuple[int, bool]:
        recipes = [dataset.manifest["recipe"] for dataset in self.datasets]
        for dataset, recipe in zip(self.datasets, recipes, strict=True):
            if not recipe["branches"]:
                raise InputError(
                    f"causal learns from forked plans, and {dataset.folder} has none; "
                    "collect with --branches 12"
                )
            if recipe["horizon_s"] != recipes[0]["horizon_s"]:
                raise InputError(f"{dataset.folder} has another horizon than the first data set")
        # The typical weights, whatever variations the data was collected under.
        listed = [list(cost.weights(s).values()) for d in self.datasets for s in d.scenarios]
        self.weights = np.median(listed, axis=0).astype(np.float32)
        return recipes[0]["horizon_s"], any(recipe["per_cell"] for recipe in recipes)

    def default_steps(self) -> int:
        states = len(self.training[0].parts[0].forked_steps)
        passes = 2 if self.with_muon else 8
        return max(MIN_STEPS, round(passes * self.cell_episodes() * states / self.cells_in_a_batch))

    def search(self) -> Search:
        per_cell = self.model.shape.per_cell
        # One θ for all cells would otherwise buy XR's gain with a quarter of AI's on-time rate.
        emphasis = 1.0 if per_cell else 2.5
        return Search(
            spread=0.1, knot_correlation=0.7, compute_emphasis=emphasis, per_cell=per_cell
        )

    def draw(self, pool: Pool, rng: np.random.Generator, count: int) -> forks.Forks:
        # No component is ignored, so that users can raise its weight without retraining.
        shares = self.weights / self.weights.sum().clip(1e-12)
        floors = np.array([0.3] * (len(shares) - 1) + [0.005], np.float32)  # the last is per job
        return forks.draw_forks(pool, rng, count, np.maximum(shares, floors))

    def run(self, steps: int, folder: Path) -> None:
        super().run(steps, folder)
        model, first = self.model, self.datasets[0]
        assert isinstance(model, CausalModel)
        if self.is_fresh:
            model.proposal.start_at(model.unit(np.array(list(first.manifest["theta"].values()))))

        strain_weight = MUON_STRAIN_WEIGHT if self.with_muon else STRAIN_WEIGHT

        def loss_at(step: int) -> dict[str, torch.Tensor]:
            batch = self.batch(self.training, "propose", step)
            rng = generator("weights", self.seed, step)
            factors = weight_factors(rng, len(batch.history), len(self.weights))
            weights = (self.weights * factors).astype(np.float32)
            return model.proposal_loss(batch, weights, strain_weight)

        fit(
            dict(model.proposal.named_parameters()),
            loss_at,
            steps // 2 + 1,
            checkpoint=folder / "proposal.checkpoint",
            label="training the proposal",
            **self.optimiser(steps // 2 + 1, 2e-3),
        )


TRAININGS: dict[str, type[Training]] = {
    "obs": ObsTraining,
    "latent": LatentTraining,
    "causal": CausalTraining,
}
