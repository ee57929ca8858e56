"""Learned world models and the oracle beside the tuned rules, in about a minute."""

import time
from pathlib import Path
from typing import Any

from ransim_fast.scenario import PRESETS
from ranwm import cli, evaluate
from ranwm.ran.controllers import DEFAULT, load_shipped
from ranwm.ran.player.page import recorded_page
from ranwm.ran.scenarios import load_scenarios
from ranwm.reporting import player
from ranwm.runtime import files, jobs, locks, seeds, storage

# Samples and iterations; None keeps a controller's own.
BUDGETS = {
    "tuned": (None, None),
    "lookahead": (None, None),
    "obs": (32, 2),
    "latent": (32, 2),
    "oracle": (32, 2),
    "causal": (None, None),
    "causal-cell": (None, None),
    DEFAULT: (None, None),
}
PLAYED = (DEFAULT, "causal-cell", "obs")


@locks.holding
def demo(
    out: Path | None = None,
    episodes: int = 12,
    seed: int = seeds.EVALUATION,
    threads: int | None = None,
) -> dict[str, Any]:
    """Let the shipped controllers run the nominal network on the same traffic.

    Args:
        out: A new or empty folder, for the player and the result. runs/demo-TIME if unset.
        episodes: For each controller.
        seed: Of the first episode.
        threads: Every core if unset.
    """
    seeds.episode_seeds(seed, episodes)
    controllers = {name: load_shipped(name).with_budget(*own) for name, own in BUDGETS.items()}
    job = {"command": jobs.command_line("demo", episodes=episodes, seed=seed)}
    out = Path(out or time.strftime("runs/demo-%Y%m%d-%H%M%S"))
    jobs.claim(out, job)
    result = evaluate.evaluate(controllers, episodes=episodes, seed=seed, threads=threads)
    played = {name: controllers[name] for name in PLAYED}
    page = recorded_page(played, load_scenarios(PRESETS), seed, threads, evaluation=result)
    with files.atomic(out / "player.html") as file:
        file.write(page)
    result |= {"page": str(out / "player.html"), "bytes": len(page)}
    storage.finish(out, "demo", result | job | storage.describe(load_scenarios(PRESETS)))
    return result


def show(result: dict[str, Any]) -> None:
    evaluate.show(result)
    print("Search in this demo, as samples × iterations (these planners' own is 128 × 3):")
    for name, row in result["controllers"].items():
        if (search := row["search"]) and search["iterations"]:
            print(f"  {name}: {search['samples']} × {search['iterations']}")
    player.show(result)


if __name__ == "__main__":
    cli.run(demo, show)
