"""The cost, for the simulator, the oracle and every model alike.

Functions take observations, as rows or by field name, in NumPy arrays or torch tensors. They
return a dictionary with a component for each slice, `energy` and `cloud`, each by cell.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from ransim_fast.fields import Array
from ransim_fast.scenario import STUDY_CELLS, Scenario

MIN_SERVICE_JOBS_PER_S = 1e-3
Observations = Array | Mapping[str, Array]


def weights(scenario: Scenario) -> dict[str, float]:
    """Each component is linear in its weight."""
    of_slices = {name: item.weight for name, item in scenario.slices.items()}
    return of_slices | {"energy": scenario.cost.energy_weight, "cloud": scenario.cost.cloud_weight}


def with_weights(scenario: Scenario, new: Mapping[str, float]) -> Scenario:
    return scenario.replace(
        {
            f"slices.{name}.weight" if name in scenario.slices else f"cost.{name}_weight": weight
            for name, weight in new.items()
        }
    )


@lru_cache(maxsize=64)
def unweighted(scenario: Scenario) -> Scenario:
    """The scenario with every weight at 1, whose costs can be weighted afterwards."""
    return with_weights(scenario, dict.fromkeys(weights(scenario), 1.0))


def prices(scenario: Scenario) -> dict[str, dict[str, float]]:
    """The stage cost is linear: by component, what one unit of a field costs in one cell."""
    table = {}
    for name, item in scenario.slices.items():
        per_job = item.weight / (item.nominal_jobs_per_s * scenario.cells)
        table[name] = {f"{name}.late": per_job, f"{name}.dropped": per_job}
        if item.kind == "full_buffer":
            table[name] = {f"{name}.shortfall_mbit": per_job / item.size_mbit}
    per_step = scenario.cost.energy_weight * scenario.control.period_s
    table["energy"] = {"energy": per_step / scenario.cells}
    table["cloud"] = {"cloud_done": scenario.cost.cloud_weight * STUDY_CELLS / scenario.cells}
    return table


def price_row(scenario: Scenario) -> np.ndarray:
    """The prices laid out as a row, so that the total stage cost is one dot product."""
    row = np.zeros(scenario.layout.width)
    for component in prices(scenario).values():
        for field, price in component.items():
            row[scenario.layout.columns[field]] = price
    return row


def stage_cost(scenario: Scenario, observations: Observations) -> dict[str, Array]:
    """Each step's cost, by slice, `energy` and `cloud`: (..., fields) to (..., cells)."""
    fields = _by_name(scenario, observations)
    return {
        component: sum(price * fields[field] for field, price in priced.items())
        for component, priced in prices(scenario).items()
    }


def of_missed_jobs(scenario: Scenario, counts: np.ndarray) -> np.ndarray:
    """The cost of `counts` (..., cells, slices) late jobs, in the same shape."""
    priced = prices(scenario)
    return counts * [priced[name].get(f"{name}.late", 0) for name in scenario.slices]


def terminal_charge(scenario: Scenario, observations: Observations) -> dict[str, Array]:
    """By slice, the charge for a backlog: drain time ÷ (drain time + deadline) of each job."""
    fields = _by_name(scenario, observations)
    priced = prices(scenario)
    compute = [item for item in scenario.slices.values() if item.kind == "compute"]
    charges, period_s = {}, scenario.control.period_s
    for name, item in scenario.slices.items():
        if item.kind == "full_buffer":
            continue
        jobs = fields[f"{name}.queue_mbit"] / item.size_mbit
        if item.kind == "compute":
            part = item.nominal_jobs_per_s / sum(other.nominal_jobs_per_s for other in compute)
            jobs = jobs + part * (fields["edge_jobs"] + fields["cloud.jobs"] / scenario.cells)
        served_per_s = (fields[f"{name}.on_time"] + fields[f"{name}.late"]) / period_s
        drain_s = jobs / served_per_s.clip(MIN_SERVICE_JOBS_PER_S)
        charges[name] = priced[name][f"{name}.late"] * jobs * drain_s / (drain_s + item.deadline_s)
    return charges


def horizon_cost(scenario: Scenario, observations: Observations) -> dict[str, Array]:
    """Stage costs plus the last step's charge: (..., steps, fields) to (..., cells)."""
    fields = _by_name(scenario, observations)
    needed = cost_fields(scenario)
    priced = [field for component in prices(scenario).values() for field in component]
    costs = stage_cost(scenario, {field: fields[field].sum(-2) for field in priced})
    charges = terminal_charge(scenario, {field: fields[field][..., -1, :] for field in needed})
    return costs | {name: costs[name] + charge for name, charge in charges.items()}


def cost_fields(scenario: Scenario) -> list[str]:
    """The fields that `horizon_cost` reads."""
    parts = ("on_time", "late", "dropped", "queue_mbit")
    of_slices = [f"{name}.{part}" for name in scenario.slices for part in parts]
    of_slices += [f"{name}.shortfall_mbit" for name in scenario.layout.buffers]
    return [*of_slices, "energy", "edge_jobs", "cloud_done", "cloud.jobs"]


def _by_name(scenario: Scenario, observations: Observations) -> Mapping[str, Array]:
    return observations if isinstance(observations, Mapping) else scenario.layout.view(observations)
