"""The scenarios and the inputs that the model knows. The planner leaves the rest to its rule."""

import numpy as np

from ransim_fast import Scenario
from ranwm.ran.control.familiarity import InputRange
from ranwm.ran.world_model import profile
from ranwm.ran.world_model.network import LONGEST_DELAY_S
from ranwm.ran.world_model.tokens import NEEDED, Reader

MOST_MEAN_LOAD = 8  # of a cell's capacity
MOST_EDGE_LOAD = 12
MOST_LOAD = 30  # of a cell's capacity, in one second of one slice
MOST_BACKLOG_S = 3000
MOST_EFFICIENCY = 100
MOST_VALUE = 1e12


def outside_training(scenario: Scenario) -> str | None:
    """What puts a scenario past where the model has been shown to beat its rule, if anything.

    benchmarks/handover.py checks these limits, and that other traits need none.
    """
    if scenario.users.indoor_share:
        return "it has users.indoor_share, and the model knows no users behind walls"
    if scenario.radio.link == "lte" and scenario.terrain_keys:
        return f"the model knows no lte link with {', '.join(scenario.terrain_keys)}"
    items = scenario.slices.values()
    offered = sum(profile.mean_jobs_per_s(item) * item.size_mbit for item in items)
    computed = sum(profile.mean_jobs_per_s(item) for item in items if item.kind == "compute")
    limits = {
        "delay_s": (scenario.control.delay_s, LONGEST_DELAY_S),
        "mean load": (offered / profile.capacity_mbit_per_s(scenario).mean(), MOST_MEAN_LOAD),
        "edge GPU's load": (computed * scenario.edge.job_s, MOST_EDGE_LOAD),
    }
    for what, (value, most) in limits.items():
        if value > most:
            return f"its {what} is {value:.3g}, and the model knows up to {most:g}"
    return None


def input_range(reader: Reader) -> InputRange:
    """A cell is familiar while its gNB fields are all there, and of a size that it could have."""
    scenario, layout = reader.scenario, reader.layout
    carried = profile.capacity_mbit_per_s(scenario).max()
    highest = {
        "arrived_mbit": MOST_LOAD * carried * max(scenario.control.period_s, 1),
        "queue_mbit": MOST_BACKLOG_S * carried,
        "spectral_efficiency": MOST_EFFICIENCY,
        "utilization": 1.01,
    }
    low, high, usual = np.zeros((3, layout.width), np.float32)
    for name, columns in layout.columns.items():
        high[columns] = highest.get(name.rpartition(".")[2], MOST_VALUE)
        low[columns] = -MOST_VALUE * name.endswith("power_db")
    usual[layout.columns["spectral_efficiency"]] = reader.usual_efficiency.ravel()
    return InputRange(layout, low, high, usual, reader.columns_of(NEEDED), may_be_true=False)
