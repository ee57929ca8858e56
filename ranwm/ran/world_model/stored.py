"""The model of any network in a folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ranwm.learning.weights import load_weights, save_weights
from ranwm.ran.control.cem import Search
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.planner import Planner
from ranwm.ran.world_model.model import GeneralModel, new_network

# The proposal acts alone, unless a user asks for iterations.
SEARCH = Search(samples=32, iterations=0, spread=0.1, knot_correlation=1, risk=0, per_cell=True)


def store(folder: Path, planner: Planner) -> dict[str, Any]:
    """Writes the weights, and returns the rest for the manifest."""
    assert isinstance(planner.model, GeneralModel)
    network = planner.model.network
    save_weights(folder, network)
    return {
        "controller": "any network",
        "model": {"width": network.embed.out_features},
        "search": asdict(planner.search),
        "seeds": [[span.start, span.stop] for span in planner.seen_seeds],
        "experience": planner.experience and planner.experience.to_dict(),
    }


def restore(folder: Path, manifest: dict[str, Any]) -> Planner:
    return Planner(
        GeneralModel(load_weights(folder, new_network(manifest["model"]["width"]))),
        Search(**manifest["search"]),
        seen_seeds=tuple(range(*span) for span in manifest["seeds"]),
        experience=Experience.of_manifest(manifest) if manifest["experience"] else None,
    )
