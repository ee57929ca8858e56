import re

import numpy as np
import pytest
from helpers import NOMINAL

from ransim_fast import InputError, Scenario, Simulator

BURST = '[[bursts]]\nslice = "{}"\ncell = {}\nstart_s = {}\nduration_s = 5\nsessions = 2'
BAD_FILES = {
    "[netwrk]\ncells = 7": "did you mean 'network'",
    "[network]\ncell = 7": "unknown key in [network] 'cell': did you mean 'cells'",
    "[network]\ncells = 257": "network.cells must be a whole number from 1 to 256, not 257",
    "[network]\ncells = 2.5": "network.cells must be a whole number",
    "[network]\ncells = true": "network.cells must be a whole number",
    '[cost]\nenergy_weight = "0,5"': "cost.energy_weight must be a number",
    "[cost]\nenergy_weight = 0,5": "line 3",
    "[cost]\nenergy_weight = nan": "not nan",
    "[slices.xr]\nrate_hz = -90": "slices.xr.rate_hz must be a number from 0.001",
    "[slices.XR]\nload = 2": "did you mean 'xr'",
    '[slices.video]\nkind = "frames"': "[slices.video] lacks deadline_s",
    '[slices.xr]\nkind = "frame"': "did you mean 'frames'",
    "[slices.xr]\nactivity = 0.5": "only to a talk slice",
    "[slices]\nxr = false\nai = false\nvoice = false": "1 to 8 slices, not 0",
    "[radio]\nshadowing = 1": "radio.shadowing: Expected `bool`",
    "[control]\ndelay_s = 0.25": "multiple of 0.1 s",
    "[control]\nhorizon_s = 3": "must exceed the delay",
    "[network]\ncells = 2\n[[sites]]\nx_m = 0\ny_m = 0": "1 sites are listed",
    "[sites]\nx_m = 0\ny_m = 0": "write each entry under [[sites]]",
    BURST.format("xr", 3, 1): "bursts[0] is on cell 3, but the cells are 0 to 2",
    BURST.format("video", 0, 1): "unknown slice in bursts[0] 'video'",
    BURST.format("xr", 0, -1): "bursts[0].start_s must be",
    '[cloud]\nextends = "nominal"': "unknown key in [cloud] 'extends'",
}


