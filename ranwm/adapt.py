"""Train the model of any network further on one scenario."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.errors import whole_number
from ranwm import cli
from ranwm.ran.assess.summary import episode_costs, summarise
from ranwm.ran.control.experience import Experience, Origin
from ranwm.ran.control.planner import Planner
from ranwm.ran.controllers import DEFAULT, load_controller, store_any_network
from ranwm.ran.episodes import run_pairs
from ranwm.ran.scenarios import load_scenarios
from ranwm.reporting.terminal import interval, number, print_table
from ranwm.runtime import locks, seeds, storage
from ranwm.runtime.jobs import Job
from ranwm.runtime.parallel.local import Workers
from ranwm.runtime.sources import digest_of
lazy from ranwm.learning.loop import checked_device
lazy from ranwm.ran.world_model import recipes
lazy from ranwm.ran.world_model.model import GeneralModel
lazy from ranwm.ran.world_model.network import LONGEST_DELAY_S
lazy from ranwm.ran.world_model.training import train_network

CHECKED_CELLS, FEWEST_EPISODES = 180, 8  # validation has as many episodes as make so many cells
TARGET_SLACK = 0.003  # by which a missed target may slip further, as a share of it
SEEDS_PER_RUN = 10_000_000


@locks.holding
def adapt(
    scenario: str,
    out: Path,
    start_from: str = DEFAULT,
    minutes: float = 3.0,
    episodes: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Train causal-any further on your scenario, and keep the result only if it is better.

    Args:
        scenario: A preset or a TOML file.
        out: A new or empty folder. It gets the better of the two controllers.
        start_from: causal-any, or a folder that adapt or study made of it.
        minutes: Roughly how long to train on two cores. It fixes the work; no clock is read.
        episodes: On which the two are compared. If unset, 60, and fewer with more cells.
        seed: Of the training data.
        threads: Every core if unset.
        device: Where to train: cpu, cuda, or any other that torch has.
    """
    job = Job("adapt", locals())
    whole_number("seed", seed, 0, 1_000_000)
    if not 0 < minutes <= 600:
        raise InputError(f"minutes must be above 0 and at most 600, not {minutes}")
    (scene,), before = load_scenarios([scenario]), load_controller(start_from)
    usual = max(CHECKED_CELLS // scene.cells, FEWEST_EPISODES)
    unseen = seeds.episode_seeds(seeds.VALIDATION, usual if episodes is None else episodes)

    if not isinstance(before, Planner) or not isinstance(before.model, GeneralModel):
        raise InputError(f"adapt starts from {DEFAULT} or a folder made of it, not {start_from}")
    if scene.control.delay_s > LONGEST_DELAY_S:
        raise InputError(
            f"{DEFAULT} takes delays of up to {LONGEST_DELAY_S} s, and scenario {scene.name} has "
            f"{scene.control.delay_s:g} s; `ranwm study` makes a model for any delay"
        )
    where, rounds = checked_device(device), recipes.adapting_rounds(scene, minutes)
    job.claim(start_from=digest_of(start_from), **storage.describe([scene]))

    first_seed = seeds.ADAPTING + seed * SEEDS_PER_RUN
    network = copy.deepcopy(before.model.network)
    train_network(network, lambda _: scene, rounds, first_seed, job.folder, job.threads, where)
    after = replace(
        before,
        model=GeneralModel(network.half().float().requires_grad_(False)),  # as it will be stored
        seen_seeds=(*before.seen_seeds, rounds.seeds(first_seed), unseen),
        experience=Experience((Origin(scene.portable(), varied=False),)),
    )

    pair = {"before": before, "after": after}
    runs = run_pairs([(own, scene) for own in pair.values()], unseen, Workers(threads), True)
    rows = {
        name: summarise(own, [run], episode_costs(runs[:1]), unseen)
        for (name, own), run in zip(pair.items(), runs, strict=True)
    }
    kept = _is_better(rows["after"], rows["before"])
    result = {"scenario": scene.name, "episodes": len(unseen), "kept": kept}
    result |= {
        name: {key: row[key] for key in ("cost", "gain", "gain_ci95", "on_time", "sla")}
        for name, row in rows.items()
    }
    return job.finish(
        "controller", result, **store_any_network(job.folder, after if kept else before)
    )


def _is_better(after: dict[str, Any], before: dict[str, Any]) -> bool:
    """Clearly cheaper, and no further from a target."""
    for name, now in after["sla"].items():
        had = before["sla"][name]["achieved"]
        if not now["met"] and now["achieved"] < (1 - TARGET_SLACK) * min(had, now["target"]):
            return False
    return bool(after["gain_ci95"] and after["gain_ci95"][0] > 0)


def show(result: dict[str, Any]) -> None:
    before, after = result["before"], result["after"]
    print_table(
        f"{result['scenario']}: {result['episodes']} paired validation episodes",
        ["", "cost", "gain", "95% interval"],
        [
            ["before", number(before["cost"]), "", ""],
            [
                "after",
                number(after["cost"]),
                number(after["gain"], "+.1%"),
                interval(after["gain_ci95"]),
            ],
        ],
    )
    held = "the adapted model" if result["kept"] else "the model as it was: training did not help"
    print(f"{result['out']} holds {held}.")


if __name__ == "__main__":
    cli.run(adapt, show)
