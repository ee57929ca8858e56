"""Simulate episodes into a data set."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError, Rule, Scenario, Simulator
from ransim_fast.errors import whole_number
from ransim_fast.scenario import PRESETS
from ranwm import cli
from ranwm.cli.arguments import Scenarios
from ranwm.ran.control import briefing
from ranwm.ran.control.baselines import baseline
from ranwm.ran.control.controller import Controller
from ranwm.ran.controllers import load_controller
from ranwm.ran.scenarios import load_scenarios, require_within_limits
from ranwm.ran.specialists.data import dataset
from ranwm.ran.specialists.data.simulate import Recipe, plan_shards, simulate
from ranwm.ran.stored_rules import describe_rule
from ranwm.ran.variations import widen
from ranwm.reporting.terminal import show_data_set as show
from ranwm.runtime import locks, seeds, storage
from ranwm.runtime.jobs import Job
from ranwm.runtime.shards import write_dataset
from ranwm.runtime.sources import digest_of


@locks.holding
def collect(
    episodes: int,
    out: Path,
    scenario: Scenarios = PRESETS,
    rule: str | None = None,
    controller: str | None = None,
    samples: int | None = None,
    iterations: int | None = None,
    exploration: float = 1.0,
    per_cell: bool = False,
    branches: int = 0,
    futures: int = 1,
    branch_every_s: int = 4,
    horizon_s: int | None = None,
    variations: int = 0,
    seed: int = seeds.TRAINING,
    threads: int | None = None,
    cluster: str | None = None,
) -> dict[str, Any]:
    """Simulate episodes under noisy reactive control and random θ, and store them.

    Args:
        episodes: How many.
        out: A new or empty folder, or that of the same command interrupted.
        scenario: Presets or TOML files, which take turns over the episodes.
        rule: queue, lookahead, needs, direct or module:object. If unset, --controller's or queue.
        controller: Explore around this one. The rule's shipped tuning, or its default, if unset.
        samples: Of that controller's search, in place of its own.
        iterations: Likewise. With 0, `causal` acts on its proposal alone.
        exploration: From 0, the controller as it is, to 1, the full mix of noise and random θ.
        per_cell: Give each cell its own θ.
        branches: Fork visited states, and run this many plans on the same redrawn future.
        futures: Average the branches' costs over this many futures.
        branch_every_s: Seconds between forks.
        horizon_s: Of a branch. The scenario's if unset.
        variations: Use this many variations in load, bursts, tenants, cells and cost weights.
        seed: Of the first episode.
        threads: Every core if unset. The result does not depend on it.
        cluster: The address of a Dask scheduler, to run on its workers.
    """
    job = Job("collect", locals())
    all_seeds, scenarios = seeds.episode_seeds(seed, episodes), load_scenarios(scenario)
    first = scenarios[0]
    if whole_number("variations", variations, 0, 10_000):
        scenarios = widen(scenarios, min(variations, episodes), seed)
        for varied in scenarios:
            require_within_limits(varied)
    scenarios = scenarios[:episodes]
    behaviour, acts_per_cell = _behaviour(controller, rule, scenarios)
    behaviour = behaviour.with_budget(samples, iterations)
    if not 0 <= exploration <= 1:
        raise InputError(f"exploration must be from 0 to 1, not {exploration}")
    horizon_s = first.horizon_s if horizon_s is None else horizon_s
    recipe = Recipe(
        exploration,
        per_cell or acts_per_cell,
        whole_number("branches", branches, 0, 1024),
        whole_number("futures", futures, 1, 1024),
        whole_number("branch_every_s", branch_every_s, 1, 86_400),
        whole_number("horizon_s", horizon_s, first.shared_s + 1, 60),
    )
    box = Rule.named(behaviour.rule, first)
    settings = {
        **describe_rule(box),
        "controller_digest": digest_of(controller),
        "theta": dict(zip(box.names, behaviour.baseline_theta(first).tolist(), strict=True)),
        "recipe": asdict(recipe),
        "seeds": [[all_seeds.start, all_seeds.stop]],
        "controller_seeds": [[s.start, s.stop] for s in behaviour.seen_seeds],
        **storage.describe(scenarios),
    }
    return write_dataset(
        job,
        dataset.KIND,
        settings,
        plan_shards(job.folder, scenarios, all_seeds, recipe),
        dataset.array_names(branches > 0),
        lambda shard: simulate(behaviour, box.name, shard.scenario, shard.seeds, recipe),
        cluster,
    )


def _behaviour(
    source: str | None, rule: str | None, scenarios: list[Scenario]
) -> tuple[Controller, bool]:
    """The controller to explore around, and whether it gives each cell its own θ."""
    controller = baseline(rule or "queue") if source is None else load_controller(source)
    if rule not in (None, controller.rule):
        raise InputError(f"controller {source} uses the {controller.rule} rule, not {rule}")
    for scenario in scenarios:  # refuse a misfit before the folder is taken
        briefing.start(controller, scenario, [0])
    trial = Simulator(scenarios[0], [0], controller.rule)  # a user's rule may not compile
    if controller.search:
        return controller, controller.search.per_cell
    theta, _ = controller.act(briefing.start(controller, scenarios[0], [0]), trial.history)
    return controller, np.ndim(theta) == 3


if __name__ == "__main__":
    cli.run(collect, show)
