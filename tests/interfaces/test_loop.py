"""`Loop` against the engine, whose commands and observations it must reproduce."""

import numpy as np
import pytest

from ransim_fast import InputError, Parameter, Rule, Scenario, Simulator, user_rule
from ranwm import Fixed, Loop, run_episodes
from ranwm.evaluate import evaluate
from ranwm.ran.network.kpis import ANNOUNCED
from ranwm.ran.network.rounding import WholeUnits, whole_prbs

EVERY_TICK = {"control.period_s": 0.1}


def report(scenario, row, names=None):
    fields = scenario.layout.view(row)
    return {name: fields[name] for name in names or [f.name for f in scenario.layout.targets]}


def as_array(answer):
    return np.array([*answer["share"].values(), answer["offload"], answer["power_db"]])


def issued(scenario, row):
    fields = scenario.layout.view(row)
    return np.array([fields[name] for name in fields if name.startswith("pending.")])


class Restless:
    """Draws a θ for each cell, and keeps what it was shown."""

    def __init__(self, rule):
        self.rule, self.seen = rule, []

    def start(self, scenario, seeds):
        return Rule.named(self.rule, scenario), np.random.default_rng(seeds[0])

    def act(self, state, history):
        rule, rng = state
        self.seen.append(history)
        return rule.from_unit(rng.random((1, *history.theta.shape[2:]))), state


def beside_the_engine(loop, seconds, seed=3):
    """Yields each tick's row with the answer that the loop had given just before it."""
    ticking = loop.scenario.replace(EVERY_TICK)
    simulator = Simulator(ticking, [seed], loop.rule.name)
    answer = loop.command
    for tick in range(50 + 10 * seconds):
        row = simulator.warmup[0, tick] if tick < 50 else simulator.step(loop.theta[None])[0][0]
        yield answer, row
        answer = loop.step(report(ticking, row), 0.1)
        assert "error" not in answer


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        *(("nominal", rule) for rule in ("queue", "lookahead", "needs", "direct")),
        ("nominal", "{examples}/rule.py:proportional"),
        ("extra_xr", "lookahead"),
        ("factory", "needs"),
        ("coloran", "queue"),
        ("{examples}/5g_services.toml", "needs"),
        ("{examples}/../benchmarks/ns3/held_out/quotas.toml", "needs"),
    ],
)
def test_it_gives_the_commands_that_the_engine_issued(source, rule, examples):
    scenario = Scenario.load(source.format(examples=examples))
    loop = Loop(Restless(rule.format(examples=examples)), scenario, warmup=True)
    pairs = [(as_array(a), issued(scenario, row)) for a, row in beside_the_engine(loop, 45)]
    ours, engines = np.array(pairs).swapaxes(0, 1)
    assert engines.std(0).max() > 0.1
    np.testing.assert_allclose(ours, engines, atol=1e-5)


@pytest.mark.parametrize(("period_s", "delay_s"), [(1, 3), (0.3, 0.7), (0.1, 0), (3, 0.2)])
def test_a_controller_sees_the_history_that_it_would_in_the_simulator(nominal, period_s, delay_s):
    scenario = nominal.replace(control={"period_s": period_s, "delay_s": delay_s})
    controller = Restless("lookahead")
    loop = Loop(controller, scenario, warmup=True)
    list(beside_the_engine(loop, 9))
    simulator = Simulator(scenario, [3], "lookahead")
    assert len(controller.seen) == scenario.steps(9) + 1
    for history, following in zip(controller.seen, controller.seen[1:], strict=False):
        for ours, engines in zip(history, simulator.history, strict=True):
            np.testing.assert_allclose(ours, engines, rtol=1e-4, atol=1e-5)
        simulator.step(following.theta[:, -1])


