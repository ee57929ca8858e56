"""Runs engine calls, which release the GIL, side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from ransim_fast.errors import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """`None` means every core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1, 1024)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One per process, since a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="ransim")


def run_all(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) == 1:
        return [work(item) for item in items]
    futures = [_pool(threads, os.getpid()).submit(work, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:  # after an error or Ctrl-C, nothing may still be writing to the caller's arrays
        wait([future for future in futures if not future.cancel()])


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
