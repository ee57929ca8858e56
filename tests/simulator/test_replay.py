import pickle

import numpy as np
import pytest
from helpers import NOMINAL, hold, random_theta

from ransim_fast import InputError, Scenario, Simulator
from ransim_fast.scenario import arrivals

RNG = np.random.default_rng(0)
TIMES_S = np.sort(np.r_[0, RNG.uniform(0, 20, 300), np.full(200, 7.0), 19.9]).round(3)
BYTES, CELLS = RNG.integers(0, 40_000, len(TIMES_S)), RNG.integers(3, size=len(TIMES_S))
SIZED = {"size": "bytes", "size_unit_kbit": 0.008}


@pytest.fixture
def traced(tmp_path):
    def traced(name="ai", rows=(TIMES_S, BYTES, CELLS), changes=None, **keys):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(
            "t,bytes,cell\n" + "".join(f"{t},{b},{c}\n" for t, b, c in zip(*rows, strict=True))
        )
        trace = {"file": str(path), "time": "t", **keys}
        return NOMINAL.replace({f"slices.{name}.trace": trace, **(changes or {})})

    return traced


@pytest.mark.parametrize("name", ["xr", "ai", "voice"])
@pytest.mark.parametrize("lend", [False, True])
def test_every_row_arrives_once_at_its_time_cell_and_size(traced, name, lend):
    # So few sessions that most jobs must start one.
    changes = {"network.lend_idle_share": lend, f"slices.{name}.nominal_jobs_per_s": 0.2}
    simulator = Simulator(
        traced(name, changes=changes, cell="cell", time_unit="s", **SIZED), [1], record_jobs=True
    )
    fields = hold(simulator, None, 30)
    jobs = simulator.jobs[simulator.jobs["slice"] == list(NOMINAL.slices).index(name)]
    ours = sorted(
        zip(jobs["arrival_s"].round(3), np.round(jobs["mbit"] / 8e-6), jobs["cell"], strict=True)
    )
    assert ours == sorted(zip(TIMES_S, BYTES, CELLS, strict=True))
    by_second = np.bincount(TIMES_S.astype(int), BYTES * 8e-6, 30)
    assert fields[f"{name}.arrived_mbit"][0].sum(1) == pytest.approx(by_second, rel=1e-5)
    assert sum(fields[f"{name}.{end}"].sum() for end in ("on_time", "late", "dropped")) == len(
        BYTES
    )


def test_rows_without_cells_or_sizes_are_dealt_and_drawn(traced):
    fields = hold(Simulator(traced(changes={"slices.ai.load": 2}, start_s=4), range(20)), None, 12)
    expected = np.bincount(((TIMES_S[TIMES_S >= 4] - 4) / 2).astype(int), minlength=12)
    assert (fields["ai.arrivals"].sum(2) == expected).all()
    assert fields["ai.arrivals"].sum((0, 1)).min() > 0.25 * 20 * expected.sum()
    assert fields["ai.arrived_mbit"].sum() / fields["ai.arrivals"].sum() == pytest.approx(
        1, abs=0.02
    )


def test_a_trace_leaves_the_other_slices_traffic_alone(traced):
    ours, theirs = (hold(Simulator(s, [4]), None, 20) for s in (traced(), NOMINAL))
    assert np.array_equal(ours["xr.arrived_mbit"], theirs["xr.arrived_mbit"])


def test_copies_loop_from_points_that_the_seed_draws(traced):
    rows = (np.r_[np.arange(50) / 50, 2 - 2 / 51], [1] * 51, [0] * 51)  # a period of 2 s
    counts = hold(Simulator(traced(rows=rows, copies=3), [0, 1, 0]), None, 40)["ai.arrivals"]
    assert (counts.sum(1) == 3 * 51 * 20).all()
    assert np.array_equal(counts[0], counts[2]) and len(np.unique(counts[:2, 0])) > 3


@pytest.mark.parametrize("name", ["xr", "ai"])
def test_plans_served_at_once_meet_a_trace_as_each_does_alone(traced, name):
    simulator = Simulator(traced(name, changes={"control.delay_s": 0}, **SIZED), [0], "direct")
    hold(simulator, None, 8)
    plans = random_theta(simulator, 9, 2)
    together = simulator.branch(plans, horizon_s=6).branched
    assert len(np.unique(NOMINAL.layout.view(together)[f"{name}.on_time"].sum((2, 3)))) > 1
    for k in range(9):
        alone = simulator.branch(plans[:, [k]], horizon_s=6).branched
        np.testing.assert_array_equal(together[:, [k]], alone)


