"""Random variations of a scenario, so that a model learns from more than one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ransim_fast import Scenario, cost
from ransim_fast.scenario import population
from ranwm.runtime.seeds import generator

CELL_COUNTS = (3, 3, 7, 3, 3, 2, 3, 3, 7, 3, 3, 12, 3, 3, 4, 3, 3, 7, 3, 3, 1, 3, 3, 19)
LOAD_SPAN = 2**0.5  # a varied load is at most this many times smaller or larger


def widen(bases: Sequence[Scenario], count: int, seed: int) -> list[Scenario]:
    """Variations in load, bursts, tenants, cost weights and, on a grid, the number of cells."""
    return [_vary(bases[i % len(bases)], i, generator("mix", seed, i)) for i in range(count)]


def unvaried(variation: Scenario, index: int, seed: int) -> Scenario:
    """What `widen` made this variation from, but for its bursts and its number of cells."""
    again = _vary(variation, index, generator("mix", seed, index))  # by the same factors

    def before(once: float, twice: float) -> float:
        return float(f"{once * once / twice:.12g}") if twice else 0.0

    changes: dict[str, Any] = {
        "name": variation.name.removesuffix(f"-{index}"),
        "bursts": [],
        "cloud.tenants": before(variation.cloud.tenants, again.cloud.tenants),
    }
    for name, item in variation.slices.items():
        changes[f"slices.{name}.load"] = before(item.load, again.slices[name].load)
    once, twice = cost.weights(variation), cost.weights(again)
    weights = {name: before(once[name], twice[name]) for name in once}
    return cost.with_weights(variation.replace(changes), weights)


def _vary(base: Scenario, index: int, rng: np.random.Generator) -> Scenario:
    """Stored data sets rely on these draws and their order, since `unvaried` repeats them."""
    cells = base.cells
    is_placed = base.sites or base.terrain_keys or any(t.cell for t in base.traces.values())
    if not is_placed and (wanted := CELL_COUNTS[index % len(CELL_COUNTS)]) != 3:
        cells = wanted
    changes: dict[str, Any] = {
        "name": f"{base.name}-{index}",
        "network.cells": cells,
        "cloud.tenants": min(base.cloud.tenants * 2 ** rng.uniform(-1, 1), 1000),
    }
    bursts = [_burst(base, cells, rng) for _ in range(min(rng.poisson(cells / 6), 100))]
    settled = {name for name, item in base.slices.items() if item.trace or item.users}
    changes["bursts"] = [burst for burst in bursts if burst["slice"] not in settled]
    for name, item in base.slices.items():
        if item.kind != "full_buffer":
            changes[f"slices.{name}.load"] = min(item.load * 2 ** rng.uniform(-0.5, 0.5), 100)
    weights = cost.weights(base)
    factors = weight_factors(rng, 1, len(weights))[0]
    varied = {name: min(w * f, 1e3) for (name, w), f in zip(weights.items(), factors, strict=True)}
    return cost.with_weights(base.replace(changes), varied)


def weight_factors(rng: np.random.Generator, count: int, components: int) -> np.ndarray:
    """(count, components): most are 1, and the rest lie between 1/3 and 8."""
    shape = (count, components)
    return np.where(rng.random(shape) < 0.2, np.exp(rng.uniform(-1.1, 2.1, shape)), 1)


def _burst(base: Scenario, cells: int, rng: np.random.Generator) -> dict[str, Any]:
    names = list(base.slices)
    name = (population.group_slice(base) if rng.random() < 0.7 else None) or str(rng.choice(names))
    return {
        "slice": name,
        "cell": rng.integers(cells),
        "start_s": rng.integers(base.control.episode_s),
        "duration_s": rng.integers(5, 35),
        "sessions": rng.integers(2, 9),
        "announced": False,
    }
