import subprocess
import sys
import time


def fastest_s(work, rounds=5, clock=time.perf_counter):
    """The reference side of a ratio, timed as pytest-benchmark times the other: its best round."""
    times_s = []
    for _ in range(rounds):
        began_s = clock()
        work()
        times_s.append(clock() - began_s)
    return min(times_s)


def benchmarked_s(benchmark, work, rounds=5):
    benchmark.pedantic(work, rounds=rounds)
    return benchmark.stats["min"]


def peak_mb(*command):
    """A command's peak memory. A small launcher runs it, as a child starts at its parent's peak."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", launcher, *command]))
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
