"""What the docs and examples of release 0.2.0 told users to import keeps working."""

import pkgutil
import runpy
import sys

import pytest

VERBS = ["demo", "collect", "tune", "train", "evaluate", "validate", "play", "study", "sweep"]
NAMES = {
    "ranwm": "Fixed Oracle Planner Search load_controller load_dataset run_episodes",
    "ranwm.adhoc.policies": "load_policy",
    "ranwm.cli": "main run",
    "ranwm.sb3": "VecEnv",
    "ransim_fast": "COMPUTE FRAMES TALK PHYSICS_VERSION InputError Parameter Scenario user_rule "
    "Simulator.run Simulator.step Simulator.fork Simulator.rollout Simulator.branch "
    "Simulator.redrawn Simulator.users Simulator.history",
    "ransim_fast.adhoc": "AdHocScenario AdHocSimulator.step",
    "ransim_fast.adhoc.classics": "Greedy",
    "ransim_fast.cost": "stage_cost terminal_charge",
    "ransim_fast.envs.cells": "CellsEnv",
    "ransim_fast.envs.ran": "RanTask.controller RanTask.theta",
    "ransim_fast.scenario": "WARMUP_S",
    **{f"ranwm.{verb}": verb for verb in VERBS},
}


@pytest.mark.parametrize("module", NAMES)
def test_a_documented_name_is_found(module):
    for name in NAMES[module].split():
        assert pkgutil.resolve_name(f"{module}:{name}") is not None


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_runs_as_a_module(verb, monkeypatch, capsys):
    monkeypatch.setattr("ranwm.cli._own_arguments", lambda: ["--help"])
    monkeypatch.delitem(sys.modules, f"ranwm.{verb}", raising=False)
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(f"ranwm.{verb}", run_name="__main__")
    assert f"usage: ranwm {verb} " in capsys.readouterr().out