@pytest.mark.parametrize("keys", [{}, {"cell": "cell"}])
def test_rollout_cannot_tell_traces_apart_before_they_differ(traced, keys):
    later = TIMES_S >= 6
    other = (np.where(later, 6 + TIMES_S / 100, TIMES_S), np.where(later, 90_000, BYTES), CELLS)
    first, second = (
        Simulator(traced(rows=rows, **SIZED, **keys), [0, 1])
        for rows in ((TIMES_S, BYTES, CELLS), other)
    )
    hold(first, None, 6), hold(second, None, 6)
    plans = random_theta(first, 3, 2)
    assert np.array_equal(first.rollout(plans, 16), second.rollout(plans, 16))
    imagined = hold(first.redrawn(0, 1), None, 40)["ai.arrivals"].sum(2)
    assert set(imagined.ravel()) <= {0, *np.bincount(TIMES_S.astype(int))[:6]} and imagined.any()
    assert np.array_equal(
        *(hold(s.redrawn().redrawn(1), None, 9)["ai.arrivals"] for s in (first, second))
    )
    assert hold(first, None, 1)["ai.arrivals"].sum() < hold(second, None, 1)["ai.arrivals"].sum()


def test_redrawn_copies_repeat_only_what_has_arrived(traced):
    rows = (np.arange(2000) / 10, np.arange(2000), [0] * 2000)  # a row's size names it
    scenario = traced(rows=rows, changes={"network.cells": 1}, copies=1, **SIZED)
    simulator = Simulator(scenario, [3])
    seen = set(scenario.layout.view(simulator.warmup)["ai.arrived_mbit"].ravel().round(6))
    assert set(hold(simulator.redrawn(), None, 30)["ai.arrived_mbit"].ravel().round(6)) <= seen
    assert not set(hold(simulator, None, 30)["ai.arrived_mbit"].ravel().round(6)) & seen


def test_a_file_is_found_beside_the_scenario_that_names_it_and_travels_with_it(tmp_path):
    (tmp_path / "deep").mkdir()
    (trace := tmp_path / "deep" / "jobs.csv").write_text("When\n0.5\n1.5\n1.75\n")
    (tmp_path / "deep" / "base.toml").write_text(
        'extends = "nominal"\n[slices.ai.trace]\nfile = "jobs.csv"\ntime = "when"\n'
    )
    (tmp_path / "top.toml").write_text('extends = "deep/base.toml"\n[cloud]\ntenants = 1\n')
    scenario = Scenario.load(tmp_path / "top.toml")
    assert hold(Simulator(scenario, [0]), None, 3)["ai.arrivals"].sum(2).tolist() == [[1, 2, 0]]
    packed = pickle.dumps(scenario)
    trace.write_text("when\n0.1\n"), arrivals.HELD.clear(), arrivals.replay_of.cache_clear()
    with pytest.raises(InputError, match="not the file that the scenario was made with"):
        Simulator(scenario.replace(name="again"), [0])
    sent = pickle.loads(packed).replace(name="sent")
    assert hold(Simulator(sent, [0]), None, 3)["ai.arrivals"].sum() == 3
    assert (
        hold(Simulator(Scenario.load(tmp_path / "top.toml"), [0]), None, 3)["ai.arrivals"].sum()
        == 1
    )
    assert scenario.portable().traces["ai"].file == "jobs.csv"
    assert not scenario.replace({"slices.ai.trace": False}).traces


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"file": "absent.csv"}, "there is no trace file"),
        ({"time": "tt"}, "unknown column 'tt'"),
        ({"size": "bytes"}, "size and size_unit_kbit together"),
        ({"start_s": 500}, "none within its 120 s"),
        ({"copies": 2, "cell": "cell"}, "cell and start_s do not apply"),
        ({"cell": "bytes"}, "line 2, column bytes: .* is not a cell's number"),
        (
            {"cell": "cell", "changes": {"network.cells": 2}},
            "names cell 2, but the cells are 0 to 1",
        ),
        ({"rows": ([0, 1], [5, -5], [0, 0]), **SIZED}, "line 3, column bytes: '-5' is not a size"),
        ({"rows": ([0, 1], [5, ""], [0, 0]), **SIZED}, "an empty cell is not a size"),
        ({"rows": ([0, 0.5], [1, 1], [0, 0]), "copies": 1}, "too short to play in copies"),
        ({"rows": ([0, 1e12], [1, 1], [0, 0])}, "is time_unit right"),
        ({"sha256": "0"}, "does not have the sha256"),
        (
            {
                "changes": {
                    "bursts": [
                        {"slice": "ai", "cell": 0, "start_s": 0, "duration_s": 1, "sessions": 1}
                    ]
                }
            },
            "a burst cannot join slice ai",
        ),
    ],
)
def test_a_wrong_trace_is_refused(traced, keys, cause):
    with pytest.raises(InputError, match=cause):
        Simulator(traced(**keys), [0])


