"""Reports that cannot be right are caught and do no harm, and true ones are believed."""

import re
from functools import cache

import numpy as np
import pytest

from ransim_fast import Rule, Scenario, Simulator
from ranwm import Loop

NOMINAL = Scenario.load("nominal")
PERIODS_S = (0.1, 1, 10)
ALL, ONE = np.array([True] * 3), np.array([False, True, False])


def steady(period_s, **changes):
    """A network with every field that the faults below spoil, in which a tenth of XR is late."""
    per_s = {"xr.arrived_mbit": 12, "ai.arrived_mbit": 7, "voice.arrived_mbit": 0.3}
    per_s |= {"xr.arrivals": 200, "xr.on_time": 180, "xr.late": 20, "xr.dropped": 0}
    per_s |= {"ai.arrivals": 7, "cloud_done": 5}
    levels = {"xr.queue_mbit": 0.1, "ai.queue_mbit": 0.5, "voice.queue_mbit": 0}
    levels |= {"xr.hol_delay_s": 0.02, "edge_wait_s": 0.1, "edge_jobs": 1}
    levels |= {"xr.sessions": 2, "ai.sessions": 10, "voice.sessions": 7}
    levels |= {"utilization": 0.4, "spectral_efficiency": 2.8}
    values = {name: value * period_s for name, value in per_s.items()} | levels | changes
    return {name: np.full(3, float(value)) for name, value in values.items()}


def scaled(fields, factor):
    return fields, lambda value, index: value * factor


def totalled(fields, start=0, reset=1000):
    return fields, lambda value, index: value * (1 + start + index % reset)


def spoilt(fault, period_s, index, cells):
    fields, change = fault
    return {
        name: np.where(cells & bool(re.search(fields, name)), change(value, index), value)
        for name, value in steady(period_s).items()
    }


def is_safe(answer):
    """Each slice has room for its traffic on a carrier of 60 Mbit/s."""
    return (np.array([12, 7, 0.3]) / 60 < np.array(list(answer["share"].values())).T).all()


@pytest.mark.parametrize(
    ("fault", "cause", "within"),
    [
        (scaled("_mbit", 1e3), "kbit", 1),
        (scaled("_mbit", 125e3), "bytes", 1),
        (scaled("_mbit", 1e6), "bits", 1),
        (scaled("voice.arrived", 1e3), "kbit", 1),
        (scaled("ai.queue", 125e3), "bytes", 1),
        (scaled("xr.queue", 1e5), "kbit", 1),
        (scaled("_mbit", 1e-3), "Gbit", 1),
        (scaled("xr.*_mbit", 1e-3), "Gbit", 3),
        (scaled("_mbit", 0), "stopped", 3),
        (scaled("utilization", 100), "percent", 1),
        (scaled("efficiency", 1e-3), "spectral_efficiency", 3),
        (scaled("hol_delay", 1e3), "ms", 1),
        (scaled("edge_wait", 1e3), "ms", 1),
        (scaled("hol_delay", 1e6), "µs", 1),
        (totalled("arrived"), "running total", 3),
        (totalled("xr.arrived"), "running total", 4),
        (totalled("ai.arrived", start=10), "running total", 3),
        (totalled("voice.arrived"), "running total", 13),
        (totalled("arrived|arrivals|on_time|late", start=1e4), "running total", 1),
        (totalled("xr.arrivals"), "running total", 4),
        (totalled("xr.on_time"), "running total", 5),
        (totalled("xr.late"), "running total", 14),
        (totalled("cloud_done", start=1000), "running total", 1),
    ],
)
@pytest.mark.parametrize(("cells", "good_before"), [(ALL, 0), (ONE, 5)], ids=["all", "one"])
def test_a_fault_is_named_starves_no_slice_and_passes(fault, cause, within, cells, good_before):
    for period_s, controller in zip(PERIODS_S, ("needs", "lookahead", "tuned"), strict=True):
        loop, clean = Loop(controller, NOMINAL), Loop(controller, NOMINAL)
        for _ in range(good_before):
            loop.step(steady(period_s), period_s)
        answers = [loop.step(spoilt(fault, period_s, i, cells), period_s) for i in range(16)]
        for answer in answers[within - 1 :]:
            assert cause in answer.get("error", ""), period_s
        assert is_safe(answers[-1])
        assert "error" not in loop.step(steady(period_s), period_s)
        recovered, expected = (each.step(steady(60), 60)["share"] for each in (loop, clean))
        np.testing.assert_allclose(list(recovered.values()), list(expected.values()), atol=1e-3)


