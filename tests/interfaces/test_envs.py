import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from pettingzoo.test import parallel_api_test, parallel_seed_test
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_for_sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

import ranwm
from ransim_fast import InputError, Scenario, Simulator
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.envs.cells import CellsEnv
from ranwm.sb3 import VecEnv

RAN, ADHOC = "ransim_fast/RAN-v0", "ransim_fast/AdHoc-v0"
SHORT = Scenario.load("nominal").replace({"control.episode_s": 4})
BUSY = SHORT.replace({"slices.xr.load": 3, "name": "busy"})
# Batteries so small that episodes end at different rounds, some of them at the cap.
FRAIL = AdHocScenario().replace(
    nodes=4, rounds=9, energy={"battery_j": 0.025, "battery_spread": 0.9}
)
CASES = [
    (RAN, {"scenario": SHORT}),
    (RAN, {"scenario": [SHORT, BUSY], "rule": "direct", "per_cell": True, "history_s": 3}),
    (ADHOC, {"scenario": FRAIL}),
]
LIMITED = [
    (RAN, {"scenario": [SHORT, BUSY], "max_episode_steps": 3}),
    (ADHOC, {"scenario": FRAIL, "max_episode_steps": 8}),
]
# No job is dropped in so short an episode, so a starved slice costs nothing until the end.
PATIENT = SHORT.replace({"control.episode_s": 12, "slices.ai.deadline_s": 4})
STARVE_AI = np.array([1, -1, -0.8, 0, 1], np.float32)


def test_importing_the_package_registers_both_without_torch_or_numba():
    code = f"import ransim_fast, gymnasium, sys; gymnasium.make('{RAN}').reset();"
    code += f"assert not {{'torch', 'numba'}} & set(sys.modules); gymnasium.spec('{ADHOC}')"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore:Your observation .*unconventional shape", "error")
@pytest.mark.parametrize(("name", "options"), [*CASES, (RAN, {}), (ADHOC, {})])
def test_both_checkers_pass(name, options):
    check_env(gymnasium.make(name, **options).unwrapped)
    with pytest.warns(UserWarning) if name == ADHOC else np.errstate():
        check_for_sb3(gymnasium.make(name, **options).unwrapped)


def test_a_seeded_episode_is_the_simulators():
    env, simulator = gymnasium.make(RAN, scenario=SHORT, history_s=2), Simulator(SHORT, [7])
    rule, total = simulator.rule, 0
    seen, _ = env.reset(seed=7)
    for second, (action, theta) in enumerate(
        [(-1, rule.low), (1, rule.high), (5, rule.high), (0, (rule.low + rule.high) / 2)]
    ):
        assert np.array_equal(seen, simulator.history.observations[0, -2:].ravel())
        seen, reward, terminated, truncated, info = env.step(np.full(7, action, np.float32))
        total += (cost := simulator.step(theta)[1][0] + truncated * simulator.closing_cost()[0])
        assert (reward, terminated, truncated) == (pytest.approx(-cost), False, second == 3)
    assert info["cost"] == pytest.approx(total)


def test_ad_hoc_rewards_sum_to_served_rounds():
    env, simulator = gymnasium.make(ADHOC, scenario=FRAIL), AdHocSimulator(FRAIL, [3])
    seen, heads, total = env.reset(seed=3)[0], np.array([1, 0, 1, 0], np.int8), 0
    assert seen[:, 6] == pytest.approx(simulator.network.energy_j[0] / 0.025)
    assert seen[:, 9].tolist() == np.diff(simulator.network.links.first).tolist()
    while not simulator.done:
        simulator.step(heads[None])
        _, reward, terminated, truncated, info = env.step(heads)
        total += reward
    assert terminated or truncated
    assert total == info["served_rounds"] == simulator.metrics()["served_rounds"][0] > 0


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(("name", "options"), CASES + LIMITED)
def test_the_native_vector_equals_separate_environments(name, options, mode):
    native = gymnasium.make_vec(name, 5, autoreset_mode=mode, **options)
    plain = gymnasium.make_vec(name, 5, "sync", {"autoreset_mode": mode}, **options)
    assert np.array_equal(native.reset(seed=11)[0], plain.reset(seed=11)[0])
    native.action_space.seed(0)
    ends = []
    for _ in range(30):
        actions = native.action_space.sample()
        (*ours, info), (*theirs, their_info) = native.step(actions), plain.step(actions)
        assert ours[0] in native.observation_space
        assert all(map(np.array_equal, ours, theirs, strict=True))
        assert info.keys() == their_info.keys()
        ends.append(ended := ours[2] | ours[3])
        if mode == AutoresetMode.SAME_STEP and ended.any():
            assert np.array_equal(*(np.stack(i["final_obs"][ended]) for i in (info, their_info)))
            info, their_info = info["final_info"], their_info["final_info"]
        assert all(np.array_equal(info[key], their_info[key]) for key in info)
    assert np.sum(ends, axis=0).min() >= 2
    assert name == RAN or any(0 < ended.sum() < 5 for ended in ends)


