"""The native vector environments, as Stable-Baselines3 takes them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from ransim_fast.envs.base import BatchEnv


class VecEnv(vec_env.VecEnv):
    """`num_envs` episodes, stepped in one call. `options` are those of `gymnasium.make`."""

    def __init__(self, env_id: str = "ransim_fast/RAN-v0", num_envs: int = 64, **options: Any):
        batch = gymnasium.make_vec(
            env_id, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **options
        )
        assert isinstance(batch, BatchEnv)
        self.batch, self.task = batch, batch.task
        super().__init__(num_envs, batch.single_observation_space, batch.single_action_space)

    def reset(self) -> np.ndarray:
        observations, _ = self.batch.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.batch.step(self._actions)
        ended = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for i in np.flatnonzero(ended):
            infos[i] = {k: v[i].item() for k, v in info["final_info"].items() if k[0] != "_"}
            infos[i]["terminal_observation"] = info["final_obs"][i]
            infos[i]["TimeLimit.truncated"] = bool(truncated[i])
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.batch.close()

    # The episodes share one environment, so it answers for each of them.
    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.batch, attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        answer = getattr(self.batch, method_name)(*arguments, **options)
        return [answer for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
