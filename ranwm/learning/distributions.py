"""The distributions that a head can emit. Each is three raw numbers and a field's usual scale."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

LOG_SQRT_TAU = 0.5 * math.log(math.tau)
TINY = 1e-6  # of a field's scale


def positive_mean(raw: Tensor, scale: Tensor) -> Tensor:
    """Exponential near zero and linear in overload, where an exponential would run away."""
    # Flattening keeps the gradient contiguous, on which softplus is ten times quicker.
    return scale * (F.softplus(raw.flatten()).view(raw.shape) + TINY)


def _bounded_exp(raw: Tensor, low: float, high: float) -> Tensor:
    middle, half = math.log(low * high) / 2, math.log(high / low) / 2
    return torch.exp(middle + half * torch.tanh(raw / half))


RAW = 3  # numbers that describe one field's distribution


class Distribution:
    def __init__(self, first: Tensor, second: Tensor, third: Tensor, scale: Tensor) -> None:
        self.first, self.second, self.third, self.scale = first, second, third, scale

    def mean(self) -> Tensor:
        return positive_mean(self.first, self.scale)

    def log_likelihood(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def cdf(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class NegativeBinomial(Distribution):
    def dispersion(self) -> Tensor:
        return _bounded_exp(self.second, 0.003, 3000)

    def log_likelihood(self, x: Tensor) -> Tensor:
        mean, r = self.mean(), self.dispersion()
        ways = torch.lgamma(x + r) - torch.lgamma(r) - torch.lgamma(x + 1)
        return ways - r * torch.log1p(mean / r) - x * torch.log1p(r / mean)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        mean, r = self.mean().numpy(), self.dispersion().numpy()
        return rng.poisson(rng.gamma(r, mean / r))


class Gaussian(Distribution):
    def deviation(self) -> Tensor:
        return self.scale * _bounded_exp(self.second, 0.01, 4)

    def log_likelihood(self, x: Tensor) -> Tensor:
        deviation = self.deviation()
        return -0.5 * ((x - self.mean()) / deviation) ** 2 - deviation.log() - LOG_SQRT_TAU

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.mean().numpy(), self.deviation().numpy()).clip(0)

    def cdf(self, x: Tensor) -> Tensor:
        return torch.special.ndtr((x - self.mean()) / self.deviation())


class LogGaussian(Distribution):
    """Gaussian on log(1 + x / unit), with the unit a quarter of the field's scale."""

    def deviation(self) -> Tensor:
        return _bounded_exp(self.second, 0.03, 3)

    def mean(self) -> Tensor:
        exponent = (self.first + self.deviation() ** 2 / 2).clamp(0, 20)
        return self.scale / 4 * torch.expm1(exponent)

    def log_likelihood(self, x: Tensor) -> Tensor:
        unit, deviation = self.scale / 4, self.deviation()
        error = (torch.log1p(x / unit) - self.first) / deviation
        return -0.5 * error**2 - (deviation * (x + unit)).log() - LOG_SQRT_TAU

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        logs = rng.normal(self.first.numpy(), self.deviation().numpy())
        return self.scale.numpy() / 4 * np.expm1(logs.clip(0, 20))


class HurdleGamma(Distribution):
    """Exactly zero, or else gamma. Unlike a log-normal's, its fitted mean follows rare peaks."""

    def shape(self) -> Tensor:
        return _bounded_exp(self.second, 0.01, 300)

    def log_likelihood(self, x: Tensor) -> Tensor:
        shape, log_positive = self.shape(), F.logsigmoid(self.third)
        stock = x.clamp(min=self.scale * TINY)
        log_ratio = (shape * stock / self.mean()).log() + log_positive
        gamma = shape * log_ratio - log_ratio.exp() - torch.lgamma(shape) - stock.log()
        return log_positive + torch.where(x > 0, gamma, -self.third)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        shape, positive = self.shape().numpy(), torch.sigmoid(self.third).numpy().clip(1e-12)
        stock = rng.gamma(shape, self.mean().numpy() / (shape * positive))
        return stock * (rng.random(stock.shape) < positive)

    def cdf(self, x: Tensor) -> Tensor:
        shape, positive = self.shape(), torch.sigmoid(self.third)
        stock = torch.special.gammainc(shape, x.clamp(min=0) * shape * positive / self.mean())
        return (x >= 0) * (1 - positive + positive * stock)


Families = Mapping[str | None, type[Distribution]]
FAMILIES: Families = {"count": NegativeBinomial, "log": HurdleGamma, "linear": Gaussian}