@pytest.mark.parametrize(("name", "options"), CASES + LIMITED)
def test_the_sb3_vector_equals_its_dummy_one_and_trains(name, options):
    ours = VecEnv(name, 3, **options)
    theirs = DummyVecEnv([lambda: gymnasium.make(name, **options)] * 3)
    assert ours.seed(5) == theirs.seed(5)
    assert np.array_equal(ours.reset(), theirs.reset())
    for _ in range(12):
        actions = ours.batch.action_space.sample()
        (*own, infos), (*other, their_infos) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, own, other, strict=True))
        for i in np.flatnonzero(own[2]):
            assert infos[i].keys() == their_infos[i].keys()
            np.testing.assert_equal(infos[i], their_infos[i])
    assert PPO("MlpPolicy", ours, n_steps=8, batch_size=24).learn(48).num_timesteps == 48


@pytest.mark.parametrize("limit", [None, 10])
def test_the_return_counts_the_jobs_overdue_at_the_end(limit):
    options = {"scenario": PATIENT, "rule": "direct", "max_episode_steps": limit}
    single, cells = gymnasium.make(RAN, **options), CellsEnv(**options)
    vector, sb3 = gymnasium.make_vec(RAN, 1, **options), VecEnv(RAN, 1, **options)
    single.reset(seed=3), cells.reset(seed=3), vector.reset(seed=3), sb3.seed(3), sb3.reset()
    simulator, total = Simulator(PATIENT, [3], "direct"), 0
    for left in reversed(range(limit or 12)):
        cost = simulator.step(cells.task.theta(np.tile(STARVE_AI, 3)))[1][0]
        total += (cost := cost + (left == 0) * simulator.closing_cost()[0])
        _, reward, _, truncated, info = single.step(STARVE_AI)
        by_cell = list(cells.step(dict.fromkeys(cells.agents, STARVE_AI))[1].values())
        others = vector.step(STARVE_AI[None])[1][0], sb3.step(STARVE_AI[None])[1][0], sum(by_cell)
        assert [reward, *others] == pytest.approx([-cost] * 4)
        assert truncated == (left == 0) == (not cells.agents)
    overdue = simulator.overdue_counts()[0, :, 1] * 0.25 / (7 * 3)  # AI's weight ÷ nominal jobs
    assert overdue.sum() > 0.3 and (-np.array(by_cell) >= overdue).all()
    assert info["cost"] == pytest.approx(total)


@pytest.mark.parametrize(("name", "options"), CASES[1:])
def test_some_environments_are_seeded_or_reset_and_the_others_go_on(name, options):
    native, plain = (gymnasium.make_vec(name, 3, mode, **options) for mode in (None, "sync"))
    assert np.array_equal(native.reset(seed=[4, None, 6])[0][::2], plain.reset(seed=4)[0][::2])
    native.reset(seed=4), native.action_space.seed(0)
    for seed, mask in [([None, 9, None], [1, 1, 1]), (None, [0, 1, 0]), (20, [1, 0, 1])]:
        seen = [
            env.reset(seed=seed, options={"reset_mask": np.array(mask, bool)})[0]
            for env in (native, plain)
        ]
        assert np.array_equal(*seen)
        for _ in range(7):
            actions = native.action_space.sample()
            assert all(
                map(np.array_equal, native.step(actions)[:4], plain.step(actions)[:4], strict=False)
            )


@pytest.mark.parametrize("name", [RAN, ADHOC])
def test_sb3_makes_an_environment_from_its_name(name):
    assert PPO("MlpPolicy", name, n_steps=4, batch_size=4, n_epochs=1).learn(4).num_timesteps == 4
    made = make_vec_env(name, 2, seed=5).reset()
    assert np.array_equal(made, gymnasium.make_vec(name, 2).reset(seed=5)[0])
    with pytest.raises(InputError, match="do not render"):
        gymnasium.make(name, render_mode="human")


