"""What one training step minimises."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ranwm.learning.distributions import FAMILIES
from ranwm.learning.fork_loss import fork_errors
from ranwm.ran.targets.debts import HIGH_DEBT
from ranwm.ran.world_model.forks import Forks
from ranwm.ran.world_model.network import Network
from ranwm.ran.world_model.tokens import TOKEN_FIELDS

QUIET_OUTCOME = 0.02  # below it, noise stops shrinking
LEVEL_WEIGHT = 0.15
ENERGY_WEIGHT = 4  # it has far less noise than a missed share, so a fork says more about it
PROPOSAL_PULL = 0.3  # the part of the proposal's gradient that reaches the trunk
LIKELIHOOD_WEIGHT = 0.03  # small, since the trunk's first job is to tell plans apart
STRAIN_WEIGHT = 2e-4  # keeps the proposal off the edges of the box, where it could not move
PRICE_LOG_SD = 0.4
BY_FAMILY = {
    family: [index for index, field in enumerate(TOKEN_FIELDS) if field.likelihood == likelihood]
    for likelihood, family in FAMILIES.items()
}


def losses(
    network: Network,
    forks: Forks,
    rng: np.random.Generator,
    precision: torch.dtype,
    with_fields: bool = True,
) -> dict[str, Tensor]:
    coupling, inputs = (torch.as_tensor(x).to(precision) for x in (forks.coupling, forks.inputs))
    demand, plans, outcomes, prices, default, usual = (
        torch.as_tensor(x).float()
        for x in (
            forks.demand,
            forks.plans,
            forks.outcomes,
            forks.prices,
            forks.default,
            forks.usual,
        )
    )
    state = network.read(inputs, coupling)
    steered = network.head(state, demand, plans, coupling)
    predicted = network.head.outcomes(steered)
    differences, level = fork_errors(predicted, outcomes, QUIET_OUTCOME, plan_axis=-1)
    weights = predicted.new_tensor([*[1] * inputs.shape[2], ENERGY_WEIGHT, 1])[:, None]
    found = {
        "differences": (weights * differences).mean(),
        "level": LEVEL_WEIGHT * (weights * level).mean(),
    }

    prices = prices * torch.as_tensor(_price_factors(rng, *prices.shape[::2]))
    pulled = state.detach().lerp(state, PROPOSAL_PULL)
    logits = network.proposal(pulled, demand, prices, default, coupling)
    with _frozen(network.head):
        proposed = network.head(state.detach(), demand, logits.sigmoid(), coupling)
        costs = (network.head.outcomes(proposed)[..., 0] * prices).sum(-1).mean(-1)
    # Each scenario counts by the share of its cost that is saved, however small that cost is.
    scale = costs.detach() / 2 + ((usual / 2 + 0.003) * prices).sum(-1).mean(-1) + 1e-12
    found |= {
        "proposal": 0.2 * (costs / scale).mean(),
        "strain": STRAIN_WEIGHT * logits.square().mean(),
    }
    if with_fields:
        found["likelihood"] = LIKELIHOOD_WEIGHT * _surprise(
            network, state, steered[..., :1, :], forks
        )
    return found


def _price_factors(rng: np.random.Generator, states: int, components: int) -> np.ndarray:
    logs = rng.normal(0, PRICE_LOG_SD, (states, 1, components))
    logs[..., :-2] += (
        HIGH_DEBT
        / 2
        * rng.random(states)[:, None, None]
        * (rng.random((states, 1, components - 2)) < 0.04)
    )
    return np.exp(logs, dtype=np.float32)


@contextmanager
def _frozen(module: nn.Module) -> Iterator[None]:
    module.requires_grad_(False)
    yield
    module.requires_grad_(True)


def _surprise(network: Network, state: Tensor, steered: Tensor, forks: Forks) -> Tensor:
    """The mean negative log-likelihood of a field."""
    raw = network.decoder(
        state, steered, torch.as_tensor(forks.second), torch.as_tensor(forks.later)
    )
    raw = raw.reshape(-1, *raw.shape[-2:]).permute(2, 1, 0)  # (fields, RAW, tokens)
    fields, scales = (torch.as_tensor(x).flatten(0, -2).T for x in (forks.fields, forks.scales))
    total = raw.new_zeros(())
    for family, places in BY_FAMILY.items():
        first, second, third = raw[places].unbind(1)
        total = (
            total
            + family(first, second, third, scales[places]).log_likelihood(fields[places]).sum()
        )
    return -total / fields.numel()
