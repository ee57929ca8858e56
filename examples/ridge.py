"""A world model of your own: ridge regression from the last step and the plan to what follows.

ranwm collect --episodes 60 --branches 8 --out runs/data
ranwm train --data runs/data --model examples/ridge.py:Ridge --out runs/ridge
ranwm validate --controllers runs/ridge causal
"""

from types import SimpleNamespace

import numpy as np


def features(last, plans):
    """(..., fields) and θ as (..., 2, 1, P), joined into (..., inputs)."""
    last = np.broadcast_to(np.log1p(np.abs(last)), (*plans.shape[:-3], last.shape[-1]))
    theta = plans.reshape(*plans.shape[:-3], -1)
    return np.concatenate([last, theta, theta**2, np.ones_like(theta[..., :1])], axis=-1)


class Ridge:
    def fit(self, datasets, seed):
        inputs, futures = [], []
        for shard in (shard for dataset in datasets for shard in dataset.shards):
            last = shard["observations"][
                :, shard.scenario.warmup_steps - 1 + shard["branch_seconds"]
            ]
            inputs.append(features(last, shard["branch_plans"][:, :, 0]))
            futures.append(shard["branch_first"])
        x, y = (np.concatenate(parts, dtype=float) for parts in (inputs, futures))
        x, targets = x.reshape(-1, x.shape[-1]), y.reshape(-1, y[0, 0].size)
        weights = np.linalg.solve(x.T @ x + 10 * np.eye(x.shape[1]), x.T @ targets)
        self.weights = weights.reshape(-1, *y.shape[2:])  # (inputs, steps, fields)

    def state_dict(self):
        return {"weights": self.weights}

    def load_state_dict(self, state):
        self.weights = state["weights"]

    def encode(self, scenario, history):
        return scenario.layout, history.observations[:, None, -1]

    def forecast(self, context, plans):
        layout, last = context
        fields = layout.view(np.tensordot(features(last, plans), self.weights, 1).clip(0))
        return SimpleNamespace(mean=lambda name: fields[name][None])  # one member
