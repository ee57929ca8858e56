"""Record episodes into a page that plays them."""

from pathlib import Path
from typing import Any

from ranwm import cli
from ranwm.cli.arguments import Named, Scenarios
from ranwm.ran.controllers import DEFAULT, load_controllers
from ranwm.ran.player.page import recorded_page
from ranwm.ran.scenarios import load_scenarios
from ranwm.reporting.player import saved, show
from ranwm.reporting.report import changed
from ranwm.runtime import seeds

__all__ = ["play", "show"]


def play(
    out: Path,
    controllers: Named = (DEFAULT,),
    scenario: Scenarios = ("nominal",),
    seed: int = seeds.EVALUATION,
    samples: int | None = None,
    iterations: int | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write one HTML file that plays an episode of each scenario under each controller, offline.

    Args:
        out: A new .html file.
        controllers: Shipped names, folders, or your own as module:object.
        scenario: Presets or TOML files.
        seed: Of every episode, so that all controllers meet the same traffic.
        samples: Of every planner's search, in place of its own.
        iterations: Likewise.
        threads: Every core if unset.
    """

    def record() -> bytes:
        chosen = load_controllers(controllers, samples, iterations)
        scenes, changes = (
            load_scenarios(scenario, alike=False),
            changed(samples=samples, iterations=iterations),
        )
        return recorded_page(chosen, scenes, seed, threads, changes=changes)

    return saved(out, record)


if __name__ == "__main__":
    cli.run(play, show)
