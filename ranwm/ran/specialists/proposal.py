"""A small network that guesses the best plan, so that the search only has to refine it.

It learns by gradient descent through the frozen model, under varied cost weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ranwm.learning.layers import Linear, mlp, normalise

WIDTH = 128


class Proposal(nn.Module):
    def __init__(self, features: int, components: int, parameters: int, per_cell: bool) -> None:
        super().__init__()
        self.per_cell = per_cell
        self.embed = Linear(1, features, WIDTH)
        self.embed_weights = Linear(1, components, WIDTH, 0.5)
        self.layers = nn.ModuleList(mlp(1, 2 * WIDTH, WIDTH, WIDTH) for _ in range(2))
        self.out = mlp(1, WIDTH, WIDTH, 2 * parameters, 0.1)

    def start_at(self, unit_theta: Tensor) -> None:
        with torch.no_grad():
            self.out[-1].get_parameter("bias").copy_(unit_theta.clamp(0.1, 0.9).logit().repeat(2))

    def forward(self, features: Tensor, coupling: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Plans (episodes, 2, groups, P) in the unit box, and how hard they strain at its walls.

        `features` is (members, episodes, cells, width), and `weights` (episodes, components).
        """
        shares = weights / weights.sum(-1, keepdim=True).clamp(min=1e-12)
        x = self.embed(features.permute(1, 2, 0, 3).flatten(2)[None])
        x = x + self.embed_weights((shares + 0.01).log()[None, :, None] + 2)
        for layer in self.layers:
            own = normalise(x)
            x = x + layer(torch.cat([own, coupling @ own], dim=-1))
        x = x if self.per_cell else x.mean(2, keepdim=True)
        logits = self.out(normalise(x))[0].unflatten(-1, (2, -1)).transpose(1, 2)
        return F.sigmoid(logits), logits.square().mean()
