"""The scenarios and the inputs that the model knows. The planner leaves the rest to its rule."""

import numpy as np

from ransim_fast import Scenario
from ranwm.ran.control.familiarity import InputRange
from ranwm.ran.world_model import profile
from ranwm.ran.world_model.network import LONGEST_DELAY_S
from ranwm.ran.world_model.tokens import NEEDED, Reader

MOST_LOAD = 30  # of a cell's capacity, in one second of one slice
MOST_BACKLOG_S = 3000
MOST_EFFICIENCY = 100
MOST_VALUE = 1e12


def outside_training(scenario: Scenario) -> str | None:
    """What puts a scenario beyond the ranges of `scenarios.draw_scenario`, if anything does."""
    carried = float(profile.capacity_mbit_per_s(scenario).mean())
    jobs_per_s = {name: profile.mean_jobs_per_s(item) for name, item in scenario.slices.items()}
    offered = sum(jobs_per_s[name] * item.size_mbit for name, item in scenario.slices.items())
    computed = sum(jobs_per_s[k] for k, item in scenario.slices.items() if item.kind == "compute")
    ranges: dict[str, tuple[float, float, float]] = {
        "number of cells": (scenario.cells, 1, 57),
        "delay_s": (scenario.control.delay_s, 0, LONGEST_DELAY_S),
        "mean load": (offered / carried, 0, 2),
        "edge GPU's load": (computed * scenario.edge.job_s, 0, 6),
        "drop_after_deadlines": (scenario.network.drop_after_deadlines, 1, 25),
    }
    for name, item in scenario.slices.items():
        if item.kind != "full_buffer":
            ranges[f"deadline_s for {name}"] = (item.deadline_s, 0.001, 5)
            in_deadlines = item.size_mbit / carried / item.deadline_s
            ranges[f"airtime for a job of {name}, in deadlines,"] = (in_deadlines, 0, 1)
    for what, (value, low, high) in ranges.items():
        if not low <= value <= high:
            return f"its {what} is {value:.3g}, and the model knows {low:g} to {high:g}"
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