def test_a_planner_decides_as_it_does_in_the_simulator(nominal):
    scenario = nominal.replace(control={"episode_s": 6})
    episode = run_episodes("causal-cell", scenario, [3], threads=1)
    loop = Loop("causal-cell", scenario, seed=3, warmup=True, forecast=["xr.on_time"])
    assert loop.command["forecast"] is None
    thetas = []
    for row in episode.observations[0, :-1]:
        answer = loop.step(scenario.layout.view(row))
        thetas.append(loop.theta)
    np.testing.assert_allclose(thetas[4:], episode.actions[0], atol=1e-5)
    assert answer["handed_over"] == [False] * 3
    expected = np.array(answer["forecast"]["xr.on_time"])
    assert expected[0].sum() == pytest.approx(episode.field("xr.on_time")[0, -1].sum(), rel=0.3)
    assert np.shape(loop.forecast()["cloud.jobs"]) == (len(expected), 1)

    # One cell goes silent. The model, which needs every field, keeps the others.
    silent = {name: [*values[:2], None] for name, values in report(scenario, row).items()}
    answer = loop.step(silent | report(scenario, row, ["cloud.jobs", "cloud.wait_s"]))
    assert answer["handed_over"] == [False, False, True] and "error" not in answer
    assert [value is None for value in answer["forecast"]["xr.on_time"][0]] == [False, False, True]


def steady(period_s, xr_mbit_per_s=12):
    return {
        "xr.arrived_mbit": [xr_mbit_per_s * period_s] * 3,
        "xr.queue_mbit": [0.2] * 3,
        "ai.arrived_mbit": [3 * period_s] * 3,
        "utilization": [0.4] * 3,
        "spectral_efficiency": [2.5] * 3,
    }


@pytest.mark.parametrize(
    "lengths_s", [[1], [0.25, 0.75], [0.01] * 100, [0.98, 1.03, 0.99], [0.3], [2.5, 0.5], [30]]
)
def test_reports_of_any_length_give_one_decision_a_period_on_the_same_rates(nominal, lengths_s):
    controller, fine = Restless("needs"), Loop("needs", nominal)
    loop, fixed = Loop(controller, nominal), Loop("needs", nominal)
    for index, length_s in enumerate(lengths_s * round(6 / sum(lengths_s)) or lengths_s):
        loop.step(steady(length_s), length_s)
        fixed.step(steady(length_s), length_s)
        assert len(controller.seen) <= index + 1
    for _ in range(round(10 * loop.time_s)):
        fine.step(steady(0.1), 0.1)
    np.testing.assert_allclose(as_array(fixed.command), as_array(fine.command), atol=1e-5)
    assert len(controller.seen) == {2.5: 4, 30: 1}.get(lengths_s[0], 6)
    for history in controller.seen:
        fields = nominal.layout.view(history.observations)
        np.testing.assert_allclose(fields["xr.arrived_mbit"], 12, rtol=1e-5)
        np.testing.assert_allclose(fields["utilization"], 0.4, rtol=1e-5)
        assert np.isnan(fields["xr.late"]).all() and np.isfinite(fields["pending.xr_share"]).all()


def test_a_period_is_merged_from_the_reports_that_held_each_field(nominal):
    loop = Loop("tuned", nominal)
    loop.step({"xr.late": [3, 3, None], "xr.sessions": [1, 1, 1], "energy": [0.2] * 3}, 0.25)
    assert loop.observation is None
    loop.step({"xr.late": [1, None, None], "xr.sessions": [4, -1, 0], "energy": [0.6] * 3}, 0.75)
    fields = nominal.layout.view(loop.observation)
    np.testing.assert_allclose(fields["xr.late"], [4, 12, np.nan])
    np.testing.assert_allclose(fields["xr.sessions"], [4, 1, 0])
    np.testing.assert_allclose(fields["energy"], 0.5)


