"""Links as tensors, and the ways of passing messages along them. All cost O(links)."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.network import find_links

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", UserWarning)


class _Linear(torch.autograd.Function):
    """A sparse product whose transpose is known. torch's own gradient would sort the links."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, back: Callable[[Tensor], Tensor]) -> Any:
        context.back = back
        return matrix @ x.contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return context.back(gradient.contiguous()), None, None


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
        return self._matrix(self.links.neighbour, torch.ones(len(self.links.neighbour)), self.nodes)

    @cached_property
    def _nearness(self) -> Tensor:
        return self._matrix(self.links.neighbour, (1 - self.distance).clamp(min=0), self.nodes)

    @cached_property
    def _incidence(self) -> Tensor:
        count = len(self.links.neighbour)
        return self._matrix(np.arange(count, dtype=np.int32), torch.ones(count), count)

    def _matrix(self, columns: np.ndarray, weights: Tensor, width: int) -> Tensor:
        first = torch.as_tensor(self.links.first)
        return torch.sparse_csr_tensor(
            first, torch.as_tensor(columns), weights, (self.nodes, width)
        )

    def at_near_end(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.node)

    def at_far_end(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.neighbour)

    def sum_around(self, x: Tensor, by_nearness: bool = False) -> Tensor:
        """Each node's sum over its neighbours. Nearness falls from 1 to 0 at the range."""
        symmetric = self._nearness if by_nearness else self._adjacency
        return _Linear.apply(x, symmetric, symmetric.matmul)

    def attend(self, scores: Tensor, values: Tensor) -> Tensor:
        """Softmax of `scores` (links, heads) over a node's links and an empty slot."""
        heads = scores.shape[1]
        widen = torch.eye(heads).repeat_interleave(values.shape[1] // heads, dim=1)
        weights = scores.clamp(-30, 30).exp()
        total, mixed = (
            _Linear.apply(x, self._incidence, self.at_near_end)
            for x in (weights, (weights @ widen) * values)
        )
        return mixed / ((1 + total) @ widen)
