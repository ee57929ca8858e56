"""The whole pipeline from nothing: tune, collect, train, DAgger and evaluate."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ransim_fast import InputError, Scenario
from ransim_fast.errors import require_distinct, unknown, whole_number
from ransim_fast.scenario import PRESETS as SCENES
from ransim_fast.threads import thread_count
from ranwm import cli, evaluate
from ranwm.cli.arguments import Scenarios
from ranwm.collect import collect
from ranwm.ran.control.baselines import BASELINES
from ranwm.ran.control.planner import Planner
from ranwm.ran.controllers import DEFAULT, store_any_network
from ranwm.ran.scenarios import load_scenarios
from ranwm.runtime import files, jobs, locks, seeds, storage
from ranwm.train import train
from ranwm.tune import tune
lazy from ranwm.learning.loop import checked_device
lazy from ranwm.ran.world_model import recipes
lazy from ranwm.ran.world_model.model import GeneralModel

SEEDS_PER_ROUND = 1_000_000
SEEDS_PER_STUDY = 100 * SEEDS_PER_ROUND
LEVELLED_OFF = 0.01  # nats for each field, gained on held-out episodes by another stretch


@dataclass(frozen=True)
class Track:
    """One planner's rounds: episodes to collect, then steps to train. DAgger follows the first."""

    rounds: tuple[tuple[int, int], ...]
    members: int = 1
    width: int = 128
    more_steps: int = 0  # added after the first round, again and again, until likelihood levels off
    muon: bool = False


@dataclass(frozen=True)
class Preset:
    tuning_episodes: int
    tuning_generations: int
    tracks: dict[str, Track]
    test_episodes: int
    test_samples: int | None = None


PRESETS = {
    "tiny": Preset(
        2,
        2,
        {
            "obs": Track(((3, 4), (1, 4)), 2, 16),
            "latent": Track(((3, 4),), 2, 16),
            "causal": Track(((3, 4), (3, 4)), 2, 16),
            "causal-cell": Track(((3, 4), (3, 4)), 2, 16),
        },
        2,
        8,
    ),
    "quick": Preset(
        24,
        25,
        {
            "causal": Track(((200, 300), (200, 500)), muon=True),
            "causal-cell": Track(((240, 300), (160, 300), (200, 500)), muon=True),
        },
        30,
    ),
    "full": Preset(
        96,
        50,
        {
            "obs": Track(((2000, 7000), (200, 3500)), members=5, more_steps=3500),
            "latent": Track(((2000, 7000),), members=5, more_steps=3500),
            "causal": Track(((720, 3000), (1200, 5000), (1200, 9000))),
            "causal-cell": Track(((720, 3000), (1200, 4000), (1200, 6000), (1920, 14_000))),
        },
        100,
    ),
}
GENERAL_PRESETS = ("any", "any-quick", "any-tiny")
RULES = {"obs": "queue", "causal": "queue", "causal-cell": "lookahead", "latent": "queue"}


