"""Record episodes into a page that plays them."""

from pathlib import Path
from typing import Any

from ransim_fast import capacity
from ransim_fast.errors import require_distinct
from ranwm import cli, seeds
from ranwm.arguments import Named, Scenarios
from ranwm.controllers import BASELINES, baseline, load_named, search_of, with_budget
from ranwm.mix import load_scenarios
from ranwm.ran.player.tape import record_tape
from ranwm.ran.player.views import charts_of, map_of, scene_of
from ranwm.reporting.exports import require_new
from ranwm.reporting.page import write_page
from ranwm.workers import Workers

MAX_CELL_SECONDS = 100_000  # over all the episodes of a page; each takes about 1 kB


def play(
    out: Path,
    controllers: Named = ("causal-cell",),
    scenario: Scenarios = ("nominal",),
    seed: int = seeds.EVALUATION,
    samples: int | None = None,
    iterations: int | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write one HTML file that plays an episode of each scenario under each controller, offline.

    Args:
        out: A new file.
        controllers: Shipped names, folders, or your own as module:object.
        scenario: Presets or TOML files.
        seed: Of every episode, so that all controllers meet the same traffic.
        samples: Of every planner's search, in place of its own.
        iterations: Likewise.
        threads: Every core if unset.
    """
    require_new(out)
    seeds.episode_seeds(seed, 1)
    chosen = {k: with_budget(c, samples, iterations) for k, c in load_named(controllers).items()}
    scenarios = load_scenarios(scenario)
    require_distinct("scenario", [scene.name for scene in scenarios])
    size = len(chosen) * sum(scene.cells * scene.control.episode_s for scene in scenarios)
    capacity.refuse_past("cell-seconds in one page", size, MAX_CELL_SECONDS)
    everyone = {name: baseline(rule) for rule, name in BASELINES.items()} | chosen
    jobs = [(scene, name) for scene in scenarios for name in everyone]
    for scene, name in jobs:
        everyone[name].start(scene, [seed])
    recorded = Workers(threads).tracked(
        "recording", lambda job: record_tape(everyone[job[1]], job[0], seed), jobs
    )
    tapes = dict(zip(jobs, recorded, strict=True))

    maps: list[dict[str, Any]] = []
    views: list[list[Any]] = [[] for _ in scenarios]
    for index, scene in enumerate(scenarios):
        for name in chosen:
            tape = tapes[scene, name]
            others = {own: tapes[scene, own] for own in BASELINES.values() if own != name}
            views[index].append(
                [
                    {
                        "maps": [len(maps)],
                        "cell": place - 1,
                        "charts": charts_of(tape, name, others, place),
                    }
                    for place in range(scene.cells + 1)
                ]
            )
            maps.append(map_of(tape, index, name))
    searches = {name: own for name, c in chosen.items() if (own := search_of(c))}
    budgets = "".join(
        f" {k} searches {s.samples} × {s.iterations} plans." for k, s in searches.items()
    )
    cells = range(max(scene.cells for scene in scenarios))
    page = {
        "about": f"Seed {seed}.{budgets}",
        "pickers": [
            {"label": "Scene", "options": [scene.name for scene in scenarios]},
            {"label": "Controller", "options": list(chosen)},
            {"label": "Charts", "options": ["all cells", *(f"cell {c}" for c in cells)]},
        ],
        "scenes": [scene_of(tapes[scene, "tuned"]) for scene in scenarios],
        "maps": maps,
        "views": views,
    }
    write_page(Path(out), "player", "ranwm: controlling a sliced RAN", page)
    return {"page": str(out), "bytes": Path(out).stat().st_size}


def show(result: dict[str, Any]) -> None:
    print(f"Open {result['page']} ({result['bytes'] / 1e6:.1f} MB) in a browser.")


if __name__ == "__main__":
    cli.run(play, show)
