"""pytest-benchmark times our side of each benchmark. Its ratio to a peer goes in `extra_info`."""

import math

import pytest
from timing import fastest_s

MOST_PEER_ROUNDS = 15


@pytest.fixture
def sized(benchmark):
    """The full size, or a small one under `--benchmark-disable`, which only shows that it runs."""
    return lambda full, small: full if benchmark.enabled else small


@pytest.fixture
def best_s(benchmark):
    """Benchmarks `ours`, then times its peers by the same clock. Gives each one's best round."""

    def best_s(ours, *peers):
        benchmark(ours)
        if benchmark.disabled:
            return [math.nan, *fastest_s(*peers, rounds=1)]
        found = benchmark.stats
        rounds = min(found["rounds"], MOST_PEER_ROUNDS)
        return [found["min"], *fastest_s(*peers, rounds=rounds, clock=found.options["timer"])]

    return best_s


@pytest.fixture
def keep(benchmark, record_property):
    """Keeps a figure with the results. Only times are compared, so others need a bound."""

    def keep(name, value, at_most=None):
        if benchmark.enabled:
            benchmark.extra_info[name] = float(value)
            record_property(name, value)
            assert at_most is None or value <= at_most, name

    return keep


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    if kept := [(report.head_line, *own) for report in reports for own in report.user_properties]:
        terminalreporter.section("beside peers")
        for test, name, value in kept:
            terminalreporter.line(f"{value:12,.3f}  {test}: {name}")
