"""Episodes cut into shards, each a pure function of its scenario, seeds and recipe."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ransim_fast import Scenario, Simulator
from ransim_fast.errors import refuse_past
from ransim_fast.threads import spans
from ranwm.ran.control import briefing
from ranwm.ran.control.controller import Controller
from ranwm.ran.scenarios import batch_size
from ranwm.ran.specialists.data.exploration import behaviour_noise, branch_plans
from ranwm.runtime.seeds import generator
from ranwm.runtime.shards import MAX_EPISODE_BYTES, Shard

SHARD_BYTES = 32 << 20


@dataclass(frozen=True)
class Recipe:
    exploration: float
    per_cell: bool
    branches: int
    futures: int
    branch_every_s: int
    horizon_s: int


def plan_shards(
    out: Path, scenarios: list[Scenario], all_seeds: range, recipe: Recipe
) -> list[Shard]:
    shards: list[Shard] = []
    for turn, scenario in enumerate(scenarios):
        own = all_seeds[turn :: len(scenarios)]
        rows_per_step = 1 + recipe.branches * recipe.horizon_s / 2 / recipe.branch_every_s
        episode_bytes = 4 * scenario.layout.width * scenario.episode_steps * rows_per_step
        refuse_past("bytes of data for one episode", episode_bytes, MAX_EPISODE_BYTES)
        size = max(1, min(batch_size(scenario), int(SHARD_BYTES / episode_bytes)))
        for part in spans(len(own), size):
            shards.append(Shard(out, len(shards), scenario, own[part]))
    return shards


def simulate(
    controller: Controller, rule_name: str, scenario: Scenario, seeds: range, recipe: Recipe
) -> dict[str, np.ndarray]:
    simulator = Simulator(scenario, seeds, rule_name)
    rule, steps = simulator.rule, scenario.episode_steps
    shape = (scenario.cells if recipe.per_cell else 1, rule.size)
    generators = [generator("explore", seed) for seed in seeds]
    noises = [behaviour_noise(rng, scenario, shape, recipe.exploration) for rng in generators]
    keep, offset = map(np.stack, zip(*noises, strict=True))
    every = scenario.steps(recipe.branch_every_s)
    branch_steps = range(min(every // 2, steps - 1), steps, every) if recipe.branches else range(0)

    # A fixed θ is known ahead, so the engine can run from one branch point to the next.
    decisions = sorted({0, *branch_steps}) if controller.is_constant else range(steps)
    state = briefing.start(controller, scenario, seeds)
    stretches, forks = [], []
    for step, until in zip(decisions, [*decisions[1:], steps], strict=True):
        chosen, state = controller.act(state, simulator.history)
        centre = rule.to_unit(rule.checked(chosen))
        centre = np.broadcast_to(
            centre[:, None] if centre.ndim == 2 else centre, (len(seeds), *shape)
        )
        if step in branch_steps:
            forks.append(_fork(simulator, centre, generators, recipe))
        actions = rule.from_unit(keep * centre[:, None] + offset[:, step:until])
        actions = actions if recipe.per_cell else actions[:, :, 0]
        stretches.append((actions, *simulator.run(actions)))

    actions, observations, costs = zip(*stretches, strict=True)
    arrays = {
        "observations": np.concatenate([simulator.warmup, *observations], axis=1),
        "actions": np.concatenate(actions, axis=1),
        "costs": np.concatenate(costs, axis=1),
    }
    if forks:
        arrays["branch_seconds"] = np.array(branch_steps, np.int32)  # format 1's name
        arrays |= {name: np.stack([fork[name] for fork in forks], axis=1) for name in forks[0]}
    return arrays


def _fork(
    simulator: Simulator, centre: np.ndarray, generators: list[np.random.Generator], recipe: Recipe
) -> dict[str, np.ndarray]:
    unit = [
        branch_plans(rng, own, recipe.branches) for rng, own in zip(generators, centre, strict=True)
    ]
    plans = simulator.rule.from_unit(np.stack(unit))
    shaped = plans if recipe.per_cell else plans[..., 0, :]
    branches = simulator.branch(shaped, recipe.futures, horizon_s=recipe.horizon_s)
    return {
        "branch_plans": plans,
        "branch_costs": branches.unit_costs.astype(np.float32),
        # The first plan's future is kept whole, and of the others only what a plan can change.
        "branch_first": np.concatenate([branches.shared, branches.branched[:, 0]], axis=1),
        "branch_others": branches.branched[:, 1:][..., simulator.scenario.layout.steerable_columns],
    }
