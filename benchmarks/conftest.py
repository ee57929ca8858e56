"""Speeds are kept as ratios within one run, so the saved baseline holds on any machine."""

import json
import platform
from pathlib import Path

import pytest

BASELINE = Path(__file__).with_name("baseline.json")
TOLERANCE = 0.2  # a ratio may be this much worse than the saved one
MEASURED = {}


def pytest_addoption(parser):
    parser.addoption("--save-baseline", action="store_true", help="keep this run's ratios")


@pytest.fixture
def hold_to(request):
    """Fails if a ratio misses its target, or has regressed from the saved baseline."""
    saved = json.loads(BASELINE.read_text())["ratios"] if BASELINE.exists() else {}
    saving = request.config.getoption("--save-baseline")

    def hold_to(name, ratio, at_least=None, at_most=None):
        MEASURED[name] = round(ratio, 2)
        before = None if saving else saved.get(name)
        if at_least is not None:
            assert ratio >= at_least, f"{name} misses its target"
            assert before is None or ratio >= before * (1 - TOLERANCE), f"{name} has regressed"
        else:
            assert ratio <= at_most, f"{name} misses its target"
            assert before is None or ratio <= before * (1 + TOLERANCE), f"{name} has regressed"

    return hold_to


def pytest_terminal_summary(terminalreporter, config):
    saved = json.loads(BASELINE.read_text())["ratios"] if BASELINE.exists() else {}
    terminalreporter.section("ratios, with the saved baseline's in brackets")
    for name, ratio in MEASURED.items():
        terminalreporter.line(f"{ratio:8.2f} ({saved.get(name, '-')})  {name}")
    if config.getoption("--save-baseline"):
        content = {"machine": platform.machine(), "ratios": saved | MEASURED}
        BASELINE.write_text(json.dumps(content, indent=1) + "\n")
