"""Everything on the ad hoc side from nothing: data, `wm-cluster`, its twins and the ablations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ransim_fast.errors import unknown
from ranwm.adhoc.collect import collect
from ranwm.adhoc.train import train
from ranwm.runtime import jobs, storage
lazy from ransim_fast.adhoc import PHYSICS_VERSION
lazy from ranwm.adhoc.model.grssm import COUPLINGS


class Preset(NamedTuple):
    episodes: int
    duration_s: int | None
    steps: int
    rollouts: int
    ablation_steps: int
    times_the_data: int  # for the longer model-free run


PRESETS = {"tiny": Preset(3, 20, 2, 1, 2, 2), "full": Preset(140, None, 700, 60, 200, 5)}


def study(
    preset: str, out: Path, only: Sequence[str] = (), threads: int | None = None
) -> dict[str, Any]:
    """Collect at 50 nodes, then train wm-cluster, its twins and the ablations, each in a folder.

    Args:
        preset: tiny (seconds), or full, which remakes the shipped policies.
        out: A new or empty folder, or that of the same study interrupted.
        only: Make just these; several may run at once.
        threads: Every core if unset.
    """
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    out, plan = Path(out), PRESETS[preset]
    runs: dict[str, dict[str, Any]] = {
        "wm-cluster": {"steps": plan.steps, "rollouts": plan.rollouts},
        "model-free": {"model_free": True},
        "memoryless": {"steps": plan.steps, "rollouts": plan.rollouts, "memoryless": True},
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
