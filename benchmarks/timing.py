import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANWM = Path(sys.executable).with_name("ranwm")


def fastest_s(*works, rounds=5, clock=time.perf_counter):
    """Each one's best round. They take turns, so that a busy spell slows them alike."""
    best_s = [math.inf] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            began_s = clock()
            work()
            best_s[index] = min(best_s[index], clock() - began_s)
    return best_s


def command(line, folder=None):
    """A function that runs a verb as users do, with a new `--out` under `folder` each time."""

    def run():
        with tempfile.TemporaryDirectory(dir=folder) as out:
            words = [RANWM, *line.split(), *(["--out", out] if folder else [])]
            subprocess.run(words, check=True, capture_output=True)

    return run


def peak_mb(*command):
    """A command's peak memory. A small launcher runs it, as a child starts at its parent's peak."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", launcher, *command]))
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
