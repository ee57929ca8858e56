"""Fit G-RSSM to a data set, train a policy inside it, and store both."""

from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.errors import unknown, whole_number
from ransim_fast.threads import thread_count
from ranwm.reporting.terminal import show_training as show
from ranwm.runtime import storage
from ranwm.runtime.threads import torch_threads

__all__ = ["show", "train"]
STEEPNESS = 1.2


def train(
    data: Path,
    out: Path,
    steps: int = 1000,
    rollouts: int = 150,
    coupling: str = "neighbours",
    model_free: bool = False,
    connectivity: float = 0.91,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Train a world model on offline episodes, then a policy on imagined rollouts alone.

    Args:
        data: A folder that `adhoc collect` wrote.
        out: A new or empty folder, or that of the same command interrupted.
        steps: Of gradient descent on the model.
        rollouts: Of PPO, each of 24 rounds on 2,400 nodes. With 0, the policy stays untrained.
        coupling: Attention over radio `neighbours`, `all` pairs or `none`; or a `flat` RSSM.
        model_free: Instead, train the policy in the simulator, on as many rounds as the data has.
        connectivity: The share of living nodes that the policy aims to serve; less lives longer.
        seed: Of the first weights and of the batches.
        threads: Every core if unset.
        device: For the world model: cpu, or cuda. The policy always learns on the CPU.
    """
    options = storage.deciding(locals())
    from ransim_fast.adhoc import PHYSICS_VERSION
    from ranwm.adhoc.conditions import spans
    from ranwm.adhoc.policies import KIND
    from ranwm.adhoc.sequences import load_recordings

    out, threads = Path(out), thread_count(threads)
    recordings, manifest = load_recordings(data)
    whole_number("steps", steps, 1, 10**8)
    whole_number("rollouts", rollouts, 0, 10**6)
    whole_number("seed", seed, 0, 2**32 - 1)

    from ranwm.adhoc import grssm, training
    from ranwm.adhoc.policy import Agent
    from ranwm.learning.loop import checked_device, on_device
    from ranwm.learning.weights import save_weights, seeded

    place = checked_device(device)
    if coupling not in grssm.COUPLINGS:
        raise unknown("coupling", coupling, grssm.COUPLINGS)
    if not 0 < connectivity <= 1:
        raise InputError(f"connectivity must be above 0 and at most 1, not {connectivity}")
    if len(sizes := {scenario.nodes for scenario in recordings.scenarios}) > 1:
        raise InputError(f"{data} mixes networks of {sorted(sizes)} nodes; collect with --nodes")
    if recordings.lengths.max() <= training.SEQUENCE:
        raise InputError(f"{data} has no episode longer than {training.SEQUENCE} rounds")
    if model_free and manifest["trace_digest"]:
        raise InputError(f"model_free needs scenarios to simulate, and {data} follows a trace")

    shape: dict[str, Any] = {"coupling": None if model_free else coupling, "nodes": sizes.pop()}
    job = {
        "physics_version": PHYSICS_VERSION,
        "command": storage.command_line("adhoc train", **options),
        "data": {key: manifest[key] for key in ("command", "digest")},
    }
    storage.claim(out, job)
    agent, seen = seeded(lambda: Agent(**shape), seed), manifest["seeds"]
    result: dict[str, Any] = {"model": "model-free", "steps": 0, "loss": {}, "loss_before": {}}
    with torch_threads(threads):
        if agent.model is None:
            used = training.train_in_simulator(agent.policy, recordings, seed, out)
            seen = [*seen, [used.start, used.stop]]
        else:
            result = {"model": "G-RSSM", "steps": steps}
            with on_device(agent.model, place):
                result |= training.train_model(agent.model, recordings, steps, seed, out)
            training.train_in_imagination(
                agent.policy, agent.model, recordings, rollouts, seed, out
            )
    save_weights(out, agent)
    result["simulator_rounds"] = int(recordings.lengths.sum())
    acting = {"agent": shape, "connectivity": connectivity, "steepness": STEEPNESS, "seeds": seen}
    acting["conditions"] = spans(recordings.scenarios)
    storage.finish(out, KIND, acting | result | job)
    return result | {"out": str(out)}
