"""Work that runs beside the caller's, in other processes, since both would hold the GIL."""

import signal
import warnings
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from loky import ProcessPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")
IDLE_S = 120  # after which a worker ends, even if its parent was killed


class Processes:
    """With a count of 0, the work is done in this process, when its results are asked for."""

    def __init__(self, count: int) -> None:
        self._count = count
        # loky replaces a worker whose memory has grown, which loses nothing.
        warnings.filterwarnings("ignore", "A worker (stopped|was restarted)", module="loky")
        self._pool = count and ProcessPoolExecutor(
            count, timeout=IDLE_S, initializer=_leave_interrupts_to_parent
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def begin(
        self, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Callable[[], list[Result]]:
        """Returns a function that waits for the results, which are in order."""
        if not self._pool:
            return lambda: [work(item) for item in items]
        results = self._pool.map(work, items, chunksize=-(-len(items) // (4 * self._count)))
        return lambda: list(results)


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
