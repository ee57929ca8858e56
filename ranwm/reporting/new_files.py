"""The single files that verbs write. Each is reserved before the work, and replaces nothing."""

import itertools
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ransim_fast import InputError
from ranwm.runtime import files, locks


class Unwritten(InputError):
    """The work is done, but a file could not be written. `result` is what the verb returned."""

    def __init__(self, message: str, result: dict[str, Any]) -> None:
        super().__init__(message)
        self.result = result


def require_suffix(option: str, path: Path | None, suffixes: Collection[str]) -> None:
    if path and Path(path).suffix.lower() not in suffixes:
        *others, last = suffixes
        listed = f"{', '.join(others)} or {last}" if others else last
        raise InputError(f"{option} {path} must end in {listed}")


@contextmanager
def reserved(*paths: Path | None) -> Iterator[None]:
    """Refuse at once a file that exists, cannot be written, or is promised to another run."""
    given = [Path(path) for path in paths if path]
    places = [os.path.realpath(path) for path in given]
    with ExitStack() as held:
        for path, place in zip(given, places, strict=True):
            if places.count(place) > 1:
                raise InputError(f"{path} is named for two outputs")
            held.enter_context(_locked(path))
        for path in given:
            if os.path.lexists(path):
                raise InputError(f"{path} exists already; choose another name or remove it")
        yield


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A reserved file, written whole. If another program has made it meanwhile, both are kept."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    spares = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    free = next(name for name in itertools.chain([path], spares) if not os.path.lexists(name))
    with files.atomic(free) as file:
        yield file
    if free != path:
        raise InputError(f"{path} appeared during the run and was left alone; see {free} instead")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        for folder in reversed(path.parents):
            if not os.path.lexists(folder):
                stack.callback(_remove_if_empty, folder)
        try:
            if any(folder.is_file() for folder in path.parents):
                raise InputError(f"{path} cannot be made, since one of its folders is a file")
            path.parent.mkdir(parents=True, exist_ok=True)
            # A trial under the longest name that writing will use, which a full disk also fails.
            with files.atomic(trial := path.parent / f".{path.name}.trial") as file:
                file.write(b"\n")
            trial.unlink(missing_ok=True)
            stack.enter_context(locks.exclusive(path.parent / f".{path.name}.lock"))
        except TimeoutError:
            raise InputError(f"another run is about to write {path}; choose another name") from None
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise InputError(f"cannot write {path}: {cause}") from None
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
