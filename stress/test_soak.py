import gymnasium
import numpy as np
import psutil
import pytest

from ransim_fast import Scenario, Simulator
from ransim_fast.engine.records import OUTCOMES

HOURS = 10


def test_100_000_resets_leak_nothing():
    env, memory_mb = gymnasium.make("ransim_fast/RAN-v0"), []
    for seed in range(100_000):
        env.reset(seed=seed)
        env.step(np.zeros(7, np.float32))
        if seed in (5000, 99_999):
            memory_mb.append(psutil.Process().memory_info().rss / 2**20)
    print(f"memory after 5,000 and 100,000 resets: {memory_mb[0]:.1f} and {memory_mb[1]:.1f} MB")
    assert memory_mb[1] - memory_mb[0] < 2


def test_a_ten_hour_episode_loses_no_job():
    scenario = Scenario.load("nominal")
    simulator = Simulator(scenario, [0])
    rows = simulator.run(np.tile(simulator.rule.default, (1, 3600 * HOURS, 1)))[0]
    fields = scenario.layout.view(np.concatenate([simulator.warmup, rows], axis=1).astype(float))
    for place, name in enumerate(scenario.slices):
        ended = sum(fields[f"{name}.{end}"].sum() for end in OUTCOMES)
        waiting = simulator.jobs_in_system()[..., place].sum()
        assert fields[f"{name}.arrivals"].sum() == ended + waiting
        first, last = fields[f"{name}.arrivals"][0, 5:].reshape(HOURS, -1).mean(1)[[0, -1]]
        assert last == pytest.approx(first, rel=0.1)


def test_a_job_is_timed_as_finely_in_the_tenth_hour_as_in_the_first(tmp_path):
    """The same lone job, once an hour, on a link that never changes."""
    times_s = 3600 * np.arange(HOURS + 1) + 0.123456
    (tmp_path / "jobs.csv").write_text("\n".join(["time", *map(str, times_s)]))
    changes = {
        "slices": {"xr": False, "voice": False, "ai": {"size_spread": 0}},
        "slices.ai.trace": {"file": str(tmp_path / "jobs.csv"), "time": "time", "time_unit": "s"},
        "radio": {"min_efficiency": 2, "max_efficiency": 2},
        "control.delay_s": 0,
    }
    simulator, jobs = (
        Simulator(Scenario.load("nominal").replace(changes), [0], "direct", record_jobs=True),
        [],
    )
    for _ in times_s:
        simulator.run(np.tile([1, 0, 0], (1, 3600, 1)))
        jobs += simulator.jobs[["arrival_s", "radio_s", "gpu_s"]].tolist()
    assert np.abs(np.array(jobs) - [(time_s, 0.025, 0.08) for time_s in times_s]).max() < 2e-8
