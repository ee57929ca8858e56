"""The RAN as a PettingZoo parallel environment, with an agent for each cell."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv

from ransim_fast import cost
from ransim_fast.envs.base import Info, SingleEnv, shaped
from ransim_fast.envs.ran import RanTask, Source
from ransim_fast.errors import InputError
from ransim_fast.fields import CLOUD_FIELDS


class CellsEnv(ParallelEnv[str, np.ndarray, np.ndarray]):
    """An agent sees its cell's fields and the cloud's, sets its cell's θ, and pays its cell's cost.

    With `shared_reward`, each pays the whole network's instead. `state()` is every field.
    """

    metadata: ClassVar[Info] = {"name": "ransim_fast_cells_v0", "render_modes": []}
    render_mode = None

    def __init__(
        self,
        scenario: Source | Sequence[Source] = "nominal",
        rule: str = "queue",
        history_s: int | None = None,
        shared_reward: bool = False,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        self.task, self.shared_reward = RanTask(scenario, rule, True, history_s), shared_reward
        self._whole = SingleEnv(self.task, render_mode, max_episode_steps)
        layout, steps = self.task.scenario.layout, self.task.history_steps
        self.possible_agents = [f"cell{cell}" for cell in range(layout.cells)]
        self.agents: list[str] = []
        self.state_space = self.task.observation_space

        own, cloud = layout.split(np.arange(steps * layout.width).reshape(steps, -1))
        cloud = np.broadcast_to(cloud[:, None], (steps, layout.cells, len(CLOUD_FIELDS)))
        self._columns = np.concatenate([own, cloud], -1).swapaxes(0, 1).reshape(layout.cells, -1)
        self.observation_spaces = self._each(
            [Box(self.state_space.low[at], self.state_space.high[at]) for at in self._columns]
        )
        self.action_spaces = self._each([Box(-1, 1, (self.task.rule.size,)) for _ in self._columns])
        self._prices = [layout.split(cost.price_row(each))[0] for each in self.task.scenarios]

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        return self._state.copy()

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Info, Info]:
        self._state, _ = self._whole.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._each(self._state[self._columns]), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, ArrayLike]) -> tuple[Info, Info, Info, Info, Info]:
        if not self.agents:
            raise InputError("no episode is running; call reset")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise InputError(f"there is no action for {', '.join(missing)}")
        joined = np.concatenate([shaped(actions[a], (self.task.rule.size,)) for a in self.agents])
        self._state, reward, terminated, truncated, info = self._whole.step(joined)
        layout = self.task.scenario.layout
        latest = layout.split(self._state[-layout.width :])[0]
        by_cell = -np.vecdot(latest, self._prices[self.task.turns[0]])
        if truncated:
            by_cell -= self.task.closing_cost_by_cell()[0]
        agents, self.agents = self.agents, [] if truncated else self.agents
        return (
            self._each(self._state[self._columns]),
            dict.fromkeys(agents, reward) if self.shared_reward else self._each(by_cell.tolist()),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: dict(info) for agent in agents},
        )

    def _each(self, values: Any) -> Info:
        return dict(zip(self.possible_agents, values, strict=True))