@pytest.mark.parametrize("controller", ["lookahead", "needs", "causal-any", "causal-cell"])
def test_a_period_in_ms_and_a_total_that_is_reset_are_caught(controller):
    for period_s in (0.1, 0.25, 10):
        answer = Loop(controller, NOMINAL).step(steady(period_s), 1000 * period_s)
        assert "period_s in ms" in answer["error"] and is_safe(answer)
    loop = Loop(controller, NOMINAL)
    for index in range(24):
        answer = loop.step(spoilt(totalled("arrived", reset=6), 1, index, ALL))
        assert ("error" in answer) == (index > 1 and index % 6 > 0)  # a first value is true
        assert is_safe(answer)


def test_one_absurd_volume_discredits_its_cell_and_only_a_true_cell_beside_it_is_believed():
    loop = Loop("causal-any", NOMINAL)
    loop.step(steady(1))
    kpis = steady(1) | {"xr.arrived_mbit": [12e3, 12, 0], "voice.arrived_mbit": [0.3, 0.3, 100]}
    answer = loop.step(kpis)
    assert answer["handed_over"] == [True, False, True] and is_safe(answer)
    assert "cannot be right" in answer["handed_over_because"][0]
    seen = NOMINAL.layout.view(loop.observation)
    for name in ("voice.arrived_mbit", "xr.on_time", "xr.late", "xr.dropped"):
        assert np.isnan(seen[name]).tolist() == [True, False, True]
    assert "handed_over_because" not in [loop.step(steady(1)) for _ in range(5)][-1]


def test_totals_of_outcomes_reach_the_controller_as_nan_and_leave_it_the_volumes():
    loop = Loop("causal-any", NOMINAL)
    answer = loop.step(spoilt(totalled("on_time|late", start=500), 1, 0, ONE))
    seen = NOMINAL.layout.view(loop.observation)
    assert np.isnan(seen["xr.late"]).tolist() == ONE.tolist()
    assert seen["xr.arrived_mbit"].tolist() == [12] * 3 and not any(answer["handed_over"])


def test_every_hand_over_has_its_reason():
    loop = Loop("causal-any", NOMINAL)
    assert loop.command["handed_over_because"] == loop.handed_over_because != []
    answer = loop.step(steady(1) | {"utilization": None})
    assert "utilization" in " ".join(answer["handed_over_because"])
    assert Loop("needs", NOMINAL).handed_over_because == []


class Spiteful:
    """Takes share and power from XR as soon as it has a long queue."""

    rule = "direct"

    def start(self, scenario, seeds):
        return None

    def act(self, state, history):
        queue = NOMINAL.layout.view(history.observations[0, -1])["xr.queue_mbit"]
        return [[0.5, 0.4, 0.1, 0, -1] if (queue < 1).all() else [0, 0.9, 0.1, 0, -9]], None


@pytest.mark.parametrize(
    "controller", ["needs", "lookahead", "tuned", "causal-any", "causal-cell", Spiteful()]
)
@pytest.mark.parametrize(("name", "arriving"), [("xr", 0), ("xr", 1), ("ai", 0)])
def test_a_standing_backlog_never_loses_share_or_power(controller, name, arriving):
    for period_s, good_before in ((0.1, 20), (1, 0), (1, 3), (10, 2)):
        loop = Loop(controller, NOMINAL)
        for _ in range(good_before):
            loop.step(steady(period_s), period_s)
        before = loop.command
        stalled = {f"{name}.arrived_mbit": arriving * period_s, f"{name}.queue_mbit": 49}
        for _ in range(round(3 + 6 / period_s)):
            answer = loop.step(steady(period_s, utilization=1, **stalled), period_s)
            assert (np.subtract(answer["share"][name], before["share"][name]) > -1e-6).all()
            assert (np.subtract(answer["power_db"], before["power_db"]) >= 0).all()
            assert min(min(shares) for shares in answer["share"].values()) > 0.002
        assert arriving or "stalled" in answer["error"]


