"""Keeps two runs out of one output. The system frees a lock if its process dies."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path

lazy import filelock

from ransim_fast import InputError
from ranwm.runtime import progress

LOCK = ".job.lock"
_of_verb: ContextVar[ExitStack | None] = ContextVar("locks of the running verb", default=None)


def holding[**Arguments, Result](verb: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a verb hold the folder that it claims, until it returns or fails."""

    @wraps(verb)
    def held(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        with ExitStack() as stack:
            stack.callback(_of_verb.reset, _of_verb.set(stack))
            return verb(*positional, **named)

    return held


def hold(folder: Path) -> None:
    """A verb without `holding`, such as a study, shares its folder and locks only its stages."""
    if (stack := _of_verb.get()) is not None:
        stack.enter_context(locked(folder))


@contextmanager
def locked(folder: Path, waits: bool = False) -> Iterator[None]:
    """A thread may lock a folder that it already holds."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder.resolve() / LOCK
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(path, is_reentrant=True))
        except TimeoutError:
            if not waits:
                raise InputError(
                    f"another run is working in {folder}; wait for it, or choose another folder"
                ) from None
            progress.note(f"waiting for another run, which is working in {folder}")
            stack.enter_context(exclusive(path, is_reentrant=True, waits=True))
        yield


@contextmanager
def exclusive(path: Path, is_reentrant: bool = False, waits: bool = False) -> Iterator[None]:
    """Hold a lock file, which is gone afterwards. Raises TimeoutError if another holds it."""
    lock = filelock.FileLock(path, is_singleton=is_reentrant)
    with lock.acquire(blocking=waits):
        try:
            yield
        finally:
            # Removed while it is held, or it might be the next holder's. Windows refuses that.
            if lock.lock_counter == 1:
                with suppress(OSError):
                    path.unlink()
