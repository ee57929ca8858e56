"""Check that the shipped planners never fall far behind their rules, on random scenarios.

python benchmarks/handover.py --scenarios 60

causal-any gets scenarios like its training's, each pushed past that in one way. With
--terrain it gets them on sectors, in halls and with indoor users, which it never trained on.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Scenario
from ransim_fast.engine.config import engine_for
from ranwm import cli
from ranwm.evaluate import evaluate
from ranwm.ran.world_model.profile import capacity_mbit_per_s
from ranwm.ran.world_model.scenarios import draw_scenario, write_traces
from ranwm.runtime import seeds

RULES = {"causal": "tuned", "causal-cell": "lookahead", "causal-any": "needs"}
ALLOWED_LOSS = 0.1


def random_scenario(seed: int, episode_s: int) -> Scenario:
    """Odd seeds stray a third as far from `nominal`, to where planners still decide."""
    rng, reach = seeds.generator("handover", seed), 1 / 3 if seed % 2 else 1

    def times(most: float) -> float:
        return most ** (reach * rng.uniform(-1, 1))

    def db(most: float) -> float:
        return most * reach * rng.uniform(-1, 1)

    sites = [
        {"x_m": x_m, "y_m": y_m, "load": times(4), "power_dbm": 30 + db(12)}
        for x_m, y_m in rng.uniform(-350, 350, (rng.integers(2, 6), 2))
    ]
    drawn = {
        "radio.bandwidth_mhz": 20 * times(5 if reach == 1 else 1.6),
        **{f"slices.{name}.load": times(10) for name in ("xr", "ai", "voice")},
        "radio.model": "uma",
        "radio.line_of_sight": True,
        "radio.shadowing": True,
        "radio.carrier_ghz": 3.5 * times(6),
        "radio.power_dbm": 30 + db(18),
        "radio.noise_dbm": -94 + db(10),
        "radio.efficiency_scale": 0.75 * times(2.5),
        "radio.max_efficiency": 6 * times(2),
        "network.site_spacing_m": 300 * times(4),
        "users.radius_m": 190 * times(3),
        **({"sites": sites} if rng.random() < 0.6 else {"network.cells": rng.choice([1, 2, 4, 7])}),
    }
    changes = {key: value for key, value in drawn.items() if rng.random() < 0.4}
    return Scenario.load("nominal").replace(changes | {"control.episode_s": episode_s})


def like_training(rng: np.random.Generator) -> Scenario:
    with tempfile.TemporaryDirectory() as folder:
        traces = write_traces(Path(folder))
        while (scenario := draw_scenario(rng, traces)).traces or scenario.cells > 4:
            pass
    return scenario


def terrain_scenario(seed: int, episode_s: int) -> Scenario:
    """Moved to each model in turn, with traffic that loads its cells as much as before."""
    rng = seeds.generator("terrain", seed)
    plain, model = like_training(rng), ("uma", "umi", "inh", "inf")[seed % 4]
    is_hall, sectors = model in ("inh", "inf"), rng.choice([1, 1, 2, 3, 3, 3, 3])
    sites = rng.choice([2, 4, 6, 12] if is_hall else [1, 3, 3, 3, 7, 7, 19])
    spacing_m = {"uma": 500, "umi": 200, "inh": 20, "inf": 35}[model] * 1.7 ** rng.uniform(-1, 1)
    spread = {"spread": "even"} if rng.random() < 0.6 else {"radius_m": 0.6 * spacing_m}
    indoor_share = 0 if is_hall else rng.choice([0, 0.3, 0.8, 0.8])
    antenna = {"tilt_deg": rng.uniform(0, 25), "antenna_elements": rng.choice([1, 4, 8, 16])}
    scenario = plain.replace(
        sites=[],
        bursts=[],
        network={
            "cells": sites * sectors,
            "sectors": sectors,
            "site_spacing_m": spacing_m,
            "wraparound": not is_hall and sites > 1 and rng.random() < 0.6,
        },
        radio={
            "model": model,
            "line_of_sight": ["random", True, False][rng.choice(3, p=[0.8, 0.1, 0.1])],
            "shadowing": rng.random() < 0.8,
            "carrier_ghz": rng.choice([2, 3.5, 6, 28]),
            **({"clutter": rng.choice(["sparse", "dense"])} if model == "inf" else {}),
            **(antenna if sectors > 1 and rng.random() < 0.4 else {}),
        },
        users={**spread, "indoor_share": indoor_share, "min_distance_m": 0.05 * spacing_m},
        control={"episode_s": episode_s},
    )
    median_snr_db = 10 * np.log10(np.median(engine_for(scenario).survey(64).max(-1)))
    power_dbm = scenario.radio.power_dbm + rng.uniform(8, 50) - median_snr_db
    scenario = scenario.replace(radio={"power_dbm": min(power_dbm, 60)})
    scale = capacity_mbit_per_s(scenario).mean() / capacity_mbit_per_s(plain).mean()
    sizes = {}
    for name, item in scenario.slices.items():
        key = "target_mbit_per_s" if item.kind == "full_buffer" else "size_kbit"
        sizes[f"slices.{name}.{key}"] = scale * getattr(item, key)
    return scenario.replace(sizes)


def pushed_scenario(seed: int, episode_s: int) -> Scenario:
    """Rarer or more sessions, smaller jobs, other deadlines, late drops, slow GPUs, many cells."""
    rng = seeds.generator("pushed", seed)
    scenario = like_training(rng)
    with_jobs = {name: s for name, s in scenario.slices.items() if s.kind != "full_buffer"}

    def scaled(key: str, low: float, high: float, every: int = 1) -> dict[str, float]:
        factor = low * (high / low) ** rng.random()
        chosen = list(with_jobs.items())[::every]
        return {f"slices.{name}.{key}": factor * getattr(item, key) for name, item in chosen}

    ways = [
        scaled("load", 0.01, 0.2),
        scaled("load", 3, 12),
        scaled("size_kbit", 0.01, 0.2),
        scaled("deadline_s", 0.05, 0.3, every=2),
        {key: rng.uniform(6, 60) for key in scaled("deadline_s", 1, 1, every=2)},
        {"network.drop_after_deadlines": rng.uniform(30, 1000)},
        {"edge.job_s": scenario.edge.job_s * rng.uniform(3, 12)},
        {"sites": [], "network.cells": rng.integers(58, 100)},
    ]
    return scenario.replace(ways[seed % len(ways)] | {"control.episode_s": episode_s})


def handover(
    scenarios: int = 60,
    first: int = 0,
    episodes: int = 8,
    episode_s: int = 60,
    iterations: int | None = None,
    threads: int | None = None,
    planners: Sequence[str] = tuple(RULES),
    terrain: bool = False,
) -> dict[str, Any]:
    """Compare each planner with its rule, over bandwidth, loads, sites and radio keys.

    Args:
        scenarios: How many to draw.
        first: The seed of the first.
        episodes: In each.
        episode_s: Their length.
        iterations: Of the planners' search, in place of their own.
        threads: Every core if unset.
        planners: Those to check.
        terrain: Draw scenarios with TR 38.901's fuller geometry.
    """
    found: dict[str, list[dict[str, Any]]] = {planner: [] for planner in planners}
    for seed in range(first, first + scenarios):
        for planner in planners:
            draw = pushed_scenario if planner == "causal-any" else random_scenario
            scenario = (terrain_scenario if terrain else draw)(seed, episode_s)
            count = episodes if scenario.cells < 50 else 2
            result = evaluate(
                [RULES[planner], planner], [scenario], count, iterations=iterations, threads=threads
            )
            row = result["controllers"][planner]
            found[planner].append(
                {"seed": seed} | {k: row[k] for k in ("gain", "gain_ci95", "handed_over")}
            )
    return found


def show(found: dict[str, Any]) -> None:
    for planner, rows in found.items():
        deciding = [row for row in rows if row["handed_over"] < 1]
        worse = [row["seed"] for row in rows if row["gain_ci95"][1] < 0]
        behind = [row["seed"] for row in rows if row["gain_ci95"][1] < -ALLOWED_LOSS]
        print(
            f"{planner} decided in {len(deciding)} of {len(rows)} scenarios, with a mean gain of "
            f"{np.mean([row['gain'] for row in deciding]):+.1%}. "
            f"Clearly behind: {worse}; by over 10%: {behind}"
        )
        print(*sorted(rows, key=lambda row: row["gain"])[:3], sep="\n")


if __name__ == "__main__":
    cli.run(handover, show)
