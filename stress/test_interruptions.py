"""Real processes, stopped at random moments or starved of disk, until the same command finishes."""

import json
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

# Checkpoints come often, so that short runs are resumed from them and not from the start.
# NumPy comes first, as in our commands: torch would swallow a Ctrl-C while it imports NumPy.
LAUNCH = """import sys, numpy
from ranwm.cli import main
if sys.argv[1] != "collect":
    from ranwm.learning import loop
    loop.CHECKPOINT_EVERY_S = 0.05
main()"""
UNREAD = (".partial", ".lock")  # a killed run leaves these
LINES = {
    "collect": "collect --episodes 600 --branches 4 --variations 60",
    "train": "train --data data --model causal --steps 300 --threads 1",
    "study": "study --preset tiny --scenario short.toml --threads 1",
    "any": "study --preset any-tiny --threads 2",
}


def start(line, out, folder):
    command = [sys.executable, "-c", LAUNCH, *line.split(), "--out", str(out)]
    return subprocess.Popen(
        command, cwd=folder, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def contents(folder):
    """Every file, which must open whole. A study's result differs only in its timings."""
    found = {}
    for path in sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix not in UNREAD):
        found[path.relative_to(folder)] = data = path.read_bytes()
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            np.load(path)
        elif ".csv" in path.suffixes:
            np.loadtxt(path, delimiter=",", skiprows=1)
        elif data[:2] == b"{\n":
            kept = json.loads(data, object_hook=lambda table: table | {"decision_ms": 0})
            found[path.relative_to(folder)] = kept
        else:
            load_file(path)
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "short.toml").write_text("[control]\nepisode_s = 20\n")
    assert start("collect --episodes 30 --branches 8", "data", folder).wait() == 0
    return folder


@pytest.fixture(scope="module", params=LINES)
def reference(request, folder):
    began_s = time.monotonic()
    assert start(LINES[request.param], request.param, folder).wait() == 0
    return LINES[request.param], time.monotonic() - began_s, contents(folder / request.param)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_stopped_at_random_moments(folder, reference, sent, tmp_path):
    (line, whole_s, expected), out, stops = reference, tmp_path / "out", 0
    while not (out / "manifest.json").exists() or (out / "unfinished.json").exists():
        process, wait_s = (
            start(line, out, folder),
            random.uniform(0.3, 0.2 * whole_s + 0.06 * stops + 0.4),
        )
        try:
            process.wait(wait_s)
        except subprocess.TimeoutExpired:
            process.send_signal(sent)
            stops += 1
        said = process.communicate(timeout=30)[1]
        assert process.returncode in (0, 130, -sent), f"after {wait_s:.2f} s: {said}"
        contents(out)
    print(f"{line.split()[0]}: {stops} times {sent.name}")
    assert stops and contents(out) == expected
    assert not [path for path in out.rglob("*") if path.suffix in UNREAD]


def test_on_a_disk_that_fills(folder, reference, tmp_path):
    line, _, expected = reference
    mount = ["mount", "-t", "tmpfs", "none", tmp_path, "-o"]
    if not shutil.which("mount") or subprocess.run([*mount, "size=4k"]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        size_kb = 4
        while (process := start(line, tmp_path / "out", folder)).wait():
            said = process.stderr.read()
            assert process.returncode == 2 and "cannot write" in said, said
            contents(tmp_path / "out")
            size_kb = int(size_kb * random.uniform(2, 4))
            subprocess.run([*mount, f"remount,size={size_kb}k"], check=True)
        print(f"{line.split()[0]}: finished in {size_kb} kB")
        assert size_kb > 4 and contents(tmp_path / "out") == expected
    finally:
        subprocess.run(["umount", tmp_path], check=True)
