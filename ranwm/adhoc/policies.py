"""Policies by name or folder, and running one for whole episodes."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.classics import CLASSICS, REFERENCES, Policy
from ransim_fast.adhoc.savings import Savings
from ransim_fast.adhoc.traces import Trace
from ransim_fast.inputs.references import is_reference, load_instance, require_members
from ranwm.adhoc.training.conditions import TrainedOn
from ranwm.runtime import sources, storage
lazy from ranwm.adhoc.grssm import actor as grssm
lazy from ranwm.adhoc.grssm import two_hop
lazy from ranwm.adhoc.wm_cluster import actor as wm_cluster
lazy from ranwm.learning.weights import load_weights, seeded

KIND = "cluster-head policy"
PRETRAINED = Path(__file__).parents[1] / "pretrained" / "adhoc"
BUILT_IN: dict[str, Policy] = {**CLASSICS, **REFERENCES, "savings": Savings()}


def load_policy(source: str | os.PathLike[str] | Policy) -> Policy:
    """A classic or a shipped policy by name, a stored folder, or your own as `module:object`."""
    if is_reference(source):
        found = load_instance(str(source))
        require_members(found, ("start", "act"), f"{source} is not a policy")
        return found
    if not isinstance(source, str | os.PathLike):
        return source
    folder = sources.locate(source, "policy", PRETRAINED, list(BUILT_IN))
    if isinstance(source, str) and source in BUILT_IN:
        return BUILT_IN[source]
    with storage.opened(folder, KIND) as manifest:
        return _read(folder, manifest)


def _read(folder: Path, manifest: dict[str, Any]) -> Policy:
    own = {
        "connectivity": manifest["connectivity"],
        "seen_seeds": tuple(range(*span) for span in manifest["seeds"]),
        "trained_on": TrainedOn.of(manifest),
    }

    def agent(kind: Any) -> Any:
        return load_weights(folder, seeded(lambda: kind(**manifest["agent"])))

    if "steepness" in manifest:  # stored by release 0.2.0
        own["steepness"] = manifest["steepness"]
        return two_hop.TwoHop(agent=agent(two_hop.TwoHopAgent), **own)
    if manifest.get("policy") == "g-rssm":
        return grssm.GraphPolicy(agent=agent(grssm.Agent), **own)
    return wm_cluster.Learned(agent=agent(wm_cluster.Agent), **own)


def with_connectivity(policy: Policy, connectivity: float | None) -> Policy:
    """The policy asked for that coverage, if it is a dataclass with such a field."""
    if connectivity is None or not takes_connectivity(policy):
        return policy
    return replace(cast(Any, policy), connectivity=checked_connectivity(connectivity))


def takes_connectivity(policy: Policy) -> bool:
    return "connectivity" in getattr(policy, "__dataclass_fields__", ())


def checked_connectivity(connectivity: float) -> float:
    if not 0 < connectivity <= 1:
        raise InputError(f"connectivity must be above 0 and at most 1, not {connectivity}")
    return float(connectivity)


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
