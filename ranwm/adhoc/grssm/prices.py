"""The reward: a node earns 1 in a round in which it is served, less its price × what it spends."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ransim_fast.adhoc import Network
from ranwm.adhoc.grssm.model import flat

THRIFTS = (0.1, 1.2)  # the range that a policy is trained on
STEEPNESS = 0.6  # the power by which a price rises as a battery falls behind the mean
RESERVE_ROUNDS = 50  # of usual spending, which keep the price of an empty battery finite


class Prices(NamedTuple):
    """Tensors are by flat node."""

    per_j: Tensor
    usual: Tensor  # the priced spending of a usual round
    charges: Tensor  # the energy constants, priced

    @classmethod
    def of(cls, network: Network, charges_j: Tensor, thrift: np.ndarray) -> Prices:
        """An episode's `thrift` is the price of a usual round's spending, at the mean battery.

        That unit is only rough. It lets one range of prices suit any density and energy constants.
        """
        active, living = network.active, network.active.sum(1).clip(1)

        def mean(values: np.ndarray) -> np.ndarray:
            return (values * active).sum(1) / living

        idle, change, send, far, members, backhaul = charges_j.numpy().T.reshape(-1, *active.shape)
        head_share = mean(1 / (1 + np.diff(network.links.first).reshape(active.shape)))
        usual_j = mean(idle + send + far / 3 + members / 10) + 1e-12
        usual_j += head_share * mean(backhaul + change / 5)
        reserve_j = RESERVE_ROUNDS * usual_j[:, None]
        behind = (mean(network.energy_j)[:, None] + reserve_j) / (network.energy_j + reserve_j)
        usual = thrift[:, None] * (behind**STEEPNESS).clip(0.25, 4)
        per_j = flat(usual / usual_j[:, None])
        return cls(per_j, flat(usual), per_j[:, None] * charges_j)

    def as_inputs(self) -> Tensor:
        return torch.cat([self.usual[:, None], self.charges + 0.1], -1).log()