def test_commands_take_effect_after_the_delay_unless_the_network_says_otherwise(nominal):
    loop = Loop(Restless("direct"), nominal.replace(control={"delay_s": 1.3}))
    issued_db = [np.array(loop.step({})["power_db"]) for _ in range(3)]
    loop.step({"effective.offload": [0.25] * 3})
    fields = nominal.layout.view(loop.observation)
    np.testing.assert_allclose(fields["pending.power_db"], issued_db[2])
    in_effect_db = 0.3 * issued_db[0] + 0.7 * issued_db[1]
    np.testing.assert_allclose(fields["effective.power_db"], in_effect_db, rtol=1e-5)
    assert fields["effective.offload"].tolist() == [0.25] * 3


def test_the_first_command_is_already_sized_for_the_traffic():
    kpis = {"mtc.arrived_mbit": [2] * 7, "embb.arrived_mbit": [3] * 7}
    loop = Loop("needs", "coloran")
    first, *_, settled = (as_array(loop.step(kpis, 1)) for _ in range(20))
    np.testing.assert_allclose(first[:3], settled[:3], atol=0.02)


@pytest.mark.parametrize("bad", [None, np.nan, -1, np.inf, 5.4e6, 10**400, "12", True, [12]])
def test_the_rule_keeps_the_last_good_value_and_later_the_nominal_one(nominal, bad):
    loop, clean, blind = (Loop("tuned", nominal) for _ in range(3))
    loop.step(steady(1))
    answer = loop.step(steady(1) | {"xr.arrived_mbit": [bad, 12, 12]})
    assert answer["share"] == clean.step(steady(1))["share"]
    assert np.isnan(nominal.layout.view(loop.observation)["xr.arrived_mbit"][0])
    assert ("xr.arrived_mbit" in answer.get("error", "")) == (bad is not None)
    assert loop.step({}, 6)["share"] == blind.step({})["share"] != answer["share"]


def test_announced_sessions_may_name_their_slice(nominal):
    def xr_share(kpis):
        loop = Loop("lookahead", nominal)
        share = loop.step(steady(1) | kpis)["share"]["xr"][0]
        return share, nominal.layout.view(loop.observation)["announced_sessions"][0]

    plain, named = (xr_share({key: [5, 0, 0]}) for key in ("announced_sessions", "xr." + ANNOUNCED))
    assert plain == named and plain[1] == 5
    assert xr_share({"voice." + ANNOUNCED: [5, 0, 0]})[0] < plain[0]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: (np.full((1, 7), np.nan), None), "is NaN"),
        (lambda: (np.full((1, 7), 99.0), None), "outside its box"),
        (lambda: (np.tile([1, 0, 0, 0, 0, 0, 1], (1, 2, 1)), None), "has shape"),
        (lambda: None, "TypeError"),
    ],
)
def test_a_controller_that_fails_leaves_the_period_to_its_rule(nominal, act, message):
    controller = Restless("lookahead")
    loop, rule = Loop(controller, nominal), Loop("lookahead", nominal)
    controller.act = lambda state, history: act()
    answer = loop.step(steady(1))
    assert message in answer["error"] and answer["handed_over"] == [True] * 3
    assert answer["share"] == rule.step(steady(1))["share"]


def test_a_rule_that_fails_gives_the_starting_split(nominal):
    @user_rule([Parameter("scale", 0, 1, 0.5)])
    def by_queue(theta, setting, measured, memory, share):
        share[0] = theta[0] / measured.queue_mbit[0]
        return 0.0, -3.0

    loop = Loop(Fixed(by_queue), nominal)
    start = loop.command["share"]["xr"][0]
    answer = loop.step({"xr.queue_mbit": [2, 0, 1]})
    assert answer["share"]["xr"] == [0.25, start, 0.5] and "NaN or infinite" in answer["error"]


