"""A target's price rises only while that buys service, and falls once it need not be high."""

import numpy as np
import pytest

import ranwm
from ransim_fast import Scenario, Simulator
from ranwm.evaluate import evaluate
from ranwm.ran.targets import debts
from ranwm.ran.targets.hopeless import hopeless_slices

NOMINAL = Scenario.load("nominal")
AI = "slices.ai.target_on_time"
PROMISED = NOMINAL.replace({AI: 0.85})
NIGHT, DAY, OVERLOAD, ONE_SILENT, ALL_SILENT = range(5)
FEEDS, PERIOD_S, SPELL_STEPS = 12, 5, 240  # 72 spells of 20 minutes make a day


@pytest.fixture(scope="module", params=[0.85, 0.999])
def day(request):
    """Debts against a made-up network, in which each e-fold of price halves AI's misses.

    The arrays are (spells, steps, feeds).
    """
    target, rng = request.param, np.random.default_rng(0)
    scenario = NOMINAL.replace({AI: target, "control.period_s": PERIOD_S})
    promises = debts.Promises(scenario, ())
    spells = rng.choice(5, (72, FEEDS), p=[0.2, 0.4, 0.15, 0.15, 0.1])
    state, steps = debts.Debts.start(promises, FEEDS), []
    for spell in spells:
        load = np.choose(spell, [0, 1, 6, 1, 1])[:, None]
        needed = rng.uniform(0, 3.3, FEEDS)  # the debt at which the target is just met
        is_silent = np.c_[spell >= ONE_SILENT, spell == ALL_SILENT, spell == ALL_SILENT]
        for _ in range(SPELL_STEPS):
            charged = state.charged[:, 1]
            share = np.where(spell == OVERLOAD, 0.98, (1 - target) * 2 ** (needed - charged))
            jobs = rng.poisson(7 * PERIOD_S * load, (FEEDS, 3))
            late = jobs * share.clip(max=1)[:, None]
            fields = {"ai.on_time": jobs - late, "ai.late": late, "ai.arrived_mbit": jobs}
            fields = {name: np.where(is_silent, np.nan, own) for name, own in fields.items()}
            state = state.after(promises.served(lambda name, f=fields: f.get(name, 0 * jobs)))  # noqa: B023
            state = state.after_harm(
                np.outer((charged / debts.HIGH_DEBT).clip(0, 1) / 4, [0, 1, 0])
            )
            steps.append([charged, state.debt[:, 1], late.sum(1), jobs.sum(1)])
    arrays = np.moveaxis(np.reshape(steps, (72, SPELL_STEPS, 4, FEEDS)), (2, 3), (0, 2))
    return promises.first_debt[1], target, spells, *arrays


def test_no_debt_grows_at_night_or_in_silence_and_a_high_one_is_soon_forgiven(day):
    first, _, spells, _, debt, _, _ = day
    quiet = debt[(spells == NIGHT) | (spells == ALL_SILENT)]
    assert quiet[:, 0].max() > first + 0.5
    assert (np.diff(quiet) <= 0).all()
    assert quiet[:, 120 // PERIOD_S :].max() < first + 0.1


def test_an_overload_is_hardly_paid_for(day):
    _, _, spells, charged, *_ = day
    assert (charged[spells == OVERLOAD] > 0).mean(1).max() < 0.2


@pytest.mark.parametrize("spell", [DAY, ONE_SILENT])
def test_whatever_came_before_a_target_in_reach_is_kept_and_not_overpaid(day, spell):
    _, target, spells, _, _, late, jobs = day
    late, allowed = late[spells == spell], (1 - target) * jobs[spells == spell]
    assert 0.4 < late.sum() / allowed.sum() < 1
    settled = slice(SPELL_STEPS // 2, None)  # each spell needs another price, which must be found
    assert (late[:, settled].sum(1) < allowed[:, settled].sum(1)).all()


def served(loop, scenario, seconds, change=lambda report: report):
    """Each slice's on-time rate under a loop, which is told the fields that `change` leaves."""
    simulator, rows = Simulator(scenario, [1], "needs"), []
    for _ in range(seconds):
        rows.append(simulator.step(loop.theta[None])[0][0])
        fields = scenario.layout.view(rows[-1])
        loop.step(change({f.name: fields[f.name].tolist() for f in scenario.layout.targets}), 1)
    totals = scenario.layout.view(np.sum(rows, 0))
    ended = {
        s: sum(totals[f"{s}.{k}"].sum() for k in ("on_time", "late", "dropped"))
        for s in scenario.slices
    }
    return {name: totals[f"{name}.on_time"].sum() / jobs for name, jobs in ended.items()}


def test_a_quiet_night_or_a_null_value_changes_little():
    busy = PROMISED.replace({"slices.ai.load": 1.3})
    fresh, rested, blinkered = (ranwm.Loop("causal-any", busy) for _ in range(3))
    idle = {f.name: [0] * (1 if f.name.startswith("cloud.") else 3) for f in busy.layout.targets}
    for _ in range(330):
        rested.step(idle, 1)
    expected = served(fresh, busy, 120)
    assert expected["ai"] > 0.85
    assert served(rested, busy, 120) == pytest.approx(expected, abs=0.03)
    without = served(
        blinkered, busy, 120, lambda r: r | {"ai.dropped": [*r["ai.dropped"][:2], None]}
    )
    assert without == pytest.approx(expected, abs=0.03)


def test_an_overload_that_the_file_did_not_foresee_spares_the_other_slices():
    overload = PROMISED.replace({"slices.ai.load": 6})
    free, bound = (served(ranwm.Loop("causal-any", s), overload, 180) for s in (NOMINAL, PROMISED))
    assert bound["xr"] > free["xr"] - 0.12 and bound["voice"] > 0.98


def row(scenario, episodes=8):
    return evaluate(["causal-any"], [scenario], episodes, threads=1)


@pytest.mark.parametrize(
    ("load", "target"),
    [(6, {AI: 0.85}), (3, {AI: 0.85}), (1, {"slices.xr.target_on_time": 0.9999})],
)
def test_a_hopeless_target_is_called_so_and_not_paid_for(load, target):
    free = NOMINAL.replace({"slices.ai.load": load, "control.episode_s": 30})
    with pytest.warns(UserWarning, match="hopeless target"):
        result = row(free.replace(target), 2)
    (sentence,) = result["hopeless"]
    assert "even when every other slice gives way" in sentence
    assert (
        result["controllers"]["causal-any"]["cost"]
        == row(free, 2)["controllers"]["causal-any"]["cost"]
    )


def test_a_hard_target_in_reach_is_not_called_hopeless():
    assert not hopeless_slices(PROMISED.replace({"slices.ai.load": 1.6}))


@pytest.mark.parametrize(
    "changes",
    [
        {AI: 0.7, "cost.cloud_weight": 100},
        {"slices.xr.target_on_time": 0.85, "cost.energy_weight": 50},
        {"slices.voice.target_on_time": 0.9999},
    ],
)
def test_a_strict_target_or_one_beside_a_large_price_is_met_and_starves_no_dear_slice(changes):
    own = row(NOMINAL.replace(changes))["controllers"]["causal-any"]
    assert not own["missed_targets"]
    assert own["on_time"]["xr"] > 0.8 and own["on_time"]["voice"] > 0.98
