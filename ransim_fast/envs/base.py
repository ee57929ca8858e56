"""Gymnasium's single and vector interfaces, over a task that steps a whole batch at once."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from ransim_fast.errors import InputError, whole_number
from ransim_fast.simulator import MAX_EPISODES, MAX_SEED, checked_seeds

Info = dict[str, Any]
DRAWN_SEEDS = 2**62  # and up, far from any that a command uses by default


class Task(Protocol):
    """A batch of episodes. The spaces are those of one, and arrays start with an episode axis.

    It may also have `closing_cost()`: what each episode's last reward loses, if it ends now.
    """

    @property
    def observation_space(self) -> gymnasium.Space[Any]: ...

    @property
    def action_space(self) -> gymnasium.Space[Any]: ...

    def reset(self, seeds: np.ndarray, only: np.ndarray | None = None) -> np.ndarray:
        """Start every episode, or `only` those of a mask. Returns all the observations."""
        ...

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Observations, rewards, and whether each episode has terminated or been truncated."""
        ...

    def totals(self) -> dict[str, np.ndarray]:
        """What each episode is judged by, for the info of its last step."""
        ...


def successors(seeds: np.ndarray) -> np.ndarray:
    """Each episode's seed gives the next one's, so that single and vector environments agree."""
    stepped = seeds * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return stepped % np.uint64(DRAWN_SEEDS) + np.uint64(DRAWN_SEEDS)


def first_seeds(
    given: Any, count: int, last: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """The seeds of a reset: a list, or `given` and those after it. None follows on the `last`."""
    if given is None:
        given = [None] * count
    elif not np.ndim(given):
        first = whole_number("seed", given, 0, MAX_SEED)
        given = range(first, first + count)
    seeds = checked_seeds(0 if seed is None else seed for seed in given)
    if len(seeds) != count:
        raise InputError(f"{count} environments need {count} seeds, not {len(seeds)}")
    if any(unset := [seed is None for seed in given]):
        last = rng.integers(2**62, size=count, dtype=np.uint64) if last is None else last
        seeds = np.where(unset, successors(last), seeds)
    return seeds


def shaped(actions: ArrayLike, shape: Any) -> np.ndarray:
    values = np.asarray(actions)
    if values.shape != shape or values.dtype.kind not in "fiub":
        raise InputError(
            f"an action is numbers of shape {shape}, not {values.dtype} of shape {values.shape}"
        )
    return values


class NoRendering(InputError, TypeError):
    """Stable-Baselines3 asks for a render mode, and does without one only after a TypeError."""


def _refuse_rendering(render_mode: str | None) -> None:
    if render_mode is not None:
        raise NoRendering("these environments do not render; `ranwm play` shows a controller")


def _step_limit(max_episode_steps: int | None) -> int:
    if max_episode_steps in (None, -1):  # Gymnasium's two ways to say "no limit"
        return sys.maxsize
    return whole_number("max_episode_steps", max_episode_steps, 1, sys.maxsize)


def _stepped(task: Task, actions: np.ndarray, at_limit: ArrayLike) -> tuple[np.ndarray, ...]:
    """The task's step, truncating the episodes at their step limit and closing those that end."""
    seen, reward, terminated, truncated = task.step(actions)
    truncated = truncated | at_limit
    if hasattr(task, "closing_cost") and (ended := terminated | truncated).any():
        reward = reward - ended * task.closing_cost()
    return seen, reward, terminated, truncated


class SingleEnv(gymnasium.Env[Any, Any]):
    """`reset(seed=s)` starts the episode that the simulator and the commands give for seed s."""

    def __init__(
        self, task: Task, render_mode: str | None = None, max_episode_steps: int | None = None
    ) -> None:
        _refuse_rendering(render_mode)
        self.task, self._limit, self._steps = task, _step_limit(max_episode_steps), 0
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self._seeds: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._seeds, self._steps = first_seeds(seed, 1, self._seeds, self.np_random), 0
        return self.task.reset(self._seeds)[0], {}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, Info]:
        if self._seeds is None:
            raise ResetNeeded("call reset before step")
        actions, at_limit = (
            shaped(action, self.action_space.shape)[None],
            self._steps + 1 >= self._limit,
        )
        seen, reward, terminated, truncated = _stepped(self.task, actions, at_limit)
        self._steps += 1
        ended = bool(terminated[0]), bool(truncated[0])
        info = {k: v[0].item() for k, v in self.task.totals().items()} if any(ended) else {}
        return seen[0], float(reward[0]), *ended, info


