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
        total += (cost := simulator.step(theta)[1][0])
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
@pytest.mark.parametrize(("name", "options"), CASES)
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
        assert all(map(np.array_equal, ours, theirs))
        assert info.keys() == their_info.keys()
        ends.append(ended := ours[2] | ours[3])
        if mode == AutoresetMode.SAME_STEP and ended.any():
            assert np.array_equal(*(np.stack(i["final_obs"][ended]) for i in (info, their_info)))
            info, their_info = info["final_info"], their_info["final_info"]
        assert all(np.array_equal(info[key], their_info[key]) for key in info)
    assert np.sum(ends, axis=0).min() >= 2
    assert name == RAN or any(0 < ended.sum() < 5 for ended in ends)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_the_sb3_vector_equals_its_dummy_one_and_trains(name, options):
    ours = VecEnv(name, 3, **options)
    theirs = DummyVecEnv([lambda: gymnasium.make(name, **options)] * 3)
    assert ours.seed(5) == theirs.seed(5)
    assert np.array_equal(ours.reset(), theirs.reset())
    for _ in range(12):
        actions = ours.batch.action_space.sample()
        (*own, infos), (*other, their_infos) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, own, other))
        for i in np.flatnonzero(own[2]):
            assert infos[i].keys() == their_infos[i].keys()
            assert all(np.array_equal(infos[i][key], their_infos[i][key]) for key in infos[i])
    assert PPO("MlpPolicy", ours, n_steps=8, batch_size=24).learn(48).num_timesteps == 48


def test_a_policy_as_a_controller_repeats_its_episode():
    env = gymnasium.make(RAN, scenario=SHORT, rule="direct", per_cell=True, history_s=4)

    def policy(seen):
        return np.sin(seen[..., 130:145])

    seen, rewards = env.reset(seed=9)[0], []
    for _ in range(4):
        seen, reward, *_ = env.step(policy(seen))
        rewards.append(-reward)
    controller = env.unwrapped.task.controller(policy)
    assert ranwm.run_episodes(controller, SHORT, [9]).costs[0].tolist() == rewards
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
