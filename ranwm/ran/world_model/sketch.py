"""A smooth, rough picture of what a plan does, so that the head need only learn the correction.

It follows θ to a command, the commands to the interference between cells, and that to each
slice's load. The rule and the radio themselves run in the engine. Tensors are
(episodes, cells, slices, plans).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ranwm.ran.world_model.tokens import Demand

FEATURES = 24
LN_10 = 2.303
INTERFERENCE_EXPONENT = 0.55  # the first of a neighbour's activity does the most harm


class Theta(NamedTuple):
    """The `needs` rule's parameters, in the unit box."""

    margin: Tensor
    reserve: Tensor
    backlog: Tensor
    elasticity: Tensor
    offload_bias: Tensor
    floor: Tensor
    ramp: Tensor


def named(demand: Tensor, plans: Tensor) -> tuple[Demand[Tensor], Theta]:
    """Each part is made contiguous, since elementwise work is quick only then."""
    by_name, theta = (x.movedim(-1, 0).contiguous() for x in (demand.unsqueeze(3), plans))
    return Demand(*by_name), Theta(*theta)


def command(demand: Demand[Tensor], theta: Theta) -> tuple[Tensor, Tensor]:
    """Each slice's share, and the cell's power in tens of dB."""
    load = demand.load
    share = 3 * load * theta.margin + theta.reserve.square() + demand.backlog * theta.backlog + 1e-4
    elastic = (0.1 + 0.9 * theta.elasticity).square().square() * (load + 0.02)
    for _ in range(2):
        elastic = elastic * (share > 0)
        share = (share + (1 - _of_cell(share)) / (_of_cell(elastic) + 1e-12) * elastic).relu()
    share = (
        (share / _of_cell(share).clamp(min=1)).maximum(demand.min_share).minimum(demand.max_share)
    )
    power = theta.floor[:, :, :1] - 1 + 5 * theta.ramp[:, :, :1].square() * _of_cell(load)
    return share / _of_cell(share).clamp(min=1), power.clamp(max=0)


def plan_features(demand_array: Tensor, plans: Tensor, coupling: Tensor) -> Tensor:
    """(..., FEATURES)."""
    demand, theta = named(demand_array, plans)
    share, power = command(demand, theta)
    neighbours = coupling.float() / (coupling.float().sum(-1, keepdim=True) + 1e-6)

    def heard(power: Tensor, utilization: Tensor) -> Tensor:
        sent = (torch.exp(LN_10 * power) * utilization)[:, :, 0]
        return ((neighbours @ sent).unsqueeze(2) + 0.003) ** INTERFERENCE_EXPONENT

    # The load was measured at today's power and interference, and grows as the link worsens.
    heard_now = heard(demand.power, demand.utilization)
    slowness_now = _log_slowness(demand, demand.power, heard_now)
    load = demand.load * torch.exp(_log_slowness(demand, power, heard_now) - slowness_now)
    wanted = (load + demand.backlog / 3 + demand.is_buffer).minimum(demand.max_share)
    utilization = _of_cell(wanted.minimum(share + demand.lends)).clamp(max=1)
    heard_then = heard(power, utilization)
    slowing = _log_slowness(demand, power, heard_then) - slowness_now
    load = demand.load * slowing.exp()

    log_share, job_load = (share + 0.003).log(), demand.load + demand.job_share
    features = [
        *(2 * part - 1 for part in theta),
        4 * torch.sigmoid(8 * theta.offload_bias - 4 + demand.gpu_gap_s) - 2,
        4 * power + 2,
        4 * torch.exp(LN_10 * power) - 1.5,
        4 * share - 1.5,
        log_share / 1.5 + 1,
        log_share - (demand.load + 0.003).log(),
        log_share - (job_load + 0.003).log(),
        4 * (share - demand.load).clamp(min=-1),
        2 * torch.tanh(share / (job_load + 1e-4) - 1.5),
        5 * slowing,
        5 * (heard_then - heard_now),
        3 * utilization - 1.5,
        5 * torch.exp(LN_10 * power) * utilization - 1.5,
        2 * torch.tanh(2 * (log_share - (load + 0.003).log())),
        2 * torch.tanh(log_share - (job_load * slowing.exp() + 0.003).log() - 0.5),
        2 * torch.tanh(3 * (_of_cell(load) - 0.8)),
        5 * slowing * demand.load.clamp(max=1.5),
    ]
    return torch.stack(torch.broadcast_tensors(*features)).movedim(0, -1)


def _of_cell(by_slice: Tensor) -> Tensor:
    return by_slice.sum(2, keepdim=True)


def _log_slowness(demand: Demand[Tensor], power: Tensor, heard: Tensor) -> Tensor:
    """The log of a bit's airtime, between the four corners that the link's survey gives."""
    at_full = demand.alone + heard * (demand.crowded - demand.alone)
    at_low = demand.low_alone + heard * (demand.low_crowded - demand.low_alone)
    return at_full - power * (at_low - at_full)
