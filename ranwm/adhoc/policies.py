"""Policies by name or folder, and running one for whole episodes."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.classics import CLASSICS, REFERENCES, Policy
from ransim_fast.adhoc.traces import Trace
from ransim_fast.inputs.references import is_reference, load_instance, require_members
from ranwm.adhoc.conditions import TrainedOn
from ranwm.runtime import storage

KIND = "cluster-head policy"
PRETRAINED = Path(__file__).parents[1] / "pretrained" / "adhoc"
BUILT_IN = CLASSICS | REFERENCES


def load_policy(source: str | os.PathLike[str] | Policy) -> Policy:
    """A classic or a shipped policy by name, a stored folder, or your own as `module:object`."""
    if is_reference(source):
        found = load_instance(str(source))
        require_members(found, ("start", "act"), f"{source} is not a policy")
        return found
    if not isinstance(source, str | os.PathLike):
        return source
    folder = storage.locate(source, "policy", PRETRAINED, list(BUILT_IN))
    if isinstance(source, str) and source in BUILT_IN:
        return BUILT_IN[source]
    with storage.opened(folder, KIND) as manifest:
        from ranwm.adhoc.policy import Agent, Learned
        from ranwm.learning.weights import load_weights, seeded

        agent = load_weights(folder, seeded(lambda: Agent(**manifest["agent"])))
        seen = tuple(range(*span) for span in manifest["seeds"])
        return Learned(
            agent, manifest["connectivity"], manifest["steepness"], seen, TrainedOn.of(manifest)
        )


def run_policy(
    policy: Policy | str,
    scenario: AdHocScenario | str,
    seeds: Iterable[int],
    trace: Trace | None = None,
) -> dict[str, np.ndarray]:
    """Each metric for each seed's episode, run as one batch."""
    loaded, simulator = load_policy(policy), AdHocSimulator(scenario, seeds, trace)
    state = loaded.start(simulator.scenario, simulator.seeds.tolist())
    while not simulator.done:
        heads, state = loaded.act(state, simulator.network)
        simulator.step(heads)
    return simulator.metrics()
