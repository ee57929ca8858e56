"""Everything on the ad hoc side from nothing: data, both policies, and their rivals."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ransim_fast.errors import unknown
from ranwm.adhoc.collect import collect
from ranwm.adhoc.train import COUPLINGS, train
from ranwm.runtime import jobs, storage
lazy from ransim_fast.adhoc import PHYSICS_VERSION


class Preset(NamedTuple):
    episodes: int
    duration_s: int | None
    steps: int | None
    rollouts: int | None
    ablation_steps: int
    times_the_data: int  # for the longer model-free run


PRESETS = {"tiny": Preset(3, 20, 2, 1, 2, 2), "full": Preset(140, None, None, None, 200, 5)}


def study(
    preset: str, out: Path, only: Sequence[str] = (), threads: int | None = None
) -> dict[str, Any]:
    """Collect at 50 nodes, then train both policies and their rivals, each in a folder.

    Args:
        preset: tiny (seconds), or full, which remakes the shipped policies.
        out: A new or empty folder, or that of the same study interrupted.
        only: Make just these; several may run at once.
        threads: Every core if unset.
    """
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    out, plan = Path(out), PRESETS[preset]
    sized = {"steps": plan.steps, "rollouts": plan.rollouts}
    runs: dict[str, dict[str, Any]] = {
        "g-rssm": {"policy": "g-rssm", **sized},
        "g-rssm-flat": {"policy": "g-rssm", "coupling": "flat", **sized},
        "g-rssm-model-free": {"policy": "g-rssm", "model_free": True},
        "wm-cluster": sized,
        "model-free": {"model_free": True},
        "memoryless": {"memoryless": True, **sized},
        "model-free-long": {"model_free": True, "times_the_data": plan.times_the_data},
        **{
            f"ablation-{coupling}": {
                "coupling": coupling,
                "steps": plan.ablation_steps,
                "rollouts": 0,
            }
            for coupling in COUPLINGS
        },
    }
    for name in only:
        if name not in runs:
            raise unknown("policy", name, runs)
    job = {
        "physics_version": PHYSICS_VERSION,
        "command": jobs.command_line("adhoc study", preset=preset),
    }
    jobs.claim(out, job)
    jobs.stage(
        collect, out / "data", episodes=plan.episodes, duration_s=plan.duration_s, threads=threads
    )
    for name in only or runs:
        jobs.stage(train, out / name, data=out / "data", threads=threads, **runs[name])
    if not only:
        storage.finish(out, "study", job)
    return {"made": [str(out / name) for name in only or runs]}


def show(result: dict[str, Any]) -> None:
    print("made", ", ".join(result["made"]))