@pytest.mark.parametrize("text", BAD_FILES)
def test_a_bad_file_gets_a_message_naming_the_file_and_the_cause(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_text(f'extends = "nominal"\n{text}\n')
    with pytest.raises(InputError, match=f"mine.toml: .*{re.escape(BAD_FILES[text])}"):
        Scenario.load(path)


def test_missing_and_circular_files(tmp_path):
    with pytest.raises(InputError, match="did you mean 'extra_xr'"):
        Scenario.load("extra-xr")
    with pytest.raises(InputError, match="no scenario file"):
        Scenario.load(tmp_path / "absent.toml")
    (tmp_path / "empty.toml").write_text("")
    with pytest.raises(InputError, match="the file is empty"):
        Scenario.load(tmp_path / "empty.toml")
    (tmp_path / "a.toml").write_text('extends = "b.toml"')
    (tmp_path / "b.toml").write_text('extends = "a.toml"')
    with pytest.raises(InputError, match="circle"):
        Scenario.load(tmp_path / "a.toml")


def test_a_file_saved_on_windows_reads_the_same(tmp_path, examples):
    text = (examples / "busy.toml").read_text()
    (tmp_path / "busy.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Scenario.load(tmp_path / "busy.toml") == Scenario.load(examples / "busy.toml")
    (tmp_path / "wide.toml").write_text(text, encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        Scenario.load(tmp_path / "wide.toml")


def test_files_change_only_what_they_list(examples):
    busy, street = (Scenario.load(examples / name) for name in ("busy.toml", "street.toml"))
    assert (busy.name, busy.cells, busy.slices["xr"].load, busy.slices["xr"].rate_hz) == (
        "busy",
        7,
        1.3,
        90,
    )
    assert (list(street.slices), street.horizon_s, street.history_s) == (["xr", "ai"], 5, 4)
    assert list(Scenario.load(examples / "5g_services.toml").slices) == ["embb", "urllc", "mmtc"]
    assert NOMINAL.replace({"network.cells": np.int64(5)}).cells == 5


def with_value(index, value):
    theta = np.tile(Simulator(NOMINAL, [0]).rule.default, (2, 1))
    theta[1, index] = value
    return theta


@pytest.mark.parametrize(
    ("theta", "message"),
    [
        (with_value(3, np.nan), r"theta\[1, 3\] \(headroom\) is NaN"),
        (with_value(5, 0.01), r"\(floor_db\) is 0.01, outside its box \[-10, 0\]"),
        (with_value(0, np.inf), "xr_weight"),
        (np.zeros(6), "takes 7 values"),
        (with_value(0, 0)[[0, 0, 0]], r"shape \(3, 7\), but 2 episodes"),
        (with_value(0, 0)[:, None][:, [0, 0]], r"shape \(2, 2, 7\)"),
        ("fast", "real numbers"),
        (None, "real numbers"),
        ([[1, 2], [3]], "rectangular"),
    ],
)
def test_a_bad_theta_is_refused_and_nothing_moves(theta, message):
    simulator = Simulator(NOMINAL, [0, 1])
    with pytest.raises(InputError, match=message):
        simulator.step(theta)
    expected = Simulator(NOMINAL, [0, 1]).step(simulator.rule.default)[0]
    np.testing.assert_array_equal(simulator.step(simulator.rule.default)[0], expected)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 4, 3), {}, "plans has shape"),
        ((1, 0, 2), {}, "plans has shape"),
        ((1, 4, 2), {"futures": 0}, "futures must be"),
        ((1, 4, 2), {"horizon_s": 3}, "horizon_s must be a whole number from 4"),
    ],
)
def test_bad_rollouts_are_refused(shape, options, message):
    simulator = Simulator(NOMINAL, [0])
    with pytest.raises(InputError, match=message):
        simulator.rollout(np.tile(simulator.rule.default, (*shape, 1)), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": []}, "number of episodes"),
        ({"seeds": 3}, "a seed for each episode"),
        ({"seeds": [-1]}, "a seed must be"),
        ({"seeds": [1.5]}, "a seed must be"),
        ({"seeds": np.zeros(1, "timedelta64[D]")}, "a seed must be"),
        ({"seeds": range(100_000)}, "bytes, past the limit"),
        ({"seeds": [0], "rule": "queues"}, "did you mean 'queue'"),
        ({"seeds": [0], "threads": 0}, "threads must be"),
    ],
)
def test_bad_simulators_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Simulator(NOMINAL, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.cells": 256, "slices.ai.load": 100}, "users, past the limit of 100,000"),
        ({"slices.xr": {"rate_hz": 1e4, "nominal_jobs_per_s": 1e6, "load": 2}}, "jobs a second"),
        ({"slices.voice": {"deadline_s": 60}, "network.drop_after_deadlines": 1e4}, "held at once"),
    ],
)
def test_a_scenario_past_the_limits_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Simulator(NOMINAL.replace(changes), [0])


def test_the_largest_network_runs():
    extra = {f"talk{i}": NOMINAL.to_dict()["slices"]["voice"] for i in range(5)}
    simulator = Simulator(NOMINAL.replace(network={"cells": 256}, slices=extra), [0])
    observations, costs = simulator.step(simulator.rule.default)
    assert observations.shape == (1, 256 * (8 * 8 + 7 + 2 * 10) + 2)
    assert 0 < costs[0] < 2


def test_a_choice_may_be_typed_in_any_case(tmp_path):
    text = 'extends = "{}"\n[radio]\nlink = "{}"\nmodel = "{}"\n[slices.embb]\nkind = "{}"\n'
    (path := tmp_path / "mine.toml").write_text(text.format("coloran", "lte", "uma", "poisson"))
    clean = Scenario.load(path)
    path.write_text(text.format("ColORAN", "LTE", "UMa", "Poisson "))
    assert Scenario.load(path) == clean
    assert NOMINAL.replace({"radio.scheduler": "FIFO", "radio.model": "UMi"}) == NOMINAL
