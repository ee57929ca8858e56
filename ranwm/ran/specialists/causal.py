"""Our model: a trunk that reads the history once, and a light head that runs for each plan.

The trunk alone forecasts whatever no plan can change: the traffic, and every field inside the
delay. Both parts pass messages between coupled cells and give no cell an index, so one model
serves any number of cells.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast import History, Rule, Scenario, cost
from ransim_fast.fields import CLOUD_NAMES
from ransim_fast.sites import coupling
from ranwm.learning.distributions import (
    FAMILIES,
    RAW,
    positive_mean,
)
from ranwm.learning.fork_loss import fork_errors
from ranwm.learning.layers import Linear, mlp, normalise
from ranwm.learning.products import affine
from ranwm.ran.control.world_model import Encoded
from ranwm.ran.specialists.base import LearnedModel, Shape
from ranwm.ran.specialists.data.forks import Forks
from ranwm.ran.specialists.heads import HeadForecast, Heads, by_cell
from ranwm.ran.specialists.proposal import Proposal

TRUNK_LAYERS = 2
MESSAGE = 16
DIFFERENCE_WEIGHT = 20.0
STRAIN_WEIGHT = 1e-4  # keeps proposed plans off the walls of the box, where no gradient moves them
QUIET_COST = 0.05  # of a cell and component for a second; below it, noise stops shrinking


class Context(NamedTuple):
    """All that is known before a plan is. Tensors start (members, episodes, cells)."""

    scenario: Scenario
    coupling: Tensor  # (cells, cells)
    features: Tensor  # (..., width)
    modulation: tuple[Tensor, ...]  # each (..., 1, width): how the state shapes the head
    traffic: Tensor  # (..., steps, RAW, exogenous fields)
    base: Tensor  # (..., steps, RAW, steerable fields); the head adds to it after the delay


class CausalModel(LearnedModel):
    description = "a world model (trained on what each plan changes)"
    cost_places: Tensor  # among the steered fields, of those that the cost reads
    cost_outputs: Tensor  # among the head's outputs, of their means
    cell_plans_at_once = 12_000  # its head is so light that Python's share outweighs the cache

    def __init__(self, shape: Shape, scenario: Scenario, box: Rule) -> None:
        super().__init__(shape, scenario, box)
        members, width, targets = shape.members, shape.width, scenario.layout.targets
        self.shared_steps, self.later_steps = (
            scenario.shared_steps,
            self.horizon_steps - scenario.shared_steps,
        )
        self.heads = Heads(self.scales, targets, FAMILIES)
        self.traffic_heads = Heads(self.scales, [f for f in targets if f.exogenous], FAMILIES)
        self.steered_heads = Heads(self.scales, [f for f in targets if not f.exogenous], FAMILIES)
        self.cost_fields = cost.cost_fields(scenario)
        places = torch.tensor([self.steered_heads.place[f] for f in self.cost_fields])
        outputs = places[:, None] + RAW * len(self.steered_heads) * torch.arange(self.later_steps)
        self.register_buffer("cost_places", places, persistent=False)
        self.register_buffer("cost_outputs", outputs.flatten(), persistent=False)

        inputs = scenario.history_steps * len(self.scales.fields) + 1
        self.embed = mlp(members, inputs, width, width)
        self.trunk = nn.ModuleList(
            mlp(members, 2 * width, width, width, 0.5) for _ in range(TRUNK_LAYERS)
        )
        self.traffic_out = Linear(
            members, width, self.horizon_steps * RAW * len(self.traffic_heads), 0.1
        )
        self.base_out = Linear(
            members, width, self.horizon_steps * RAW * len(self.steered_heads), 0.1
        )

        head = width // 2
        self.modulate = Linear(members, width, 3 * head, 0.5)
        self.plan_in = Linear(members, 2 * box.size, head)
        self.send = Linear(members, head, MESSAGE)
        self.receive = Linear(members, MESSAGE, head, 0.5)
        self.first = Linear(members, head, head)
        self.second = Linear(members, head, head)
        self.steered_out = Linear(
            members, head, self.later_steps * RAW * len(self.steered_heads), 0.1
        )
        self.proposal = Proposal(
            members * width, len(cost.weights(scenario)), box.size, shape.per_cell
        )

    def read(
        self, scenario: Scenario, observations: np.ndarray, precision: torch.dtype = torch.float32
    ) -> Context:
        """The trunk. The commands in the observations say all that past θ could."""
        inputs = self.scales(by_cell(scenario.layout, torch.tensor(observations))).to(precision)
        links = (torch.tensor(coupling(scenario)) / 3).to(precision)
        crowding = links.sum(1, keepdim=True).expand(len(inputs), -1, -1)
        x = self.embed(torch.cat([inputs.transpose(1, 2).flatten(2), crowding], dim=-1)[None])
        for layer in self.trunk:
            own = normalise(x)
            x = x + layer(torch.cat([own, links @ own], dim=-1))
        x = normalise(x)
        shape = (self.horizon_steps, RAW, -1)
        return Context(
            scenario,
            links,
            x,
            self.modulate(x).unsqueeze(-2).chunk(3, dim=-1),
            self.traffic_out(x).float().unflatten(-1, shape),
            self.base_out(x).float().unflatten(-1, shape),
        )

    def steer(self, context: Context, unit_plans: Tensor) -> Tensor:
        """The head: (episodes, plans, 2, groups, P) to (members, episodes, cells, plans, width)."""
        shift, gain, late_shift = context.modulation
        plans = (6 * unit_plans.permute(0, 3, 1, 2, 4).flatten(-2) - 3).to(shift.dtype)
        x = F.silu(torch.addcmul(shift, 1 + gain, self.plan_in(plans[None])))
        sent = self.send(x)
        heard = (context.coupling @ sent.flatten(-2)).view(sent.shape)
        x = x + F.silu(self.first(x) + self.receive(heard) + late_shift)
        return x + F.silu(self.second(x))

    def cost_means(self, context: Context, steered: Tensor) -> dict[str, Tensor]:
        """Means of the fields that the cost reads: (members, episodes, plans, steps, cells)."""
        inside, later = self._cost_means(context, steered)
        means = torch.cat([inside.expand(-1, -1, -1, -1, -1, later.shape[-1]), later], dim=2)
        return self._by_name(means.permute(1, 0, 3, 5, 2, 4), cell_axis=-1)

    def unit_costs(self, context: Context, steered: Tensor) -> Tensor:
        """`cost.horizon_cost` at weight 1: (members, episodes, plans, cells, components)."""
        inside, later = self._cost_means(context, steered)
        totals, last = (
            self._by_name(own.transpose(0, 1), cell_axis=-2)
            for own in (inside.sum(2) + later.sum(2), later[:, :, -1])
        )
        unweighted = cost.unweighted(context.scenario)
        costs, charges = cost.stage_cost(unweighted, totals), cost.terminal_charge(unweighted, last)
        whole = [own + charges[name] if name in charges else own for name, own in costs.items()]
        return torch.stack(whole).permute(1, 2, 4, 3, 0)

    def _cost_means(self, context: Context, steered: Tensor) -> tuple[Tensor, Tensor]:
        """Inside the delay and after it: (members, fields, steps, episodes, cells, 1 or plans).

        Plans stay last in memory, where the cost's arithmetic is quickest.
        """
        members, episodes, cells, plans, _ = steered.shape
        weight, bias = (
            tensor.index_select(-1, self.cost_outputs)
            for tensor in (self.steered_out.weight, self.steered_out.bias)
        )
        change = affine(steered.flatten(1, 3), weight, bias).float().mT.contiguous()
        change = change.view(members, -1, self.later_steps, episodes, cells, plans)
        base = context.base[..., 0, :].permute(0, 4, 3, 1, 2).index_select(1, self.cost_places)
        inside, later = base.unsqueeze(-1).split([self.shared_steps, self.later_steps], dim=2)
        scale = self.steered_heads.scale(cells)[self.cost_places].view(-1, 1, 1, 1, 1)
        return positive_mean(inside, scale), positive_mean(later + change, scale)

    def _by_name(self, means: Tensor, cell_axis: int) -> dict[str, Tensor]:
        """Each cell forecasts the cloud's fields, and all take the mean of those forecasts."""
        return {
            name: mean.mean(cell_axis, keepdim=True) if name in CLOUD_NAMES else mean
            for name, mean in zip(self.cost_fields, means.unbind(), strict=True)
        }

    def loss(self, batch: Forks, precision: torch.dtype = torch.float32) -> dict[str, Tensor]:
        """Likelihood on the first branch, and squared error on all branches' cost differences."""
        layout = batch.scenario.layout
        context = self.read(batch.scenario, batch.history, precision)
        steered = self.steer(context, self.unit(batch.plans))

        observed = by_cell(layout, torch.as_tensor(batch.futures))  # (episodes, steps, cells, ...)
        change = self._change(steered[:, :, :, 0])
        raw = context.base + F.pad(change, (0, 0, 0, 0, self.shared_steps, 0))
        # A quarter of the likelihood is the traffic's, a quarter is inside the delay, half after.
        shares = [1 / 4 / max(self.shared_steps, 1)] * self.shared_steps
        shares += [1 / 2 / self.later_steps] * self.later_steps
        by_step = self.horizon_steps * torch.tensor(shares)[:, None, None]
        likelihood = self.traffic_heads.loss(context.traffic.transpose(2, 3), observed) / 4
        likelihood += self.steered_heads.loss(raw.transpose(2, 3), observed, by_step)

        later_s = self.later_steps * batch.scenario.control.period_s
        units = torch.as_tensor(batch.weights) * layout.cells / later_s
        implied = self.unit_costs(context, steered) * units
        served = torch.as_tensor(batch.costs) * units
        differences, level = fork_errors(implied, served, QUIET_COST, plan_axis=2)
        return {
            "likelihood": likelihood,
            "differences": DIFFERENCE_WEIGHT * differences.sum(-1).mean(),
            "level": DIFFERENCE_WEIGHT / 2 / level.shape[2] * level.sum(-1).mean(),
        }

    def proposal_loss(
        self, batch: Forks, weights: np.ndarray, strain_weight: float = STRAIN_WEIGHT
    ) -> dict[str, Tensor]:
        """The implied cost of the proposed plans, under `weights` (episodes, components)."""
        with torch.no_grad():
            context = self.read(batch.scenario, batch.history)
        prices = torch.as_tensor(weights)
        plans, strain = self.proposal(context.features, context.coupling, prices)
        costs = self.unit_costs(context, self.steer(context, plans[:, None]))
        shares = prices / prices.sum(-1, keepdim=True).clamp(min=1e-12)
        return {
            "cost": (costs.sum((2, 3)) * shares).sum(-1).mean(),
            "strain": strain_weight * strain,
        }

    @torch.inference_mode()
    def _encode(self, scenario: Scenario, history: History) -> Context:
        return self.read(scenario, history.observations)

    @torch.inference_mode()
    def propose(self, context: Encoded) -> np.ndarray:
        weights = torch.tensor([list(cost.weights(context.scenario).values())], dtype=torch.float32)
        return self.proposal(context.own.features, context.own.coupling, weights)[0].numpy()

    @torch.inference_mode()
    def _forecast(self, context: Context, plans: np.ndarray) -> HeadForecast:
        steered = self.steer(context, self.unit(plans))
        later = cache(lambda: self._steered_raw(context, steered))  # the planner never needs it

        def for_every_plan(raw: Tensor) -> Tensor:
            return raw.transpose(2, 3).unsqueeze(2).expand(-1, -1, plans.shape[1], -1, -1, -1)

        def raw_of(name: str) -> Tensor:
            if name in self.traffic_heads.place:
                return for_every_plan(context.traffic[..., self.traffic_heads.place[name]])
            place = self.steered_heads.place[name]
            inside = for_every_plan(context.base[..., : self.shared_steps, :, place])
            return torch.cat([inside, later()[..., place]], dim=3)

        means = {name: mean.numpy() for name, mean in self.cost_means(context, steered).items()}
        return HeadForecast(self.heads, raw_of, context.scenario.cells, means)

    def _steered_raw(self, context: Context, steered: Tensor) -> Tensor:
        """After the delay: (members, episodes, plans, steps, cells, RAW, steerable fields)."""
        raw = context.base[:, :, :, None, self.shared_steps :] + self._change(steered)
        return raw.permute(0, 1, 3, 4, 2, 5, 6)

    def _change(self, steered: Tensor) -> Tensor:
        return self.steered_out(steered).float().unflatten(-1, (self.later_steps, RAW, -1))