def test_mistakes_in_setting_up_are_refused_at_once(nominal):
    partition = nominal.replace({"slices.xr.min_share": 0.25, "slices.xr.max_share": 0.25})
    crowded = nominal.replace({f"slices.{name}.min_share": 0.33 for name in nominal.slices})
    for controller, scenario, options, message in [
        ("oracle", nominal, {}, "needs a simulator"),
        ("tuned", nominal, {"forecast": ["xr.lat"]}, "did you mean 'xr.late'"),
        ("tuned", nominal, {"prbs": 0}, "prbs must be a whole number"),
        ("tuned", nominal, {"prb_group": 3}, "needs prbs"),
        ("tuned", partition, {"prbs": 52, "prb_group": 4}, "52 prbs in groups of 4"),
        ("tuned", partition, {"prbs": 50}, "12.5 to 12.5"),
        ("tuned", crowded, {"prbs": 50}, "take 51 out of 50"),
    ]:
        with pytest.raises(InputError, match=message):
            Loop(controller, scenario, **options)


@pytest.mark.parametrize(
    ("shares", "count", "units"),
    [
        ([0.24, 0.26, 0.5], 50, [12, 13, 25]),
        ([0.998, 0.001, 0.001], 50, [48, 1, 1]),
        ([0.572, 0.4, 0.028], 50, [28, 20, 2]),
        ([0.3, 0, 0.1], 100, [30, 0, 10]),
        ([0.7, 0.2, 0.1], 2, [1, 1, 0]),
    ],
)
def test_rounding_starves_no_small_slice(nominal, shares, count, units):
    assert WholeUnits(nominal, count, "prbs").of(np.float32([shares])).tolist() == [units]


@pytest.mark.parametrize(
    ("shares", "count", "group", "is_partition", "prbs"),
    [
        ([0.38, 0.32, 0.3], 50, None, False, [20, 15, 15]),
        ([0.97, 0.01, 0.02], 50, None, False, [44, 3, 3]),
        ([0.3, 0, 0.12], 50, None, False, [15, 0, 6]),
        ([0.52, 0.24, 0.24], 50, None, True, [26, 12, 12]),
        ([0.26, 0.26, 0.48], 50, None, True, [13, 13, 24]),  # no groups can keep these quotas
        ([0.38, 0.32, 0.3], 50, 1, False, [19, 16, 15]),
        ([0.5, 0.41, 0.09], 100, None, False, [48, 40, 12]),
        ([0.5, 0.4, 0.1], 106, None, False, [53, 42, 11]),
        ([0.5, 0.4, 0.1], 106, 8, False, [50, 40, 16]),
    ],
)
def test_prbs_go_in_the_stacks_groups(nominal, shares, count, group, is_partition, prbs):
    quotas = zip(nominal.slices, shares if is_partition else [], strict=False)
    scenario = nominal.replace(slices={n: {"min_share": s, "max_share": s} for n, s in quotas})
    assert whole_prbs(scenario, count, group).of(np.float32([shares])).tolist() == [prbs]


@pytest.mark.parametrize(("count", "group"), [(15, 2), (25, 2), (50, 3), (75, 4), (100, 4)])
def test_the_groups_fill_the_carrier_and_only_one_is_short(nominal, count, group):
    shares = np.random.default_rng(0).dirichlet([0.5] * 3, 500).astype("f4")
    prbs = whole_prbs(nominal, count, None).of(shares)
    assert (prbs.sum(1) == count).all() and (prbs[shares > 0] > 0).all()
    assert ((prbs % group > 0).sum(1) == (count % group > 0)).all()


@pytest.mark.parametrize(
    "radio", [{"link": [[0, 2]]}, {"link": [[0, 2], [30, 2.1]]}, {"min_efficiency": 6}]
)
def test_a_flat_link_is_refused_wherever_a_controller_could_cut_the_power(nominal, radio):
    flat = nominal.replace(radio=radio)  # it still loads, as a stored folder's must
    for run in (Loop, lambda *pair: run_episodes(*pair, [0]), lambda c, s: evaluate([c], [s])):
        with pytest.raises(InputError, match=r"cutting the power.*efficiency_scale"):
            run("needs", flat)
