import numpy as np
import pytest
from helpers import NOMINAL, hold, random_theta, steady
from hypothesis import given, settings
from hypothesis import strategies as st

from ransim_fast import Simulator
from ransim_fast.engine.records import OUTCOMES

RATE_HZ = 20 * 0.7


def finished_jobs(scenario, offload):
    simulator = Simulator(scenario, range(4), "direct", record_jobs=True)
    chunks = []
    for _ in range(60):
        hold(simulator, [1, offload, 0], 100)
        chunks.append(simulator.jobs)
    jobs = np.concatenate(chunks)
    assert (jobs["outcome"] != OUTCOMES.index("dropped")).all()
    return jobs


def pollaczek_khinchine_s(service_s):
    return RATE_HZ * np.mean(service_s**2) / (2 * (1 - RATE_HZ * service_s.mean()))


def test_radio_wait_is_that_of_mg1():
    jobs = finished_jobs(steady("ai", 20, efficiency=1.0, edge={"job_s": 1e-3}), offload=0)
    service_s = jobs["mbit"] / 20
    assert len(jobs) == pytest.approx(RATE_HZ * 24_000, rel=0.01)
    assert service_s.std() / service_s.mean() == pytest.approx(0.3, abs=0.01)
    assert (jobs["radio_s"] - service_s).mean() == pytest.approx(
        pollaczek_khinchine_s(service_s), rel=0.04
    )


def test_edge_wait_is_that_of_mg1():
    scenario = steady("ai", 20, radio={"bandwidth_mhz": 1e4}, edge={"job_s": 0.05})
    jobs = finished_jobs(scenario, offload=0)
    service_s = jobs["mbit"] * 0.05
    assert (jobs["gpu_s"] - service_s).mean() == pytest.approx(
        pollaczek_khinchine_s(service_s), rel=0.04
    )


@pytest.mark.parametrize("tenants", [0, 2])
def test_cloud_sojourn_is_that_of_processor_sharing(tenants):
    # One cell has a third of the cloud and of its tenants.
    cloud = {"job_s": 0.04 / 3, "tenants": 3 * tenants, "tenants_vary": False}
    jobs = finished_jobs(steady("ai", 20, radio={"bandwidth_mhz": 1e4}, cloud=cloud), offload=1)
    expected_s = (tenants + 1) * 0.04 / (1 - RATE_HZ * 0.04)
    assert jobs["gpu_s"].mean() - 0.04 == pytest.approx(expected_s, rel=0.03)


@pytest.mark.parametrize("rate_hz", [90, 33.3, 0.7])
def test_periodic_senders_lose_and_double_no_frame(rate_hz):
    scenario = steady("xr", 7, slices={"xr": {"rate_hz": rate_hz}})
    arrivals = hold(Simulator(scenario, [0], "direct"), [1, 0, 0], 1000)["xr.arrivals"]
    assert arrivals.sum() == pytest.approx(7 * rate_hz * 1000, abs=1)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**63 - 1),
    cells=st.integers(1, 7),
    load=st.sampled_from([0.1, 1, 10]),
    speed=st.sampled_from([0, 1.4, 100]),
    session_s=st.sampled_from([0.1, 2, 20]),
    drop=st.sampled_from([1, 2.5, 6]),
    delay_s=st.sampled_from([0, 0.3, 3]),
    rule=st.sampled_from(["queue", "lookahead", "direct"]),
    lend=st.booleans(),
    shadowing=st.booleans(),
)
def test_every_job_is_accounted_for(
    seed, cells, load, speed, session_s, drop, delay_s, rule, lend, shadowing
):
    scenario = NOMINAL.replace(
        network={"cells": cells, "drop_after_deadlines": drop, "lend_idle_share": lend},
        users={"speed_m_per_s": speed},
        radio={"shadowing": shadowing},
        control={"delay_s": delay_s},
        groups={"count": 20},
        slices={name: {"load": load, "session_s": session_s} for name in NOMINAL.slices},
    )
    simulator = Simulator(scenario, [seed], rule, record_jobs=True)
    warmup_jobs = len(simulator.jobs)
    rows = np.concatenate(
        [simulator.warmup, simulator.run(random_theta(simulator, 12, cells))[0]], 1
    )
    fields, ended = scenario.layout.view(rows), 0
    for index, name in enumerate(scenario.slices):
        outcomes = sum(fields[f"{name}.{outcome}"] for outcome in OUTCOMES).sum(1)
        in_system = simulator.jobs_in_system()[..., index]
        np.testing.assert_array_equal(fields[f"{name}.arrivals"].sum(1), outcomes + in_system)
        ended += outcomes.sum()
    assert warmup_jobs + len(simulator.jobs) == ended
    assert np.isfinite(rows).all()
    assert (fields["utilization"] <= 1).all()
    assert (sum(fields[f"pending.{name}_share"] for name in scenario.slices) <= 1 + 1e-5).all()


def test_a_slice_with_no_share_drops_everything_at_six_deadlines():
    simulator = Simulator(
        steady("xr", 2, network={"drop_after_deadlines": 6}), [0], "direct", record_jobs=True
    )
    fields = hold(simulator, [0, 0, 0], 5)
    assert simulator.jobs["radio_s"] == pytest.approx(0.18, abs=1e-6)
    assert fields["xr.queue_mbit"][0, -1, 0] == pytest.approx(2 * 5.4 * 0.18, rel=0.1)
    assert fields["xr.hol_delay_s"][0, -1, 0] == pytest.approx(0.175, abs=0.006)


def test_idle_share_is_lent_only_when_asked_and_never_twice():
    changes = {"control.delay_s": 0, "radio.min_efficiency": 1, "radio.max_efficiency": 1}
    used = {}
    for lend in (False, True):
        scenario = NOMINAL.replace({**changes, "network.lend_idle_share": lend})
        simulator = Simulator(scenario, [0], "direct", record_jobs=True)
        hold(simulator, [0.1, 0.1, 0.8, 0.5, 0], 60)
        sent = simulator.jobs[simulator.jobs["outcome"] != OUTCOMES.index("dropped")]
        used[lend] = np.bincount(sent["cell"], sent["mbit"]) / (20 * 60)
    assert (used[False] < 0.23).all()
    assert (used[True] > 0.4).all()
    assert (used[True] <= 1).all()


def test_gpu_fields_are_zero_without_a_compute_slice():
    fields = hold(Simulator(NOMINAL.replace(slices={"ai": False}), [0]), None, 10)
    for name in ("edge_jobs", "edge_wait_s", "cloud_done", "cloud.jobs", "cloud.wait_s"):
        assert not fields[name].any()
