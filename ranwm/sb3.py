"""The native vector environments, as Stable-Baselines3 takes them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from ransim_fast import InputError
from ransim_fast.envs.base import BatchEnv


class VecEnv(vec_env.VecEnv):
    """`num_envs` episodes, stepped in one call. `options` are those of `gymnasium.make`."""

    def __init__(self, env_id: str = "ransim_fast/RAN-v0", num_envs: int = 64, **options: Any):
        batch = gymnasium.make_vec(
            env_id, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **options
        )
        assert isinstance(batch, BatchEnv)
        self.batch, self.task = batch, batch.task
        spaces = {
            "observation_space": batch.single_observation_space,
            "action_space": batch.single_action_space,
        }
        self._own_attributes: list[dict[str, Any]] = [dict(spaces) for _ in range(num_envs)]
        super().__init__(num_envs, **spaces)

    def reset(self) -> np.ndarray:
        observations, _ = self.batch.reset(seed=self._seeds)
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
            infos[i]["TimeLimit.truncated"] = bool(truncated[i] and not terminated[i])
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.batch.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """What an environment was given by `set_attr`, or else what they all share."""
        chosen = [self._own_attributes[i] for i in self._chosen(indices)]
        return [
            own[attr_name] if attr_name in own else getattr(self.batch, attr_name) for own in chosen
        ]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        chosen = self._chosen(indices)
        if len(set(chosen)) == self.num_envs:
            setattr(self.batch, attr_name, value)
        for i in chosen:
            self._own_attributes[i][attr_name] = value

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        if not (chosen := self._chosen(indices)):
            return []
        if method_name == "reset":
            return self._reset_some(chosen, *arguments, **options)
        if method_name == "get_wrapper_attr":
            return self.get_attr(arguments[0], chosen)
        if method_name == "set_wrapper_attr":
            self.set_attr(arguments[0], arguments[1], chosen)
            return [True] * len(chosen)
        method = getattr(self.batch, method_name)
        if len(set(chosen)) < self.num_envs:
            raise InputError(
                f"{method_name} acts on all {self.num_envs} environments at once, so leave out "
                "indices, or use make_vec_env for separate environments"
            )
        return [method(*arguments, **options)] * len(chosen)

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [False] * len(self._chosen(indices))

    def _chosen(self, indices: VecEnvIndices) -> list[int]:
        return [range(self.num_envs)[i] for i in self._get_indices(indices)]

    def _reset_some(
        self, chosen: list[int], *, seed: int | None = None, options: Any = None
    ) -> list[Any]:
        mask = np.isin(range(self.num_envs), chosen)
        seen, _ = self.batch.reset(seed=[seed] * self.num_envs, options={"reset_mask": mask})
        return [(seen[i], {}) for i in chosen]
