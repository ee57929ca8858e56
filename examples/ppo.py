"""Stable-Baselines3's PPO on per-cell `direct` commands: the model-free baseline.

python examples/ppo.py --cpu-minutes 22
ranwm evaluate --controllers lookahead causal-cell examples/ppo.py:trained
"""

import time
from pathlib import Path

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from ransim_fast.envs.ran import RanTask
from ranwm import cli
from ranwm.sb3 import VecEnv

STORED = Path("runs/ppo.zip")
TASK = {
    "scenario": ["nominal", "extra_xr", "heavy_cloud"],
    "rule": "direct",
    "per_cell": True,
    "history_s": 1,
}


class Squashed(FlattenExtractor):
    """Fields on a log scale, standardised by what random commands give."""

    def __init__(self, space):
        super().__init__(space)
        env = VecEnv(num_envs=30, **TASK)
        env.seed(0)
        env.reset()
        env.batch.action_space.seed(0)
        seen = [torch.tensor(env.step(env.batch.action_space.sample())[0]) for _ in range(100)]
        spread, centre = torch.std_mean(torch.cat(seen).abs().log1p(), dim=0)
        self.register_buffer("centre", centre)
        self.register_buffer("spread", spread.clamp(min=0.1))

    def forward(self, observations):
        return (observations.abs().log1p() - self.centre) / self.spread


def train(
    cpu_minutes: float,
    out: Path = STORED,
    learning_rate: float = 1e-3,
    gamma: float = 0.8,
    width: int = 128,
    epochs: int = 3,
    log_std: float = 0.0,
    seed: int = 0,
):
    """Train on one thread until the time is spent, with the learning rate falling to zero."""
    torch.set_num_threads(1)
    began_s = time.process_time()

    def left():
        return max(0.0, 1 - (time.process_time() - began_s) / (60 * cpu_minutes))

    env = VecNormalize(VecMonitor(VecEnv(num_envs=384, **TASK)), norm_obs=False, gamma=gamma)
    network = {
        "features_extractor_class": Squashed,
        "net_arch": [width, width],
        "log_std_init": log_std,
    }
    agent = PPO(
        "MlpPolicy",
        env,
        lambda _: learning_rate * left(),
        n_steps=40,
        batch_size=1024,
        n_epochs=epochs,
        gamma=gamma,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )
    agent.learn(10**12, callback=lambda *_: left() > 0)
    agent.learning_rate = learning_rate
    agent.save(out, exclude=["lr_schedule"])
    return {"steps": agent.num_timesteps, "out": str(out)}


def trained(path=STORED):
    """The stored agent's mean action, as a controller."""
    agent = PPO.load(path, device="cpu")
    return RanTask(**TASK).controller(lambda seen: agent.predict(seen, deterministic=True)[0])


if __name__ == "__main__":
    cli.run(train, print)
