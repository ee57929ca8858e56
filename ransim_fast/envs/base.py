"""Gymnasium's single and vector interfaces, over a task that steps a whole batch at once."""

from collections.abc import Callable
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
    """A batch of episodes. The spaces are those of one, and arrays start with an episode axis."""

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
    """The seeds of a reset: a list, `given` and those after it, or what follows the `last`."""
    if given is None:
        return successors(
            rng.integers(2**62, size=count, dtype=np.uint64) if last is None else last
        )
    first = 0 if np.ndim(given) else whole_number("seed", given, 0, MAX_SEED)
    seeds = checked_seeds(given if np.ndim(given) else range(first, first + count))
    if len(seeds) != count:
        raise InputError(f"{count} environments need {count} seeds, not {len(seeds)}")
    return seeds


def shaped(actions: ArrayLike, shape: Any) -> np.ndarray:
    values = np.asarray(actions)
    if values.shape != shape or values.dtype.kind not in "fiub":
        raise InputError(
            f"an action is numbers of shape {shape}, not {values.dtype} of shape {values.shape}"
        )
    return values


def _refuse_rendering(render_mode: str | None) -> None:
    if render_mode is not None:
        raise InputError("these environments do not render; `ranwm play` shows a controller")


class SingleEnv(gymnasium.Env[Any, Any]):
    """`reset(seed=s)` starts the episode that the simulator and the commands give for seed s."""

    def __init__(self, task: Task, render_mode: str | None = None) -> None:
        _refuse_rendering(render_mode)
        self.task = task
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self._seeds: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._seeds = first_seeds(seed, 1, self._seeds, self.np_random)
        return self.task.reset(self._seeds)[0], {}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, Info]:
        if self._seeds is None:
            raise ResetNeeded("call reset before step")
        seen, reward, terminated, truncated = self.task.step(
            shaped(action, self.action_space.shape)[None]
        )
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

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        if not np.all((options or {}).get("reset_mask", True)):
            raise InputError("a native vector environment resets all its episodes together")
        self._seeds = first_seeds(seed, self.num_envs, self._seeds, self.np_random)
        super().reset(seed=None if seed is None else int(self._seeds[0]))
        self._due = np.zeros(self.num_envs, bool)
        return self.task.reset(self._seeds), {}

    def step(self, actions: ArrayLike) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        if self._seeds is None:
            raise ResetNeeded("call reset before step")
        actions, due = shaped(actions, self.action_space.shape), self._due
        if due.all():
            self._due = ~due
            return self._restart(due), np.zeros(len(due)), ~due, ~due, {}
        seen, reward, terminated, truncated = self.task.step(actions)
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

    def _restart(self, chosen: np.ndarray) -> np.ndarray:
        assert self._seeds is not None
        self._seeds = np.where(chosen, successors(self._seeds), self._seeds)
        return self.task.reset(self._seeds, None if chosen.all() else chosen)


def entry_points(
    task: Callable[..., Task],
) -> tuple[Callable[..., SingleEnv], Callable[..., BatchEnv]]:
    """What `gymnasium.make` and `make_vec` call. Their other arguments go to `task`."""

    def make(render_mode: str | None = None, **options: Any) -> SingleEnv:
        return SingleEnv(task(**options), render_mode)

    def make_vec(
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> BatchEnv:
        return BatchEnv(task(**options), num_envs, autoreset_mode, render_mode)

    return make, make_vec
