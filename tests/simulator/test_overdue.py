"""Jobs that are still waiting when an episode ends."""

import copy
import pickle

import numpy as np
import pytest

from ransim_fast import Scenario, Simulator

PATIENT = Scenario.load("nominal").replace(
    {"slices.ai.deadline_s": 5, "network.drop_after_deadlines": 100}
)
STARVE_AI = [0.9, 0, 0.1, 0.5, 0]


@pytest.mark.parametrize("theta, edge_job_s", [(STARVE_AI, 0.08), ([0.2, 0.7, 0.1, 0, 0], 1)])
def test_overdue_jobs_are_the_waiting_ones_that_arrived_a_deadline_ago(theta, edge_job_s):
    scenario = PATIENT.replace({"edge.job_s": edge_job_s})
    sim = Simulator(scenario, [3, 4], "direct", record_jobs=True)
    sim.run(np.tile(theta, (2, 30, 1)))
    overdue, counts = sim.overdue_jobs(), sim.overdue_counts()

    sim.run(np.tile([0.2, 0.7, 0.1, 1, 0], (2, 480, 1)))  # until each has ended and left a record
    deadlines_s = np.array([item.deadline_s for item in scenario.slices.values()])
    expected = sim.jobs[sim.jobs["arrival_s"] + deadlines_s[sim.jobs["slice"]] < 30]
    assert counts[..., 1].sum() > 100
    assert counts.sum() == len(overdue) == len(expected)
    np.testing.assert_allclose(
        np.sort(overdue["arrival_s"]), np.sort(expected["arrival_s"]), atol=1e-4
    )
    np.testing.assert_allclose(
        overdue["arrival_s"] + overdue["radio_s"] + overdue["gpu_s"], 30, atol=1e-4
    )


def test_the_closing_cost_prices_overdue_jobs_as_late_ones():
    sim = Simulator(PATIENT, [0], "direct")
    sim.run(np.tile(STARVE_AI, (1, 30, 1)))
    xr, ai, voice = sim.overdue_counts()[0].sum(0)
    assert ai > 300
    assert sim.closing_cost()[0] == pytest.approx(
        (0.6 * xr / 160 + 0.25 * ai / 7 + 0.15 * voice / 150) / 3
    )


@pytest.mark.parametrize("clone", [copy.copy, lambda sim: pickle.loads(pickle.dumps(sim))])
def test_a_copied_or_pickled_simulator_runs_on_alike_and_apart(clone):
    sim = Simulator("nominal", [1, 2], record_jobs=True)
    sim.step(sim.rule.default)
    twin = clone(sim)
    first = twin.step(sim.rule.default)[0]
    np.testing.assert_array_equal(sim.step(sim.rule.default)[0], first)
    np.testing.assert_array_equal(sim.jobs, twin.jobs)
