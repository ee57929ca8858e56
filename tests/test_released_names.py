"""Every import, member and option that the docs and examples of a release name keeps working."""

import inspect
import operator
import pkgutil
import runpy
import sys

import gymnasium
import pytest

import ranwm
from ransim_fast import Scenario, Simulator
from ransim_fast._core.engine import rule_records
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.beacons import Distributed
from ranwm.adhoc.policies import run_policy
from ranwm.collect import collect
from ranwm.ran.control.baselines import baseline

# Each verb's options, which are its function's arguments.
VERBS = {
    "demo": "out episodes seed threads",
    "adapt": "scenario out start_from minutes episodes seed threads device",
    "collect": "episodes out scenario rule controller samples iterations exploration "
    "per_cell branches futures branch_every_s horizon_s variations seed "
    "threads cluster",
    "tune": "rule out scenario episodes generations seed threads cluster",
    "train": "data model out steps members width start_from seed threads device muon",
    "evaluate": "controllers scenario episodes seed samples iterations report csv threads "
    "cluster table hide gnb_only network",
    "validate": "controllers scenario episodes states plans futures seed report csv threads table",
    "play": "out controllers scenario seed samples iterations threads",
    "study": "preset out scenario only seed threads cluster device",
    "sweep": "vary out controllers scenario retune tuning_episodes generations "
    "episodes seed threads cluster report table",
    "serve": "controller scenario prbs percent forecast seed warmup",
    "trust": "folder",
    "adhoc.evaluate": "policies scenario trace nodes range_m duration_s episodes seed report "
    "csv threads cluster trace_units table connectivity beacon_loss curve "
    "bound",
    "adhoc.collect": "episodes out scenario trace nodes range_m duration_s seed threads "
    "cluster trace_units",
    "adhoc.train": "data out steps rollouts coupling model_free connectivity seed threads "
    "device memoryless times_the_data",
    "adhoc.validate": "policies scenario nodes episodes starts seed report csv threads table "
    "beacon_loss",
    "adhoc.play": "out policies scenario trace nodes range_m duration_s seed trace_units",
    "adhoc.study": "preset out only threads",
    "adhoc.trace": "file range_m duration_s trace_units",
    "logs.import_": "folder out keep_stale",
    "logs.fit": "file time controls targets out run context labels gap_steps members "
    "steps seed threads device time_unit",
    "logs.score": "model file threads time_unit",
    "logs.whatif": "model file set run report time_unit table csv",
}
NAMES = {
    "ranwm": "Fixed Loop Oracle Planner Search load_controller load_dataset run_episodes",
    "ranwm.adhoc.policies": "load_policy run_policy with_connectivity",
    "ranwm.cli": "main run",
    "ranwm.ran.control.baselines": "baseline",
    "ranwm.ran.episodes": "Episodes run_episodes",
    "ranwm.runtime.seeds": "TRAINING VALIDATION",
    "ranwm.sb3": "VecEnv.env_method",
    "ransim_fast": "COMPUTE FRAMES FULL_BUFFER POISSON TALK PHYSICS_VERSION InputError Parameter "
    "Scenario.load Scenario.replace Simulator user_rule",
    "ransim_fast.adhoc": "AdHocScenario.load AdHocScenario.replace AdHocSimulator",
    "ransim_fast.adhoc.beacons": "Distributed.begin Distributed.decide Distributed.timeout_rounds",
    "ransim_fast.adhoc.classics": "Greedy",
    "ransim_fast.cost": "price_row stage_cost terminal_charge",
    "ransim_fast.envs.cells": "CellsEnv.action_space CellsEnv.reset CellsEnv.state CellsEnv.step",
    "ransim_fast.envs.ran": "RanTask",
    "ransim_fast.scenario": "WARMUP_S",
    "ransim_fast.sites": "coupling",
}
KEYWORDS = {
    "ranwm:Loop": "forecast prbs warmup",
    "ranwm:Loop.step": "period_s",
    "ranwm:Search": "per_cell",
    "ranwm:run_episodes": "seeds threads",
    "ranwm.adhoc.policies:run_policy": "seeds",
    "ranwm.sb3:VecEnv": "num_envs",
    "ransim_fast:Parameter": "default high low",
    "ransim_fast:Simulator": "record_jobs rule seeds threads",
    "ransim_fast:Simulator.rollout": "futures seed",
    "ransim_fast.adhoc:AdHocSimulator": "seeds",
    "ransim_fast.envs.cells:CellsEnv": "history_s max_episode_steps rule",
    "ransim_fast.envs.ran:RanTask": "history_s per_cell rule scenario threads",
    **{f"ranwm.{verb}:{verb.split('.')[-1]}": options for verb, options in VERBS.items()},
}