def study(
    preset: str,
    out: Path,
    scenario: Scenarios = SCENES,
    only: Sequence[str] = (),
    seed: int = 0,
    threads: int | None = None,
    cluster: str | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Make baselines and planners from nothing, each in a folder of its name, and compare them.

    Args:
        preset: tiny (seconds), quick (minutes) or full, which remakes the shipped controllers
            of one scenario. any remakes causal-any, and any-quick and any-tiny do so in small.
        out: A new or empty folder, or that of the same study interrupted.
        scenario: Presets or TOML files.
        only: Make just these planners and stop before the comparison; several may run at once.
        seed: Of the training data and first weights. Tuning and test seeds never change.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, for everything but training.
        device: Where to train: cpu, cuda, or any other that torch has.
    """
    whole_number("seed", seed, 0, 1_000_000)
    if preset in GENERAL_PRESETS:
        if only or cluster or (not isinstance(scenario, list | tuple) or tuple(scenario) != SCENES):
            raise InputError(
                f"{preset} draws its own scenarios, and takes no scenario, only or cluster"
            )
        return _make_general(preset, Path(out), seed, threads, device)
    if preset not in PRESETS:
        raise unknown("preset", preset, [*PRESETS, *GENERAL_PRESETS])
    out, plan, scenarios = Path(out), PRESETS[preset], load_scenarios(scenario)
    require_distinct("scenario", [scene.name for scene in scenarios])
    for name in only:
        if name not in plan.tracks:
            raise unknown("planner", name, plan.tracks)
    job = {
        "command": jobs.command_line("study", preset=preset, scenario=scenario, seed=seed),
        **storage.describe(scenarios),
    }
    jobs.claim(out, job)
    where: dict[str, Any] = {"threads": threads, "cluster": cluster}

    for rule, name in BASELINES.items():
        size = {"episodes": plan.tuning_episodes, "generations": plan.tuning_generations}
        jobs.stage(tune, out / name, rule=rule, scenario=scenarios, **size, **where)
    for name in only or plan.tracks:
        with locks.locked(out / name, waits=True):
            if not storage.is_finished(out / name):
                _make_planner(name, plan.tracks[name], out, scenarios, seed, where, device)
    if only:
        return {"made": [str(out / name) for name in only]}

    # The study's own models decide fifty times more slowly, so testing them is left to `evaluate`.
    compared = [*BASELINES.values(), *(name for name in plan.tracks if name.startswith("causal"))]
    result = evaluate.evaluate(
        {name: out / name for name in compared},
        scenarios,
        plan.test_episodes,
        samples=plan.test_samples,
        **where,
    )
    with locks.locked(out, waits=True):
        storage.finish(out, "study", {"preset": asdict(plan), "result": result, **job})
    return result


@locks.holding
def _make_general(
    preset: str, out: Path, seed: int, threads: int | None, device: str
) -> dict[str, Any]:
    rounds, folder = recipes.FROM_NOTHING[preset], out / DEFAULT
    where = thread_count(threads), checked_device(device)
    job = {"command": jobs.command_line("study", preset=preset, seed=seed)}
    jobs.claim(out, job)
    if not storage.is_finished(folder):
        jobs.claim(folder, job)
        first_seed = seeds.STUDY + seed * SEEDS_PER_STUDY + SEEDS_PER_STUDY // 2
        network = recipes.from_nothing(rounds, seed, first_seed, folder, *where)
        planner = Planner(
            GeneralModel(network), recipes.SEARCH, seen_seeds=(rounds.seeds(first_seed),)
        )
        storage.finish(folder, "controller", job | store_any_network(folder, planner))
    result = {"made": [str(folder)]}
    storage.finish(out, "study", {"preset": asdict(rounds), **job})
    return result


def _make_planner(
    name: str,
    track: Track,
    out: Path,
    scenarios: list[Scenario],
    seed: int,
    where: dict[str, Any],
    device: str,
) -> None:
    source = "obs" if name == "latent" else name  # the study's two models share their first data
    latest = out / BASELINES[RULES[name]]
    datasets: list[Path] = []

    def fit(label: str, steps: int, key: int, earlier: Path | None) -> Path:
        folder = out / "rounds" / f"{name}-{label}"
        jobs.stage(
            train,
            folder,
            data=list(datasets),
            model=name.removesuffix("-cell"),
            steps=steps,
            members=track.members,
            width=track.width,
            start_from=earlier,
            seed=seed * 100 + key,
            threads=where["threads"],
            device=device,
            muon=track.muon,
        )
        return folder

    for index, (episodes, steps) in enumerate(track.rounds):
        block = list(RULES).index(source) * 10 + index
        datasets.append(out / "rounds" / f"{source}-data-{index}")
        jobs.stage(
            collect,
            datasets[-1],
            episodes=episodes,
            scenario=scenarios,
            controller=latest,
            seed=seeds.STUDY + seed * SEEDS_PER_STUDY + block * SEEDS_PER_ROUND,
            **where,
            **_collection(name, index > 0, episodes, scenarios),
        )
        latest = fit(str(index), steps, index, latest if index else None)
        for stretch in range(1, 50) if track.more_steps and not index else ():
            latest = fit(f"0-more-{stretch}", track.more_steps, 50 + stretch, latest)
            made = files.read_json(latest / storage.MANIFEST)
            if made["loss_before"]["likelihood"] - made["loss"]["likelihood"] < LEVELLED_OFF:
                break
    for leftover in (out / name).glob(".*.partial"):
        leftover.unlink()
    for path in [*latest.glob("*.safetensors"), latest / storage.MANIFEST]:
        with files.atomic(out / name / path.name) as file:
            file.write(path.read_bytes())


def _collection(
    name: str, is_dagger: bool, episodes: int, scenarios: list[Scenario]
) -> dict[str, Any]:
    if not name.startswith("causal"):
        return {"samples": 32, "iterations": 2, "exploration": 0.0} if is_dagger else {}
    per_cell = name == "causal-cell"
    return {
        "iterations": 0,
        "exploration": 0.2 if is_dagger else 0.5,
        "per_cell": per_cell,
        "branches": 16,
        "futures": 2,
        "branch_every_s": 3,
        "horizon_s": min(scenarios[0].horizon_s + per_cell, 60),
        "variations": max(len(scenarios), episodes // 10),
    }


def show(result: dict[str, Any]) -> None:
    if "made" in result:
        print("made", ", ".join(result["made"]))
    else:
        evaluate.show(result)


if __name__ == "__main__":
    cli.run(study, show)