class BatchEnv(VectorEnv[Any, Any, np.ndarray]):
    """`reset(seed=s)` gives environment i the seed s + i. Episodes restart by themselves."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        _refuse_rendering(render_mode)
        self.task, self.num_envs = task, whole_number("num_envs", num_envs, 1, MAX_EPISODES)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        if self.autoreset_mode == AutoresetMode.DISABLED:
            raise InputError("autoreset_mode must be NextStep or SameStep")
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = task.observation_space
        self.single_action_space = task.action_space
        self.observation_space = batch_space(task.observation_space, num_envs)
        self.action_space = batch_space(task.action_space, num_envs)
        self._seeds: np.ndarray | None = None
        self._due = np.zeros(num_envs, bool)  # ended in the last step, and not yet restarted
        self._limit, self._steps = _step_limit(max_episode_steps), np.zeros(num_envs, np.int64)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool or not chosen.any():
            raise InputError(f"reset_mask is {self.num_envs} booleans, at least one of them true")
        if self._seeds is None and not chosen.all():
            raise ResetNeeded("reset every environment before you reset some of them")
        seeds = first_seeds(seed, self.num_envs, self._seeds, self.np_random)
        super().reset(seed=None if seed is None else int(seeds[0]))
        self._due = self._due & ~chosen
        return self._restart(chosen, seeds), {}

    def step(self, actions: ArrayLike) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        if self._seeds is None:
            raise ResetNeeded("call reset before step")
        actions, due = shaped(actions, self.action_space.shape), self._due
        if due.all():
            self._due = ~due
            return self._restart(due), np.zeros(len(due)), ~due, ~due, {}
        seen, reward, terminated, truncated = _stepped(
            self.task, actions, self._steps + 1 >= self._limit
        )
        self._steps += 1
        if due.any():
            seen, reward = self._restart(due), reward * ~due
            terminated, truncated = terminated & ~due, truncated & ~due
        ended = terminated | truncated
        info: Info = {}
        if ended.any():
            for name, values in self.task.totals().items():
                info |= {name: values * ended, f"_{name}": ended.copy()}
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._due = ended
        elif ended.any():
            last = np.full(len(ended), None, object)
            for index in np.flatnonzero(ended):
                last[index] = seen[index]
            info = {"final_obs": last, "final_info": info}
            info |= {f"_{name}": ended.copy() for name in info}
            seen = self._restart(ended)
        return seen, reward, terminated, truncated, info

    def _restart(self, chosen: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
        last = self._seeds if self._seeds is not None else seeds
        assert last is not None
        self._seeds = np.where(chosen, successors(last) if seeds is None else seeds, last)
        self._steps[chosen] = 0
        return self.task.reset(self._seeds, None if chosen.all() else chosen)


def _limit_given_to_make(caller: FrameType) -> int | None:
    """`gymnasium.make` tells `max_episode_steps` only to a wrapper around the environment.

    The environment must know it too, or an episode that it ends would never be closed.
    Registering a wrapper to go around that one is no way out, as `make_vec` would then refuse.
    """
    if caller.f_code is not gymnasium.make.__code__:
        return None
    spec = caller.f_locals.get("env_spec")
    return caller.f_locals["max_episode_steps"] or getattr(spec, "max_episode_steps", None)


def entry_points(
    task: Callable[..., Task],
) -> tuple[Callable[..., SingleEnv], Callable[..., BatchEnv]]:
    """What `gymnasium.make` and `make_vec` call. Their other arguments go to `task`."""

    def make(render_mode: str | None = None, **options: Any) -> SingleEnv:
        return SingleEnv(task(**options), render_mode, _limit_given_to_make(sys._getframe(1)))

    def make_vec(
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> BatchEnv:
        return BatchEnv(task(**options), num_envs, autoreset_mode, render_mode, max_episode_steps)

    return make, make_vec
