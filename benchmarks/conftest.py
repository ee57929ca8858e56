"""Speeds are kept as ratios within one run, which a busy or slower machine moves far less."""

import json
import platform
from pathlib import Path

import pytest

BASELINE = Path(__file__).with_name("baseline.json")
SAVED = json.loads(BASELINE.read_bytes())["ratios"]
TOLERANCE = 0.2  # a ratio may be this much worse than the saved one
MEASURED = {}


def pytest_addoption(parser):
    parser.addoption("--save-baseline", action="store_true", help="keep this run's ratios")


@pytest.fixture
def hold_to(request):
    """Fails if a ratio has regressed from the baseline, or misses a target that was met there."""

    def hold_to(name, ratio, at_least=None, at_most=None):
        sign, target = (1, at_least) if at_most is None else (-1, at_most)
        is_met = sign * ratio >= sign * target
        MEASURED[name] = round(ratio, 2), f"{'≥' if sign > 0 else '≤'} {target}", is_met
        if not request.config.getoption("--save-baseline"):
            before = SAVED[name]
            assert sign * (before - ratio) <= TOLERANCE * before, f"{name} has regressed"
            assert is_met or sign * before < sign * target, f"{name} misses its target"

    return hold_to


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("ratio, baseline and target")
    for name, (ratio, target, is_met) in MEASURED.items():
        verdict = "" if is_met else "missed"
        terminalreporter.line(f"{ratio:7} {SAVED.get(name, '-'):>7} {target:>7} {verdict:7} {name}")
    if config.getoption("--save-baseline"):
        ratios = SAVED | {name: ratio for name, (ratio, *_) in MEASURED.items()}
        content = {"machine": platform.machine(), "ratios": ratios}
        BASELINE.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")
