"""Speeds are kept as ratios within one run, which a busy machine moves far less than times.

A ratio still moves with the CPU. So it is held closely to a baseline from this CPU: the saved one,
or else this checkout's first run, which is itself held loosely to the saved one.
"""

import json
import zlib
from pathlib import Path

import pytest
from timing import cpu_name

BASELINE = Path(__file__).with_name("baseline.json")
SAVED = json.loads(BASELINE.read_bytes())
CPU = cpu_name()
SAVED_HERE = {
    name: ratio
    for name, ratio in SAVED["ratios"].items()
    if SAVED["cpu"] == CPU and name not in SAVED.get("from_another_cpu", ())
}
SAME_CPU = 1.25  # a ratio may be this many times worse than its baseline
FIRST_RUN = f"benchmarks/{zlib.crc32(CPU.encode() + BASELINE.read_bytes())}"  # in pytest's cache
MEASURED = {}


def pytest_addoption(parser):
    parser.addoption("--save-baseline", action="store_true", help="keep this run's ratios")


@pytest.fixture
def hold_to(pytestconfig):
    """Fails if a ratio has regressed. Its target is only reported."""

    def hold_to(name, ratio, at_least=None, at_most=None, other_cpu=2):
        """`other_cpu` is how many times worse another CPU alone could make the ratio."""
        first_run = pytestconfig.cache.get(FIRST_RUN, {})
        own, kept = (first_run | SAVED_HERE).get(name), float(f"{ratio:.3g}")
        before, allowed = (own, SAME_CPU) if own else (SAVED["ratios"].get(name), other_cpu)
        sign, target = (1, at_least) if at_most is None else (-1, at_most)
        is_met = sign * ratio >= sign * target
        MEASURED[name] = kept, before, f"{'≥' if sign > 0 else '≤'} {target}", is_met
        if pytestconfig.getoption("--save-baseline"):
            return
        is_kept = not before or sign * ratio >= sign * before / allowed**sign
        assert is_kept, f"{name} has gone from {before} to {kept}"
        if not own:
            pytestconfig.cache.set(FIRST_RUN, first_run | {name: kept})

    return hold_to


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("ratio, baseline and target")
    for name, (ratio, before, target, is_met) in MEASURED.items():
        verdict = "" if is_met else "missed"
        terminalreporter.line(f"{ratio:7} {before or '-':>7} {target:>7} {verdict:7} {name}")
    if config.getoption("--save-baseline"):
        ratios = SAVED["ratios"] | {name: ratio for name, (ratio, *_) in MEASURED.items()}
        others = [name for name in ratios if name not in MEASURED and name not in SAVED_HERE]
        content = {"cpu": CPU, "ratios": ratios, "from_another_cpu": others}
        BASELINE.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")