@pytest.fixture
def arrival_times(tmp_path):
    def arrival_times(text, time, **keys):
        (tmp_path / "jobs.txt").write_text(text)
        trace = {"file": str(tmp_path / "jobs.txt"), "time": time, **keys}
        scenario = NOMINAL.replace({"slices.ai.trace": trace})
        Simulator(scenario, [0])
        return arrivals.arrivals_of(scenario.traces["ai"]).time_s

    return arrival_times


def column(name, values):
    return "\n".join([name, *map(str, values)])


@pytest.mark.parametrize(("unit", "per_s"), [("ms", 1e3), ("us", 1e6), ("min", 1 / 60)])
def test_a_rate_far_from_the_slices_asks_for_the_unit(arrival_times, unit, per_s):
    text = column("t", TIMES_S * per_s)
    with pytest.raises(InputError, match=r"502 jobs within .* about 21 a second.*time_unit"):
        arrival_times(text, "t")
    assert arrival_times(text, "t", time_unit=unit) == pytest.approx(TIMES_S)
    assert arrival_times(text, "t", time_unit="s") == pytest.approx(TIMES_S * per_s)


@pytest.mark.parametrize(
    ("name", "gaps_s"),
    [
        ("gapSeconds", [0.25, 0.5]),
        ("frame.time_delta", [0, 0.5, 0.25, 0.5]),
        ("t", [0.5] * 4),
        ("t", np.random.default_rng(0).exponential(0.05, 60).round(4)),
    ],
)
def test_gaps_are_not_taken_for_times(arrival_times, name, gaps_s):
    text = column(name, gaps_s)
    with pytest.raises(InputError, match="gaps = true"):
        arrival_times(text, name)
    assert arrival_times(text, name, gaps=True) == pytest.approx(np.cumsum(gaps_s))
    assert arrival_times(text, name, gaps=False, time_unit="s").tolist() == sorted(gaps_s)


def test_shuffled_times_and_a_file_without_a_header(arrival_times):
    shuffled = np.random.default_rng(0).permutation(TIMES_S)
    assert np.array_equal(arrival_times(column("t", shuffled), "t"), TIMES_S)
    assert arrival_times("0\n30\n75\n1300\n", 1, time_unit="ms").tolist() == [0, 0.03, 0.075, 1.3]


def test_sizes_far_from_the_slices_ask_for_the_unit(arrival_times):
    text = "t,size,bytes\n0,125000,100\n1,125000,100\n"
    with pytest.raises(InputError, match=r"size_kbit is 1000\. Correct size_unit_kbit"):
        arrival_times(text, "t", size="size", size_unit_kbit=1)
    for keys in ({"size": "size", "size_unit_kbit": 1, "trust_sizes": True}, SIZED):
        assert len(arrival_times(text, "t", **keys)) == 2


def test_keys_that_are_unset_leave_a_stored_scenario_as_it_was(traced):
    assert not {"gaps", "trust_sizes"} & traced().to_dict()["slices"]["ai"]["trace"].keys()
    assert pickle.loads(pickle.dumps(gapped := traced(gaps=True))) == gapped


def test_the_azure_trace_keeps_its_rate_and_burstiness(public_data):
    file = str(public_data / "azure-llm" / "AzureLLMInferenceTrace_code.csv")
    scenario = NOMINAL.replace({"slices.ai.trace": {"file": file, "time": "TIMESTAMP"}})
    counts = hold(Simulator(scenario, [0]), None, 3436)["ai.arrivals"].sum(2)
    assert (counts.sum(), counts.var() / counts.mean()) == (8819, pytest.approx(13.2, abs=0.1))
