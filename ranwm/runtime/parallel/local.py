"""Independent pieces of work, on this machine's threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any

from ransim_fast.threads import run_all, thread_count
from ranwm.runtime import progress

type Advance = Callable[[int], None]
# A pure function of its item. It reports its progress, and is stopped by doing so.
type Work[Item] = Callable[[Item, Advance], Any]


class Workers:
    """This machine's threads. A cluster differs only in where each piece is computed."""

    def __init__(self, threads: int | None) -> None:
        self.count = self.at_once = thread_count(threads)

    def placed[Item](self, work: Work[Item]) -> Work[Item]:
        return work

    def map[Item](
        self,
        work: Work[Item],
        items: Sequence[Item],
        advance: Advance = lambda amount: None,
        keep: Callable[[Item, Any], Any] = lambda item, result: result,
    ) -> list[Any]:
        """The results in order. Each passes through `keep`, on this machine, once it is ready."""
        placed, abandoned = self.placed(work), Event()

        def advance_or_stop(amount: int) -> None:
            if abandoned.is_set():
                raise InterruptedError
            if amount:
                advance(amount)

        def compute(item: Item) -> Any:
            with torch_threads(1):  # a new thread's first products would use every core
                return keep(item, placed(item, advance_or_stop))

        with torch_threads(1):
            return run_all(compute, items, self.at_once, abandoned)

    def tracked[Item](
        self,
        label: str,
        work: Callable[[Item], Any],
        items: Sequence[Item],
        size: Callable[[Item], int] = lambda item: 1,
        keep: Callable[[Item, Any], Any] = lambda item, result: result,
    ) -> list[Any]:
        """As `map`, under a progress bar that moves by each item's `size` when it is done."""
        with progress.bar(label, sum(map(size, items))) as advance:

            def counted(item: Item, result: Any) -> Any:
                advance(size(item))
                return keep(item, result)

            return self.map(lambda item, _: work(item), items, keep=counted)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Hold torch, if it is loaded, to `count` threads: one, where episodes fill the cores."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
