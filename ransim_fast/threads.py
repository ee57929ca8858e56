"""Runs engine calls, which release the GIL, side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextvars import ContextVar
from functools import cache
from threading import Event

from ransim_fast.errors import whole_number

_depth = ContextVar("depth", default=0)


def thread_count(threads: int | None) -> int:
    """`None` means every core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1, 1024)
    return os.process_cpu_count() or 1


@cache
def _pool(threads: int, process: int, depth: int) -> ThreadPoolExecutor:
    """A forked child inherits no threads, and nested work would wait on its own pool for ever."""
    return ThreadPoolExecutor(threads, initializer=_depth.set, initargs=(depth + 1,))


def run_all[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, failed: Event | None = None
) -> list[Result]:
    """`failed` is set on an error or Ctrl-C, for long work that can stop early."""
    if threads == 1 or len(items) == 1:
        return [work(item) for item in items]
    futures = [_pool(threads, os.getpid(), _depth.get()).submit(work, item) for item in items]
    try:
        for future in as_completed(futures):
            future.result()
    except BaseException:
        if failed:
            failed.set()
        wait([future for future in futures if not future.cancel()])  # they write to our arrays
        raise
    return [future.result() for future in futures]


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
