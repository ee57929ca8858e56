"""Stable-Baselines3's PPO with what `causal-cell` has: the model-free rival.

One policy, shared by the cells, sets each cell's θ of `lookahead` and pays that cell's cost.

python examples/ppo.py --cpu-minutes 22
ranwm evaluate --controllers lookahead causal-cell examples/ppo.py:trained
"""

import time
from pathlib import Path

import numpy as np
import torch
from gymnasium.spaces import Box
from safetensors.torch import load_file, save_file
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv

from ransim_fast import Scenario, cost
from ransim_fast.envs.ran import RanTask
from ransim_fast.sites import coupling
from ranwm import cli
from ranwm.ran.control.baselines import baseline
from ranwm.ran.episodes import run_episodes
from ranwm.runtime import seeds

STORED = Path("runs/ppo.safetensors")
PRESETS = ["nominal", "extra_xr", "heavy_cloud"]
NETWORK = Scenario.load("nominal")
CELLS, DELAY_S = NETWORK.cells, NETWORK.shared_s
NEIGHBOURS = (coupling(NETWORK) / coupling(NETWORK).sum(1, keepdims=True)).astype(np.float32)
TRAFFICS, COPIES = 24, 4  # of a rollout; copies share their traffic, as `causal-cell`'s forks do
CHECKPOINTS = 10
SELECTION_SEEDS = range(seeds.VALIDATION, seeds.VALIDATION + 100)


def new_task():
    return RanTask(PRESETS, "lookahead", per_cell=True, history_s=NETWORK.history_s)


def by_cell(observations):
    """A row for each cell: its history, its neighbours' and the cloud's, on a log scale."""
    rows = np.log1p(np.abs(observations)).reshape(len(observations), NETWORK.history_s, -1)
    own, cloud = NETWORK.layout.split(rows)
    own = own.swapaxes(1, 2).reshape(len(rows), CELLS, -1)
    cloud = cloud.reshape(len(rows), 1, -1).repeat(CELLS, axis=1)
    return np.concatenate([own, NEIGHBOURS @ own, cloud], -1).reshape(len(rows) * CELLS, -1)


class Cells(VecEnv):
    """Every cell of every episode is an environment of its own."""

    set_attr = env_method = env_is_wrapped = close = None  # PPO calls none of them

    def __init__(self, seed, shared_cost):
        self.task, self.next_seed = new_task(), seeds.TRAINING + seed * 1_000_000
        self.prices = cost.price_row(NETWORK).astype(np.float32)
        self.payers = np.ones((CELLS, CELLS)) if shared_cost else np.eye(CELLS)
        self.centre, self.spread = np.float32(0), np.float32(1)
        box = Box(-np.inf, np.inf, self.reset().shape[1:])
        super().__init__(TRAFFICS * COPIES * CELLS, box, Box(-1, 1, (self.task.rule.size,)))

    def get_attr(self, attr_name, indices=None):
        return [None]

    def standardise(self, actions):
        """Scale the inputs by what an episode under these actions gives."""
        seen = np.concatenate([self.step(each)[0] for each in actions])
        self.centre, self.spread = seen.mean(0), seen.std(0).clip(0.1)

    def reset(self):
        self.next_seed += TRAFFICS
        chosen = np.arange(self.next_seed - TRAFFICS, self.next_seed, dtype=np.uint64)
        return self._inputs(self.task.reset(chosen.repeat(COPIES)))

    def step_async(self, actions):
        self.actions = actions.reshape(TRAFFICS * COPIES, -1)

    def step_wait(self):
        seen, _, _, ended = self.task.step(self.actions)
        own_cost = NETWORK.layout.split(seen[:, -len(self.prices) :] * self.prices)[0].sum(-1)
        inputs = self.reset() if ended.all() else self._inputs(seen)
        rewards = -CELLS * own_cost @ self.payers
        return inputs, rewards.ravel(), ended.repeat(CELLS), [{}] * self.num_envs

    def _inputs(self, observations):
        return (by_cell(observations) - self.centre) / self.spread


