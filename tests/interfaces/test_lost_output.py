"""A command whose output cannot be written ends plainly, with a status that says so."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EVALUATE = "ranwm.evaluate --controllers needs --episodes 2 --scenario short.toml"
LINES = ["ranwm --help", "ranwm logs score --help", EVALUATE, f"{EVALUATE} --json"]


def ended(line, stdout, folder, stderr=subprocess.PIPE):
    command = [sys.executable, "-m", *line.split()]
    done = subprocess.run(command, stdout=stdout, stderr=stderr, text=True, cwd=folder)
    assert "Error" not in (done.stderr or "")
    return done.returncode, done.stderr


@pytest.mark.parametrize("line", LINES)
def test_a_closed_pipe_ends_it_as_sigpipe_would(line, short, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        assert ended(line, pipe, tmp_path)[0] == 141


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", LINES[::3])
def test_a_full_disk_is_named(line, short, tmp_path):
    with open("/dev/full", "w") as full:
        status, message = ended(line, full, tmp_path)
        assert status == 2 and message.endswith("ranwm: No space left on device\n")
        assert ended(line, full, tmp_path, full)[0] == 2
