"""The loss on forked plans, which teaches a model what each plan changes."""

from torch import Tensor


def fork_errors(
    predicted: Tensor, observed: Tensor, quiet: float, plan_axis: int
) -> tuple[Tensor, Tensor]:
    """Squared errors in the differences among a state's plans, and in their common level.

    The traffic's luck is common to a state's branches, so it drops out of their differences.
    Noise grows with cost above `quiet`. Unweighted, ruinous plans would drown the fine choices
    among good ones.
    """
    trust, error = 1 / (quiet + predicted.detach()), predicted - observed
    level = (trust * error).sum(plan_axis, keepdim=True) / trust.sum(plan_axis, keepdim=True)
    return trust * (error - level).square(), trust * level.square()
