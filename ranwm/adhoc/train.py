"""Fit G-RSSM to a data set, train a policy inside it, and store both."""

from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.errors import unknown, whole_number
from ranwm.adhoc.compiling import noting_compilation
from ranwm.reporting.terminal import show_training as show
from ranwm.runtime import locks
from ranwm.runtime.jobs import TrainingJob
from ranwm.runtime.parallel.local import torch_threads
lazy from ransim_fast.adhoc import PHYSICS_VERSION
lazy from ranwm.adhoc.agent import ppo
lazy from ranwm.adhoc.agent.actor import Agent
lazy from ranwm.adhoc.agent.conditions import spans
lazy from ranwm.adhoc.model import fitting, grssm
lazy from ranwm.adhoc.model.recordings import load_recordings
lazy from ranwm.adhoc.policies import KIND, checked_connectivity
lazy from ranwm.learning.loop import checked_device, on_device
lazy from ranwm.learning.weights import save_weights, seeded

__all__ = ["show", "train"]


@noting_compilation
@locks.holding
def train(
    data: Path,
    out: Path,
    steps: int = 700,
    rollouts: int = 60,
    coupling: str = "neighbours",
    model_free: bool = False,
    connectivity: float = 0.91,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    memoryless: bool = False,
    times_the_data: int = 1,
) -> dict[str, Any]:
    """Train a world model on offline episodes, then a policy on imagined rollouts alone.

    Args:
        data: A folder that `adhoc collect` wrote.
        out: A new or empty folder, or that of the same command interrupted.
        steps: Of gradient descent on the model.
        rollouts: Of PPO, each of 96 rounds on 2,400 nodes. With 0, the actor stays untrained.
        coupling: Which heads the energy head hears: neighbours, all, none, or flat.
        model_free: Instead, train the policy in the simulator, on as many rounds as the data has.
        connectivity: The share of living nodes that the policy aims to serve; less lives longer.
        seed: Of the first weights and of the batches.
        threads: Every core if unset.
        device: For the world model: cpu, or cuda. The policy always learns on the CPU.
        memoryless: Nodes forget their recurrent state each round.
        times_the_data: With model_free, simulate this many times the rounds of the data.
    """
    job = TrainingJob("adhoc train", locals())
    recordings, manifest = load_recordings(data)
    whole_number("rollouts", rollouts, 0, 10**6)
    whole_number("times_the_data", times_the_data, 1, 10**5)
    checked_connectivity(connectivity)

    place = checked_device(device)
    if coupling not in grssm.COUPLINGS:
        raise unknown("coupling", coupling, grssm.COUPLINGS)
    if len(sizes := {scenario.nodes for scenario in recordings.scenarios}) > 1:
        raise InputError(f"{data} mixes networks of {sorted(sizes)} nodes; collect with --nodes")
    if recordings.lengths.max() <= fitting.SHORTEST_ROUNDS:
        raise InputError(f"{data} has no episode longer than {fitting.SHORTEST_ROUNDS} rounds")
    if times_the_data > 1 and not model_free:
        raise InputError("times_the_data needs model_free; a world model takes rollouts")

    shape: dict[str, Any] = {
        "coupling": None if model_free else coupling,
        "nodes": sizes.pop(),
        "memoryless": memoryless,
    }
    source = {key: manifest[key] for key in ("command", "digest")}
    job.claim(physics_version=PHYSICS_VERSION, data=source)
    agent, rounds = seeded(lambda: Agent(**shape), seed), int(recordings.lengths.sum())
    result: dict[str, Any] = {"model": "model-free", "steps": 0, "loss": {}, "loss_before": {}}
    with torch_threads(job.threads):
        if isinstance(agent.model, grssm.GRSSM):
            result = {"model": "G-RSSM", "steps": steps}
            with on_device(agent.model, place):
                result |= fitting.fit_model(agent.model, recordings, steps, seed, job.folder)
            agent.model.half().float()  # the actor learns in the very model that is stored
        else:
            rounds *= times_the_data
            rollouts = -(-rounds // (ppo.HORIZON * ppo.networks_in_a_rollout(shape["nodes"])))
        ppo.train_agent(agent, recordings, rollouts, seed, job.folder / "policy.checkpoint")
    save_weights(job.folder, agent)
    result["simulator_rounds"] = rounds
    return job.finish(
        KIND,
        result,
        agent=shape,
        connectivity=connectivity,
        seeds=manifest["seeds"],
        conditions=spans(recordings.scenarios),
    )
