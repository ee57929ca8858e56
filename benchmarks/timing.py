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