def test_the_sb3_vector_heeds_indices():
    ours = VecEnv(RAN, 3, scenario=SHORT)
    theirs = DummyVecEnv([lambda: gymnasium.make(RAN, scenario=SHORT)] * 3)
    for env in (ours, theirs):
        env.seed(0), env.reset(), env.step(np.zeros((3, 7)))
        env.set_attr("label", "all"), env.set_attr("label", "last", indices=-1)
        assert env.get_attr("label") == ["all", "all", "last"]
        assert env.env_method("get_wrapper_attr", "label", indices=[2, 0]) == ["last", "all"]
        assert env.get_attr("action_space", 1) == [env.action_space]
        ((seen, _),) = env.env_method("reset", seed=8, indices=[1])
        assert np.array_equal(seen, Simulator(SHORT, [8]).history.observations[0, -1])
        with pytest.raises(IndexError):
            env.get_attr("label", 3)
    for _ in range(9):
        assert all(
            map(
                np.array_equal,
                *(e.step(np.zeros((3, 7)))[:3] for e in (ours, theirs)),
                strict=False,
            )
        )
    with pytest.raises(InputError, match="close acts on all 3"):
        ours.env_method("close", indices=0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_started_environment_is_copied_and_pickled(duplicate):
    def goes_on_alike(env, action):
        env.reset() if isinstance(env, VecEnv) else env.reset(seed=1)
        env.step(action)
        twin, steps = duplicate(env), 3 if isinstance(env, gymnasium.Env | CellsEnv) else 12
        np.testing.assert_equal(*([e.step(action)[:3] for _ in range(steps)] for e in (env, twin)))
        np.testing.assert_equal(env.reset(), twin.reset())

    for name, options in CASES + LIMITED:
        for env in (gymnasium.make(name, **options), gymnasium.make_vec(name, 2, **options)):
            goes_on_alike(env, action := env.action_space.sample())
        goes_on_alike(VecEnv(name, 2, **options), action)
    cells = CellsEnv(SHORT)
    goes_on_alike(cells, dict.fromkeys(cells.possible_agents, np.zeros(7)))


def test_a_policy_as_a_controller_repeats_its_episode():
    env = gymnasium.make(RAN, scenario=SHORT, rule="direct", per_cell=True, history_s=4)

    def policy(seen):
        return np.sin(seen[..., 130:145])

    seen, rewards = env.reset(seed=9)[0], []
    for _ in range(4):
        seen, reward, *_ = env.step(policy(seen))
        rewards.append(-reward)
    controller = env.unwrapped.task.controller(policy)
    episodes = ranwm.run_episodes(controller, SHORT, [9])
    assert episodes.costs[0, :-1].tolist() == rewards[:-1]
    assert episodes.episode_costs[0] == pytest.approx(sum(rewards))
    with pytest.raises(InputError, match="made for the cells"):
        controller.start(SHORT.replace({"network.cells": 7}), [0])


@pytest.mark.filterwarnings("error")
def test_cells_are_agents_whose_costs_add_up():
    parallel_api_test(CellsEnv(SHORT, history_s=2))
    parallel_seed_test(lambda: CellsEnv(SHORT))
    env, whole = CellsEnv(BUSY), gymnasium.make(RAN, scenario=BUSY, per_cell=True)
    env.reset(seed=2), whole.reset(seed=2)
    actions = np.linspace(-1, 1, 21, dtype=np.float32).reshape(3, 7)
    seen, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
    everything, reward, *_ = whole.step(actions.ravel())
    assert sum(rewards.values()) == pytest.approx(reward) and len(set(rewards.values())) == 3
    assert np.array_equal(seen["cell1"], np.r_[everything[41:82], everything[-2:]])
    assert np.array_equal(env.state(), everything)
    with pytest.raises(InputError, match="no action for cell2"):
        env.step({"cell0": actions[0], "cell1": actions[1]})


def test_bad_actions_are_named_and_move_nothing():
    env, twin = (gymnasium.make_vec(RAN, 2, scenario=[SHORT, BUSY]) for _ in range(2))
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(InputError, match=r"shape \(2, 7\)"):
        env.step(np.zeros(7))
    with pytest.raises(InputError, match="NaN"):
        env.step([[0] * 7, [np.nan] * 7])
    assert np.array_equal(env.step(np.zeros((2, 7)))[0], twin.step(np.zeros((2, 7)))[0])
