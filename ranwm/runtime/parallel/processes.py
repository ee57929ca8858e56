"""Work that runs beside the caller's, in other processes, since both would hold the GIL."""

import os
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from threading import Thread
from typing import Self

from loky import ProcessPoolExecutor


class Processes:
    """With a count of 0, the work is done in this process, when its results are asked for."""

    def __init__(self, count: int) -> None:
        self._count = count
        # loky replaces a worker whose memory has grown, which loses nothing.
        warnings.filterwarnings("ignore", "A worker (stopped|was restarted)", module="loky")
        self._pool = count and ProcessPoolExecutor(
            count, initializer=_follow, initargs=(os.getpid(),)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def begin[Item, Result](
        self, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Callable[[], list[Result]]:
        """Returns a function that waits for the results, which are in order."""
        if not self._pool or not items:
            return lambda: [work(item) for item in items]
        results = self._pool.map(work, items, chunksize=-(-len(items) // (4 * self._count)))
        return lambda: list(results)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
