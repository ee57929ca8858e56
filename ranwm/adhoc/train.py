"""Fit a world model to a data set, train a policy inside it, and store both."""

from dataclasses import replace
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
lazy from ranwm.adhoc.grssm import actor as grssm_actor
lazy from ranwm.adhoc.grssm import losses as grssm_losses
lazy from ranwm.adhoc.grssm import rollouts as grssm_rollouts
lazy from ranwm.adhoc.policies import KIND, checked_connectivity
lazy from ranwm.adhoc.training import fitting, ppo
lazy from ranwm.adhoc.training.conditions import spans
lazy from ranwm.adhoc.training.recordings import load_recordings
lazy from ranwm.adhoc.wm_cluster import actor as beacon_actor
lazy from ranwm.adhoc.wm_cluster import losses as beacon_losses
lazy from ranwm.adhoc.wm_cluster import rollouts as beacon_rollouts
lazy from ranwm.learning.loop import checked_device, on_device
lazy from ranwm.learning.weights import save_weights, seeded

__all__ = ["show", "train"]

COUPLINGS = ("neighbours", "all", "none", "flat")
STEPS_AND_ROLLOUTS = {"wm-cluster": (700, 60), "g-rssm": (1500, 260)}


@noting_compilation
@locks.holding
def train(
    data: Path,
    out: Path,
    steps: int | None = None,
    rollouts: int | None = None,
    coupling: str = "neighbours",
    model_free: bool = False,
    connectivity: float = 0.91,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    memoryless: bool = False,
    times_the_data: int = 1,
    policy: str = "wm-cluster",
) -> dict[str, Any]:
    """Train a world model on offline episodes, then a policy on imagined rollouts alone.

    Args:
        data: A folder that `adhoc collect` wrote.
        out: A new or empty folder, or that of the same command interrupted.
        steps: Of gradient descent on the model. If unset, as the shipped policy had.
        rollouts: Of PPO, each on 2,400 nodes; likewise if unset. With 0, the actor stays untrained.
        coupling: Whom a node attends to: neighbours, all, or none. flat has no state for each node.
        model_free: Instead, train the policy in the simulator, on as many rounds as the data has.
        connectivity: The share of living nodes that the policy aims to serve; less lives longer.
        seed: Of the first weights and of the batches.
        threads: Every core if unset.
        device: For the world model: cpu, or cuda. The policy always learns on the CPU.
        memoryless: For wm-cluster: nodes forget their recurrent state each round.
        times_the_data: With model_free, simulate this many times the rounds of the data.
        policy: The kind to train: wm-cluster or g-rssm.
    """
    if policy not in STEPS_AND_ROLLOUTS:
        raise unknown("policy", policy, STEPS_AND_ROLLOUTS)
    steps = STEPS_AND_ROLLOUTS[policy][0] if steps is None else steps
    rollouts = STEPS_AND_ROLLOUTS[policy][1] if rollouts is None else rollouts
    job = TrainingJob("adhoc train", locals())
    recordings, manifest = load_recordings(data)
    whole_number("rollouts", rollouts, 0, 10**6)
    whole_number("times_the_data", times_the_data, 1, 10**5)
    checked_connectivity(connectivity)

    place = checked_device(device)
    if coupling not in COUPLINGS:
        raise unknown("coupling", coupling, COUPLINGS)
    if len(sizes := {scenario.nodes for scenario in recordings.scenarios}) > 1:
        raise InputError(f"{data} mixes networks of {sorted(sizes)} nodes; collect with --nodes")
    if recordings.lengths.max() <= fitting.SHORTEST_ROUNDS:
        raise InputError(f"{data} has no episode longer than {fitting.SHORTEST_ROUNDS} rounds")
    if times_the_data > 1 and not model_free:
        raise InputError("times_the_data needs model_free; a world model takes rollouts")
    if memoryless and policy == "g-rssm":
        raise InputError("memoryless is for wm-cluster; g-rssm reads its recurrent state")

    shape: dict[str, Any] = {"coupling": None if model_free else coupling, "nodes": sizes.pop()}
    kind: Any
    if policy == "g-rssm":
        kind, how, method = grssm_actor.Agent, grssm_losses.FITTING, grssm_rollouts.METHOD
        recordings = replace(recordings, by_cost=True)
    else:
        kind, how, method = beacon_actor.Agent, beacon_losses.FITTING, beacon_rollouts.METHOD
        shape["memoryless"] = memoryless
    source = {key: manifest[key] for key in ("command", "digest")}
    job.claim(physics_version=PHYSICS_VERSION, data=source)
    agent, rounds = seeded(lambda: kind(**shape), seed), int(recordings.lengths.sum())
    result: dict[str, Any] = {"model": "model-free", "steps": 0, "loss": {}, "loss_before": {}}
    with torch_threads(job.threads):
        if model := agent.world_model:
            result = {"model": "G-RSSM" if policy == "g-rssm" else "beacon model", "steps": steps}
            with on_device(model, place):
                result |= fitting.fit_model(model, how, recordings, steps, seed, job.folder)
            model.half().float()  # the actor learns in the very model that is stored
        else:
            rounds *= times_the_data
            rollouts = -(-rounds // (method.horizon * ppo.networks_in_a_rollout(shape["nodes"])))
        ppo.train_agent(agent, method, recordings, rollouts, seed, job.folder / "policy.checkpoint")
    save_weights(job.folder, agent)
    result["simulator_rounds"] = rounds
    return job.finish(
        KIND,
        result,
        policy=policy,
        agent=shape,
        connectivity=connectivity,
        seeds=manifest["seeds"],
        conditions=spans(recordings.scenarios),
    )
