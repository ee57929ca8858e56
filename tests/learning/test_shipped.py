"""The shipped controllers, on the frozen physics."""

import numpy as np
import pytest

import ranwm
from ransim_fast import PHYSICS_VERSION, Scenario
from ranwm.ran.control.baselines import PRETRAINED
from ranwm.runtime import files, storage


@pytest.fixture(scope="module")
def tuned():
    return ranwm.run_episodes(ranwm.load_controller("tuned"), Scenario.load("nominal"), range(200))


def test_episodes_have_the_documented_shapes(tuned):
    assert tuned.observations.shape == (200, 125, 125)
    assert (tuned.actions.shape, tuned.costs.shape) == ((200, 120, 7), (200, 120))


def test_nominal_is_within_the_calibration_bands(tuned, nominal):
    def median_peak(*fields):
        return np.median(sum(tuned.field(field) for field in fields).sum(-1).max(1))

    users = sum(tuned.field(f"{name}.sessions") for name in nominal.slices).sum(-1)
    assert 55 <= users.mean() <= 65
    ended = sum(tuned.field(f"xr.{outcome}").sum() for outcome in ("on_time", "late", "dropped"))
    assert 0.72 <= tuned.field("xr.on_time").sum() / ended <= 0.90
    assert 5 <= median_peak("xr.queue_mbit") <= 12
    assert 15 <= median_peak("ai.queue_mbit") <= 45
    assert median_peak("voice.queue_mbit") < 2
    lost = [f"{name}.{outcome}" for name in nominal.slices for outcome in ("late", "dropped")]
    assert 800 <= median_peak(*lost) <= 1600


def test_offered_load_is_nominal_before_groups(nominal):
    episodes = ranwm.run_episodes("tuned", nominal.replace(groups={"count": 0}), range(200))
    rates = [episodes.field(f"{name}.arrivals").mean() for name in nominal.slices]
    assert rates == pytest.approx([160, 7, 150], rel=0.05)


def test_lookahead_is_a_far_stronger_baseline(tuned):
    lookahead = ranwm.run_episodes("lookahead", "nominal", range(200))
    assert lookahead.costs.sum() < 0.75 * tuned.costs.sum()


@pytest.mark.parametrize(
    ("planner", "baseline"), [("causal", "tuned"), ("causal-cell", "lookahead")]
)
def test_the_causal_planners_beat_their_baselines(planner, baseline):
    ours, theirs = (ranwm.run_episodes(name, "nominal", range(12)) for name in (planner, baseline))
    assert ours.costs.sum() < 0.97 * theirs.costs.sum()


def test_shipped_controllers_are_small_and_made_on_this_physics():
    assert sum(path.stat().st_size for path in PRETRAINED.rglob("*")) < 40e6
    for path in PRETRAINED.glob(f"*/{storage.MANIFEST}"):
        assert files.read_json(path)["physics_version"] == PHYSICS_VERSION


def test_trajectories_change_only_with_the_physics_version():
    episodes = ranwm.run_episodes(ranwm.Fixed("direct"), "extra_xr", [0])
    arrivals = [int(episodes.field(f"{name}.arrivals").sum()) for name in episodes.scenario.slices]
    assert (PHYSICS_VERSION, arrivals) == (1, [102096, 2307, 50565])
    assert episodes.costs.sum() == pytest.approx(74.190, rel=1e-3)