def data_set():
    collect(1, "data")
    return ranwm.load_dataset("data")


def started(name):
    (env := gymnasium.make(f"ransim_fast/{name}-v0")).reset(seed=0)
    return env.unwrapped.task


MEMBERS = {
    "scenario": (
        lambda: Scenario.load("nominal"),
        "cells control.episode_s field_names history_s layout.split layout.steerable_columns "
        "layout.view shared_s warmup_steps",
    ),
    "simulator": (
        lambda: Simulator("nominal", [0], record_jobs=True),
        "branch closing_cost fork history.observations jobs last_tick overdue_counts overdue_jobs "
        "redrawn rollout rule.default rule.from_unit rule.size rule.to_unit run scenario step "
        "totals users warmup",
    ),
    "episodes": (
        lambda: ranwm.run_episodes("tuned", "nominal", [0]),
        "costs episode_costs handed_over observations",
    ),
    "baseline": (lambda: baseline("lookahead"), "theta_for"),
    "loop": (lambda: ranwm.Loop("lookahead", "nominal"), "command forecast observation step theta"),
    "shard": (lambda: data_set().shards[0], "__getitem__ scenario"),
    "RAN task": (lambda: started("RAN"), "controller reset rule step theta"),
    "ad hoc task": (lambda: started("AdHoc"), "simulator.network"),
    "ad hoc simulator": (lambda: AdHocSimulator("manet", [0]), "done fork metrics step"),
    "ad hoc network": (
        lambda: AdHocSimulator("manet", [0]).network,
        "active energy_j head links.distance_m links.neighbour links.node position_m range_m "
        "size_m velocity_m_per_s",
    ),
}


@pytest.mark.parametrize("module", NAMES)
def test_a_documented_name_is_found(module):
    for name in NAMES[module].split():
        assert pkgutil.resolve_name(f"{module}:{name}") is not None


@pytest.mark.parametrize("function", KEYWORDS)
def test_a_documented_option_is_taken(function):
    taken = inspect.signature(pkgutil.resolve_name(function)).parameters
    assert set(KEYWORDS[function].split()) <= set(taken)


@pytest.mark.parametrize("owner", MEMBERS)
def test_a_documented_member_is_found(owner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, members = MEMBERS[owner]
    assert operator.attrgetter(*members.split())(make()) is not None


def test_a_distributed_policy_is_given_what_was_documented():
    given = {}

    class Listener(Distributed):
        def decide(self, memory, nodes, radio):
            given.update(nodes=nodes, heard=radio.broadcast(nodes.battery_j))
            return nodes.active, memory

    run_policy(Listener(), AdHocScenario.load("manet").replace(rounds=1), [0])
    assert {"active", "backhaul_j", "battery_j", "head", "served"} <= set(dir(given["nodes"]))
    assert {"age_rounds", "distance_m", "message", "receiver", "sender"} <= set(dir(given["heard"]))


def test_a_rule_is_given_what_was_documented():
    setting, measured, _ = (set(record.names) for record in rule_records())
    assert {"bandwidth_mhz", "kind", "nominal_mbit_per_s", "round_trip_s"} <= setting
    assert {"announced_mbit_per_s", "arrival_mbit_per_s", "queue_mbit"} <= measured
    assert {"cloud_wait_s", "edge_wait_s", "spectral_efficiency", "utilization"} <= measured


@pytest.mark.parametrize("verb", [verb for verb in VERBS if "." not in verb])
def test_a_verb_runs_as_a_module(verb, monkeypatch, capsys):
    monkeypatch.setattr("ranwm.cli._own_arguments", lambda: ["--help"])
    monkeypatch.delitem(sys.modules, f"ranwm.{verb}", raising=False)
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(f"ranwm.{verb}", run_name="__main__")
    assert f"usage: ranwm {verb} " in capsys.readouterr().out