def test_a_deep_queue_that_built_up_is_true_and_still_keeps_its_share():
    loop = Loop("needs", NOMINAL)
    before = loop.step(steady(1))["share"]["xr"]
    for arrived, queue in [(30, 15), (30, 30), (30, 45), (2, 44), (2, 45), (0, 30), (0, 15)]:
        changes = {"xr.arrived_mbit": arrived, "xr.queue_mbit": queue}
        answer = loop.step(
            steady(1, utilization=0.8, **changes) | {"xr.arrivals": None, "xr.on_time": None}
        )
        assert "error" not in answer and answer["share"]["xr"] >= before
        before = answer["share"]["xr"] if arrived == 30 else before


def test_a_true_ramp_is_no_running_total():
    loop = Loop("lookahead", NOMINAL)
    for step in range(1, 40):
        kpis = {"xr.arrived_mbit": [3 * step] * 3, "spectral_efficiency": [2.8] * 3}
        kpis |= {"utilization": [min(3 * step / 56, 1)] * 3}
        assert "error" not in loop.step(kpis | {"xr.queue_mbit": [0.5 * step * (step > 18)] * 3})


@cache
def ticks_of(scenario, rule):
    """A minute under a θ that is drawn anew every 3 s."""
    ticking = scenario.replace({"control.period_s": 0.1})
    simulator, rng = Simulator(ticking, [5], rule), np.random.default_rng(5)
    box = Rule.named(rule, ticking)
    thetas = box.from_unit(rng.random((20, 1, scenario.cells, box.size))).repeat(30, 0)
    return np.array([*simulator.warmup[0], *(simulator.step(t)[0][0].copy() for t in thetas)])


def test_a_stack_that_freezes_is_caught():
    loop, layout = Loop("needs", NOMINAL), NOMINAL.layout
    rows = layout.merged(ticks_of(NOMINAL, "needs").reshape(65, 10, -1))
    answers = [loop.step(layout.view(rows[min(index, 20)])) for index in range(30)]
    assert ["frozen" in answer.get("error", "") for answer in answers] == [False] * 23 + [True] * 7
    assert "frozen" not in loop.step(layout.view(rows[21])).get("error", "")


BURST = {"slice": "xr", "cell": 0, "start_s": 10.2, "duration_s": 0.5, "sessions": 25}


@pytest.mark.parametrize(
    ("source", "changes", "rule"),
    [
        ("nominal", {"bursts": [BURST, BURST | {"start_s": 31, "duration_s": 4}]}, "lookahead"),
        ("nominal", {"slices.xr.load": 4, "slices.ai.load": 4}, "direct"),
        ("nominal", {f"slices.{name}.load": 0.03 for name in NOMINAL.slices}, "queue"),
        ("nominal", {"network.lend_idle_share": True, "radio.link": "lte"}, "needs"),
        ("coloran", {}, "queue"),
        ("factory", {}, "needs"),
        ("{examples}/../benchmarks/suite/port.toml", {}, "direct"),
    ],
)
def test_true_reports_are_believed_with_noise_and_jitter(source, changes, rule, examples):
    scenario = Scenario.load(source.format(examples=examples)).replace(changes)
    layout, rows, rng = scenario.layout, ticks_of(scenario, rule), np.random.default_rng(0)
    every = [field.name for field in layout.targets]
    gnb = [name for name in every if name in layout.gnb_fields]
    for ticks, names in ((2, every), (10, gnb), (10, every), (100, gnb)):
        loop, start = Loop("needs", scenario), 0
        while (stop := start + ticks + rng.integers(-1, 2)) <= len(rows):
            row = layout.merged(rows[start:stop]) * rng.uniform(0.95, 1.05, layout.width)
            fields, period_s = layout.view(row), (stop - start) / 10 * rng.uniform(0.95, 1.05)
            assert "error" not in loop.step({name: fields[name] for name in names}, period_s)
            start = stop
