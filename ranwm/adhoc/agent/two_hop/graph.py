"""Links as tensors, and the ways of passing messages along them. All cost O(links)."""

import warnings
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.network import find_links

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", UserWarning)


class Graph:
    def __init__(self, links: Links, range_m: np.ndarray) -> None:
        """`range_m` is by flat node."""
        self.links, self._range_m, self.nodes = links, range_m, len(range_m)

    @classmethod
    def of(cls, network: Network, reach: float = 1.0) -> Graph:
        """The pairs of active nodes within `reach` times the radio range."""
        links = (
            network.links
            if reach == 1
            else find_links(network.position_m, network.active, reach * network.range_m)
        )
        return cls(links, network.range_m.repeat(network.active.shape[1]))

    @cached_property
    def node(self) -> Tensor:
        return torch.as_tensor(self.links.node)

    @cached_property
    def neighbour(self) -> Tensor:
        return torch.as_tensor(self.links.neighbour).long()

    @cached_property
    def distance(self) -> Tensor:
        """In units of the range."""
        return torch.as_tensor(self.links.distance_m / self._range_m[self.links.node]).float()

    @cached_property
    def _adjacency(self) -> Tensor:
        first, neighbour = (torch.as_tensor(array) for array in self.links[:2])
        return torch.sparse_csr_tensor(
            first, neighbour, torch.ones(len(neighbour)), (self.nodes,) * 2
        )

    def sum_around(self, x: Tensor) -> Tensor:
        """Each node's sum over its neighbours."""
        return self._adjacency @ x

    def sum_links(self, values: Tensor) -> Tensor:
        """(links, ...) summed at each link's near end."""
        return values.new_zeros(self.nodes, *values.shape[1:]).index_add_(0, self.node, values)

    def max_around(self, x: Tensor) -> Tensor:
        """Each node's largest value among its neighbours, and at least 0."""
        index = self.node[:, None].expand(-1, x.shape[1])
        return torch.zeros_like(x).scatter_reduce(
            0, index, x.index_select(0, self.neighbour), "amax"
        )

    def attend(self, scores: Tensor, values: Tensor) -> Tensor:
        """Softmax of `scores` (links, heads) over a node's links and an empty slot."""
        weights = scores.clamp(max=30).exp()
        total = 1 + self.sum_links(weights)
        return (self.sum_links(weights.unsqueeze(-1) * values) / total.unsqueeze(-1)).flatten(1)
