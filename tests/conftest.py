from pathlib import Path

import pytest
from hypothesis import settings

from ransim_fast import Scenario

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nominal():
    return Scenario.load("nominal")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"
