"""Progress bars on standard error. They are silent unless a command, or `shown`, turns them on."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich.console import Console
lazy from rich.progress import Progress

LOG_EVERY_S = 30
_shown = ContextVar("shown", default=False)
_told: ContextVar[set[str] | None] = ContextVar("told", default=None)


@contextmanager
def shown(on: bool = True) -> Iterator[None]:
    told = _told.get()
    token, told_token = _shown.set(on), _told.set(set() if on and told is None else told)
    try:
        yield
    finally:
        _shown.reset(token)
        _told.reset(told_token)


def note(message: str) -> None:
    if _shown.get():
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """A command says it once, however many of its stages find it. A program gets a warning."""
    if (told := _told.get()) is None:
        warnings.warn(message, stacklevel=2)
    elif message not in told:
        told.add(message)
        print(f"ranwm: warning: {message}", file=sys.stderr, flush=True)


@contextmanager
def bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. A log file gets a line now and then instead."""
    if not _shown.get():
        yield lambda amount: None
    elif sys.stderr.isatty():
        with Progress(console=Console(stderr=True), redirect_stdout=False) as bars, shown(False):
            task = bars.add_task(label.replace("[", r"\["), total=total)
            yield lambda amount: bars.advance(task, amount)
    else:
        done, due_s = 0, time.monotonic() + LOG_EVERY_S

        def advance(amount: int) -> None:
            nonlocal done, due_s
            done += amount
            if done == total or time.monotonic() > due_s:
                due_s = time.monotonic() + LOG_EVERY_S
                print(f"{label}: {done}/{total}", file=sys.stderr, flush=True)

        with shown(False):
            yield advance
