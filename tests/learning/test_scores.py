import numpy as np
import pytest
from scipy import stats

from ransim_fast import Simulator
from ranwm.ran.latency import LatencyHistogram
from ranwm.reporting import forecast_metrics
from ranwm.reporting.statistics import paired_gain
from ranwm.validate import validate


def test_crps_of_a_gaussian_has_its_closed_form():
    samples = np.random.default_rng(0).standard_normal((10, 100_000))
    assert forecast_metrics.crps(samples, np.zeros(100_000)).mean() == pytest.approx(
        0.2337, abs=0.002
    )


@pytest.mark.parametrize("mean", [0.01, 1, 50])
def test_a_true_forecast_of_counts_covers_ninety_percent(mean):
    rng = np.random.default_rng(0)
    draws = rng.poisson(mean, (41, 20_000))
    assert forecast_metrics.covered(draws[1:], draws[0], rng).mean(1) == pytest.approx(
        forecast_metrics.LEVELS, abs=0.01
    )
    assert forecast_metrics.covered(draws[1:] + 30, draws[0], rng).mean() < 0.1


def test_rank_correlation_matches_scipy_with_ties():
    a, b = np.random.default_rng(0).integers(5, size=(2, 30))
    assert forecast_metrics.rank_correlation(a, b) == pytest.approx(stats.spearmanr(a, b).statistic)


def test_the_gains_interval_holds_the_truth_95_times_in_100():
    rng, held = np.random.default_rng(0), 0
    for _ in range(2000):
        reference = rng.gamma(9, 4, 12)
        _, (low, high) = paired_gain(0.8 * reference + rng.normal(0, 2, 12), reference)
        held += low <= 0.2 <= high
    assert held / 2000 == pytest.approx(0.95, abs=0.015)
    assert paired_gain(np.array([3.0]), np.array([4.0])) == (0.25, None)
    assert paired_gain(np.zeros(3), np.zeros(3)) == (None, None)


def test_latency_percentiles_match_the_records(nominal):
    simulator, histogram = (
        Simulator(nominal, range(20), record_jobs=True),
        LatencyHistogram(nominal),
    )
    histogram.add(simulator.jobs)
    jobs = simulator.jobs[simulator.jobs["slice"] == 1]
    for percent in (50, 95, 99):
        exact_ms = 1e3 * np.percentile(
            jobs["radio_s"] + jobs["gpu_s"], percent, method="inverted_cdf"
        )
        assert histogram.percentile_ms("ai", percent) == pytest.approx(exact_ms, rel=0.003)


def test_the_shipped_model_ranks_and_forecasts_well():
    row = validate(["causal"], episodes=6, states=4, futures=16)["controllers"]["causal"]
    assert row["rank_correlation"] > 0.7
    assert row["regret"] < row["regret_of_chance"] / 3
    assert 0.85 < row["coverage90"] < 0.95
    assert 0.6 < row["xr_peak_ratio"] < 1.4
    assert row["crps_skill"] > 0
    assert len(row["groups"]["queues"]["by_second"]) == 5