class Credit(RolloutBuffer):
    """Whole episodes, with each action credited only for what it could change."""

    def compute_returns_and_advantage(self, last_values, dones):
        # A command is paid for once it takes effect, which an episode's last ones never do.
        self.rewards[:-DELAY_S] = self.rewards[DELAY_S:].copy()
        self.rewards[-DELAY_S:] = self.values[-DELAY_S:]
        self.episode_starts[1 - DELAY_S :] = 1
        super().compute_returns_and_advantage(last_values, dones)
        # The traffic's luck is common to its copies, so their mean takes it out.
        by_copy = self.advantages.reshape(-1, TRAFFICS, COPIES, CELLS)
        by_copy -= by_copy.mean(2, keepdims=True)


def network(width):
    return {"net_arch": {"pi": [width, width], "vf": [64, 64]}, "activation_fn": torch.nn.SiLU}


def as_controller(policy, centre, spread):
    def mean_action(observations):
        return policy.predict((by_cell(observations) - centre) / spread, deterministic=True)[0]

    return new_task().controller(mean_action)


def train(
    cpu_minutes: float,
    out: Path = STORED,
    learning_rate: float = 3e-4,
    gamma: float = 0.9,
    gae_lambda: float = 0.9,
    width: int = 128,
    epochs: int = 2,
    log_std: float = -2.0,
    shared_cost: bool = False,
    seed: int = 0,
):
    """Train on one thread until the time is spent, and keep the best of ten checkpoints.

    The learning rate falls to zero. Scoring the checkpoints is not counted in the time.
    With `shared_cost`, each cell pays the whole network's cost.
    """
    torch.set_num_threads(1)
    budget_s, began_s = 60 * cpu_minutes, time.process_time()

    def spent():
        return min(1.0, (time.process_time() - began_s) / budget_s)

    env, episode_s = Cells(seed, shared_cost), NETWORK.control.episode_s
    agent = PPO(
        "MlpPolicy",
        env,
        lambda _: learning_rate * (1 - spent()),
        n_steps=episode_s,
        batch_size=episode_s * env.num_envs // 16,
        n_epochs=epochs,
        gamma=gamma,
        gae_lambda=gae_lambda,
        rollout_buffer_class=Credit,
        policy_kwargs=network(width) | {"log_std_init": log_std},
        seed=seed,
        device="cpu",
    )
    tuning = 2 * env.task.rule.to_unit(baseline("lookahead").theta_for(NETWORK)) - 1
    agent.policy.action_net.bias.data[:] = torch.tensor(tuning)
    noise = np.random.default_rng(seed).normal(size=(episode_s, env.num_envs, len(tuning)))
    env.standardise(tuning + np.exp(log_std) * noise)
    scales = {"centre": torch.tensor(env.centre), "spread": torch.tensor(env.spread)}
    controller, costs = as_controller(agent.policy, env.centre, env.spread), []

    out.parent.mkdir(parents=True, exist_ok=True)
    for checkpoint in range(1, CHECKPOINTS + 1):
        while spent() < checkpoint / CHECKPOINTS:
            agent.learn(episode_s * env.num_envs, reset_num_timesteps=False)
        paused_s = time.process_time()
        runs = [run_episodes(controller, name, SELECTION_SEEDS, threads=1) for name in PRESETS]
        costs.append(float(np.mean([run.episode_costs for run in runs])))
        print(f"{agent.num_timesteps // CELLS:,} simulated seconds: cost {costs[-1]:.2f}")
        if costs[-1] == min(costs):
            save_file(agent.policy.state_dict() | scales, out)
        began_s += time.process_time() - paused_s
    return {"selection_cost": min(costs), "out": str(out)}


def trained(path=STORED):
    """The stored agent's mean action, as a controller."""
    tensors = load_file(path)
    centre, spread = tensors.pop("centre").numpy(), tensors.pop("spread").numpy()
    size, width = tensors["action_net.weight"].shape
    spaces = Box(-np.inf, np.inf, centre.shape), Box(-1, 1, (size,))
    policy = ActorCriticPolicy(*spaces, lambda _: 0.0, **network(width))
    policy.load_state_dict(tensors)
    return as_controller(policy, centre, spread)


if __name__ == "__main__":
    cli.run(train, print)
