from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import ranwm
from ransim_fast import InputError, Scenario, Simulator
from ransim_fast.sites import coupling
from ranwm.evaluate import evaluate
from ranwm.ran.assess.probes import Counts, probe
from ranwm.ran.control import cem
from ranwm.validate import validate


def search(score, groups=1, starts=None, links=None, **options):
    starts = np.full((1, 1, 2, groups, 3), 0.5) if starts is None else starts
    colouring = cem.Colouring.of(np.zeros((groups, groups)) if links is None else links)
    settings = cem.Search(per_cell=groups > 1, **options)
    return cem.minimise(score, starts, settings, colouring, [np.random.default_rng(0)])[0]


def bowl(target):
    return lambda plans: ((plans - target) ** 2).sum((2, 4))


def test_cem_finds_a_minimum_inside_or_on_the_box():
    found = search(bowl(np.array([0.2, 0.9, 1.4])), iterations=10)
    np.testing.assert_allclose(found[:, 0], [[0.2, 0.9, 1]] * 2, atol=0.03)


def test_cem_never_loses_a_starting_plan_and_ranks_nan_last():
    starts = np.random.default_rng(1).random((1, 2, 2, 1, 3))

    def needle(plans):
        return np.where((plans == starts[:, 1:]).all((2, 4)), 5.0, np.nan)

    np.testing.assert_array_equal(search(needle, starts=starts), starts[0, 1])


def test_per_cell_search_scales_to_many_cells(nominal):
    target = np.random.default_rng(2).random((19, 3))
    links = coupling(nominal.replace(network={"cells": 19}))
    found = search(bowl(target), 19, links=links, iterations=8)
    assert np.abs(found - target).mean() < 0.06


def test_a_cell_is_charged_for_the_harm_it_does_its_neighbours(nominal):
    def selfish(plans):  # raising a value saves its own cell 1 and costs each other cell 1
        level = plans.mean((2, 4))
        return level.sum(-1, keepdims=True) - 2 * level

    assert search(selfish, 3, links=coupling(nominal), iterations=8).mean() < 0.15


@pytest.mark.parametrize("name", ["causal", "causal-cell", "oracle"])
def test_an_episode_does_not_depend_on_its_batch(nominal, name):
    short = nominal.replace({"control.episode_s": 3})
    together = ranwm.run_episodes(name, short, [3, 4, 5], threads=1)
    alone = ranwm.run_episodes(name, short, [4])
    np.testing.assert_allclose(alone.actions[0, 0], together.actions[1, 0], atol=1e-3)
    assert alone.actions.shape == ((1, 3, 3, 7) if name == "causal-cell" else (1, 3, 7))


def test_the_oracle_beats_the_rule_it_steers(nominal):
    short = nominal.replace({"control.episode_s": 60})
    oracle = replace(ranwm.load_controller("oracle"), search=ranwm.Search(32, 2), futures=6)
    planned, fixed = (ranwm.run_episodes(c, short, range(6)).costs.sum() for c in (oracle, "tuned"))
    assert planned < fixed


@pytest.mark.parametrize("name", ["obs", "causal-cell"])
def test_a_model_refuses_another_delay_or_other_slices(nominal, name):
    with pytest.raises(InputError, match=r"delay of 3 s, but scenario nominal has 2\.5 s"):
        ranwm.run_episodes(name, nominal.replace({"control.delay_s": 2.5}), [0])
    with pytest.raises(InputError, match="has the slices xr"):
        ranwm.run_episodes(name, nominal.replace(slices={"voice": False}), [0])


def test_a_baseline_carries_over_to_other_slices_by_kind(nominal, examples):
    tuned, services = ranwm.load_controller("tuned"), Scenario.load(examples / "5g_services.toml")
    np.testing.assert_array_equal(tuned.theta_for(services), tuned.theta[[0, 0, 2, 3, 4, 5, 6]])
    assert tuned.was_tuned_for(nominal.replace(name="mine"))
    assert not tuned.was_tuned_for(nominal.replace(cost={"energy_weight": 0.5}))


class LowPowerIsFree:
    """A user's model in NumPy: nothing changes, except that energy follows the power floor."""

    rule = "queue"

    def encode(self, scenario, history):
        return scenario.layout.view(history.observations[:, -1])

    def forecast(self, last, plans):
        class Forecast:
            def mean(self, field):
                held = last[field][None, :, None, None] * np.ones((plans.shape[1], 5, 1))
                return held * 10 ** (plans[:, :, :1, :, 5] / 10) if field == "energy" else held

        return Forecast()


