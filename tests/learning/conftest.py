import json

import pytest

from ranwm.cli import main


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
