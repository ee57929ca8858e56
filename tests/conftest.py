import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from ransim_fast import Scenario
from ranwm.cli import main

# As in the command: torch's idle threads would spin, and slow a busy machine manyfold.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=1500, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """What tests consent to stays out of the developer's own settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("settings")))
        yield


@pytest.fixture(scope="session")
def nominal():
    return Scenario.load("nominal")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("RANWM_PUBLIC_DATA"):
        pytest.skip(
            "set RANWM_PUBLIC_DATA to a folder of the public traces (see docs/developing.md)"
        )
    return Path(os.environ["RANWM_PUBLIC_DATA"])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and returns its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        main([*line.split(), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refused(run, capsys):
    """Runs a command line that must fail as a user's mistake, and returns its message."""

    def refused(line):
        with pytest.raises(SystemExit) as stopped:
            run(line)
        printed = capsys.readouterr()
        assert (stopped.value.code, printed.out) == (2, "")
        return printed.err

    return refused


@pytest.fixture
def short(tmp_path):
    (tmp_path / "short.toml").write_text("[control]\nepisode_s = 12\n")
    return "--scenario short.toml"