def test_a_users_model_plans_and_validates(nominal):
    planner, short = ranwm.Planner(LowPowerIsFree()), nominal.replace({"control.episode_s": 8})
    assert ranwm.run_episodes(planner, short, [0, 1]).actions[..., 5].mean() < -7  # tuned: -1.8
    row = validate({"mine": planner}, short, 2, states=2, futures=2)["controllers"]["mine"]
    assert row["coverage90"] is None
    assert not row["groups"]


class Knowing:
    """A model that has the simulator's own answers, times `sign`."""

    rule = "queue"

    def __init__(self, probes, sign):
        self.costs = {
            p.tobytes(): sign * c for p, c in zip(probes.plans, probes.true_costs, strict=True)
        }

    def encode(self, scenario, history):
        return scenario.cells

    def forecast(self, cells, plans):
        costs = self.costs.get(plans.tobytes(), np.zeros(plans.shape[:2]))
        energy = costs[None, :, :, None, None] * np.ones((5, cells))
        return SimpleNamespace(mean=lambda field: energy * (field == "energy"))


def test_validate_scores_the_best_and_the_worst_model_as_such(nominal):
    short, tuned = nominal.replace({"control.episode_s": 8}), ranwm.load_controller("tuned")
    probes = probe(
        short, range(2), "queue", tuned.theta, 5, False, Counts(2, 8, 2), 1, lambda _: None
    )
    models = {"best": Knowing(probes, 1), "worst": Knowing(probes, -1)}
    best, worst = validate(models, short, 2, 2, 8, 2, seed=0)["controllers"].values()
    assert (best["regret"], best["rank_correlation"]) == (0, pytest.approx(1))
    assert worst["regret"] == pytest.approx(np.ptp(probes.true_costs, axis=-1).mean())
    assert worst["rank_correlation"] == pytest.approx(-1)
    assert 0 < best["regret_of_chance"] < worst["regret"]


def test_an_own_controller_keeps_its_optional_members(nominal):
    class Bare:
        rule, search = "queue", "a word that means nothing to us"

        def start(self, scenario, seeds):
            return np.tile(Simulator(scenario, [0]).rule.default, (len(seeds), 1))

        def act(self, state, history):
            return state, state

    class Candid(Bare):
        seen_seeds = (range(5),)

        def handed_over(self, state):
            return True

        def was_tuned_for(self, scenario):
            return False

    scenario = nominal.replace({"control.episode_s": 2})
    rows = evaluate({"bare": Bare(), "candid": Candid()}, [scenario], 2, seed=0, samples=8)
    keys = ("search", "seen_seeds", "handed_over", "untuned")
    bare, candid = ([row[key] for key in keys] for row in rows["controllers"].values())
    assert (bare, candid) == ([None, False, 0, False], [None, True, 1, True])


@pytest.mark.parametrize("source", ["causal-any", "causal-cell", "obs", "latent", LowPowerIsFree()])
def test_every_model_forecasts_the_whole_plan_or_refuses_it(nominal, source):
    model = ranwm.load_controller(source).model
    simulator = Simulator(nominal, [0], model.rule)
    context, rule = model.encode(nominal, simulator.history), simulator.rule
    held = np.tile(rule.default, (1, 1, 6, 1, 1))
    one, two, six = (model.forecast(context, held[:, :, :n]).mean("energy") for n in (1, 2, 6))
    assert np.array_equal(one, two) and np.array_equal(two, six)
    changing = held.copy()
    changing[:, :, 4] = rule.low
    for plans, why in [
        (changing, "change after the second"),
        (np.full((1, 1, 2, 3, 3), 1 / 3), f"rule takes {rule.size} values"),
        (held + 100, "outside its box"),
        (held[0], r"not \(1 episodes, plans, 2, 1 or 3 cells"),
        (held.repeat(2, axis=0), "not \\(1 episodes"),
    ]:
        with pytest.raises(InputError, match=why):
            model.forecast(context, plans)


def test_what_if_tells_options_apart_and_refuses_what_the_model_has_not_learned(nominal):
    planner, simulator = ranwm.load_controller("causal-any"), Simulator(nominal, [0, 1], "needs")
    options = np.tile(simulator.rule.default, (2, 1))
    options[:, -2:] = [[-10, 0], [0, 0]]  # the lowest power, and the highest
    low, high = (
        planner.what_if(nominal, simulator.history, options)
        .mean("energy")[0, :, :, -1]
        .mean((0, 2))
    )
    assert high > 2 * low
    with pytest.raises(InputError, match="mean load is"):
        planner.what_if(nominal.replace({"slices.xr.load": 60}), simulator.history, options)
