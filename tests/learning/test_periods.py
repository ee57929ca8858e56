from pathlib import Path

import gymnasium
import numpy as np
import pytest

import ranwm
from ransim_fast import FULL_BUFFER, InputError, Parameter, Scenario, Simulator, user_rule
from ransim_fast.envs.cells import CellsEnv
from ranwm.ran.specialists.data.pools import history_before, make_pools
from ranwm.ran.variations import unvaried, widen

TIMING = {"control.period_s": 0.3, "control.episode_s": 4}  # 14 steps, after 16 of warm-up


@pytest.fixture(scope="module")
def quick():
    return Scenario.load("factory").replace(TIMING)


def test_environments_give_the_episode_that_run_episodes_does(quick):
    whole = ranwm.run_episodes("needs", quick, [3])
    assert whole.costs.shape == (1, 14) and whole.observations.shape[1] == 16 + 14
    env, cells = (
        gymnasium.make("ransim_fast/RAN-v0", scenario=quick, rule="needs"),
        CellsEnv(quick, "needs", 1),
    )
    rule = env.unwrapped.task.rule
    action, returns = 2 * rule.to_unit(rule.default) - 1, np.zeros(2)
    assert env.reset(seed=3)[0].shape == (quick.layout.width,)
    cells.reset(seed=3)
    assert cells.state().shape == (4 * quick.layout.width,)
    for step in range(14):
        _, reward, _, truncated, _ = env.step(action)
        seen, rewards, *_ = cells.step(dict.fromkeys(cells.agents, action))
        returns += reward, sum(rewards.values())
        assert truncated == (step == 13) == (not cells.agents)
    assert cells.observation_space("cell1").contains(seen["cell1"])
    assert -returns == pytest.approx(whole.episode_costs[0], rel=1e-3)
    with pytest.raises(InputError, match="period"):
        env.unwrapped.task.controller(np.zeros_like).start(
            quick.replace({"control.period_s": 1}), [0]
        )


def test_models_learn_and_plan_at_another_period(run, refused):
    lines = "".join(f"{key} = {value}\n" for key, value in TIMING.items())
    Path("s.toml").write_text(f'extends = "factory"\n{lines}')
    run("collect --scenario s.toml --rule needs --episodes 1 --branches 2 --out data")
    data = ranwm.load_dataset("data")
    (shard,) = data.shards
    steps = shard["branch_seconds"]
    replay = Simulator(shard.scenario, shard.seeds, "needs")
    replay.run(shard["actions"][:, : steps[0]])
    part = make_pools([data], ["observations"])[0][0].parts[0]
    seen = history_before(part, part.episodes, steps[:1])
    np.testing.assert_array_equal(seen, replay.history.observations)
    small = "--steps 1 --width 8 --members 1 --threads 1"
    for family in ("obs", "latent", "causal"):
        run(f"train --data data --model {family} {small} --out {family}1")
    named = "--controllers obs1 latent1 causal1"
    run(f"evaluate {named} oracle --scenario s.toml --episodes 1 --samples 8 --iterations 1")
    found = run(f"validate {named} --scenario s.toml --episodes 1 --states 1 --plans 2 --futures 1")
    assert found["controllers"]["causal1"]["seconds_ahead"] == [1, 2, 3]
    assert "period of 0.3 s" in refused(f"evaluate {named} --scenario factory")


def test_variations_leave_fixed_users_and_full_buffers_as_they_are(quick):
    varied = widen([quick], 24, seed=0)
    assert {burst.slice for own in varied for burst in own.bursts} == {"cameras"}
    assert {own.slices["data"].load for own in varied} == {1}
    assert unvaried(varied[0], 0, seed=0) == quick


def test_a_users_rule_knows_a_full_buffer(quick):
    @user_rule([Parameter("bulk", 0, 1, 0.2)])
    def split(theta, setting, measured, memory, share):
        for s in range(len(share)):
            share[s] = theta[0] if setting.kind[s] == FULL_BUFFER else 0.3
        return 0.0, 0.0

    episodes = ranwm.run_episodes(ranwm.Fixed(split), quick, [0])
    assert episodes.field("effective.data_share")[0, -1] == pytest.approx(0.2)


def test_a_trace_feeds_a_poisson_slice(tmp_path):
    (tmp_path / "t.csv").write_text("time_s\n" + "".join(f"{0.05 + k / 10}\n" for k in range(40)))
    trace = {"file": str(tmp_path / "t.csv"), "time": "time_s", "start_s": 0}
    scenario = Scenario.load("coloran").replace(TIMING | {"slices.mtc.trace": trace})
    arrivals = ranwm.run_episodes("needs", scenario, [0]).field("mtc.arrivals").sum(-1)
    assert list(arrivals[0]) == [3] * 13 + [1]
