"""Folders that hold a result: atomic writes, resumption, and a versioned JSON manifest.

While a job runs its folder holds `unfinished.json`; the manifest, written last, marks it whole.
"""

import json
import os
import shlex
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ransim_fast import PHYSICS_VERSION, InputError, Scenario
from ransim_fast.errors import unknown
from ransim_fast.inputs.references import NotFound
from ranwm.runtime import locks, progress

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
UNFINISHED = "unfinished.json"


class CodeChanged(InputError):
    """A user's rule or model no longer fits what was stored for it."""


class Untrusted(InputError):
    """A manifest names code that the user has not consented to. The message is its place."""


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears under its name only once it is whole."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # NumPy and Polars name neither the cause nor the file
        cause = error.strerror or "the disk seems to be full"
        raise OSError(error.errno, f"cannot write {path}: {cause}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as file:
        file.write(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} was not written by ranwm")
    return content


def claim(folder: Path, job: Mapping[str, Any]) -> None:
    """Take an empty folder for `job`, or one in which the very same job was interrupted."""
    job = json.loads(json.dumps({"physics_version": PHYSICS_VERSION, **job}))
    _require_free(folder, job)  # first, since a lock is a file in the folder
    locks.hold(folder)
    _require_free(folder, job)
    if not (folder / UNFINISHED).exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / UNFINISHED, job)


def _require_free(folder: Path, job: Mapping[str, Any]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file")
    if (folder / UNFINISHED).exists():
        earlier = read_json(folder / UNFINISHED)
        differing = [key for key in {**job, **earlier} if job.get(key) != earlier.get(key)]
        if differing:
            raise InputError(
                f"the output folder {folder} is not empty: it holds an unfinished job with other "
                f"settings ({', '.join(differing)}); repeat that job or choose another folder"
            )
    elif folder.exists() and not all(map(_is_passing, folder.iterdir())):
        whole = ": it holds a finished result" * is_finished(folder)
        raise InputError(
            f"the output folder {folder} is not empty{whole}; choose another or remove it"
        )


def _is_passing(path: Path) -> bool:
    """A claim that was cut short, or a lock: the folder's, or that of a `--report` to go in it."""
    return path.match(f".{UNFINISHED}.*.partial") or path.match(".*.lock")


def finish(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    versions = {"format_version": FORMAT_VERSION, "physics_version": PHYSICS_VERSION}
    write_json(folder / MANIFEST, {"kind": kind, **versions, **content})
    for leftover in [*folder.glob(".*.partial"), *folder.glob("*.checkpoint"), folder / UNFINISHED]:
        leftover.unlink(missing_ok=True)


def stage(verb: Callable[..., object], folder: Path, **options: Any) -> None:
    """One step of a longer job, skipped if its folder is whole, or another run makes it so."""
    with locks.locked(folder, waits=True):
        if not is_finished(folder) or (folder / UNFINISHED).exists():
            progress.note(f"{verb.__name__}: {folder}")
            verb(out=folder, **options)


def checkpointed(folder: Path, name: str, compute: Callable[[], Any]) -> dict[str, Any]:
    """What `compute` returns, kept as JSON until the job finishes, so that it runs only once."""
    if not (path := folder / f"{name}.checkpoint").exists():
        write_json(path, compute())
    return read_json(path)


def is_finished(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def locate(source: str | os.PathLike[str], what: str, shipped: Path, built_in: list[str]) -> Path:
    """The folder of a shipped name, or else the folder of that path."""
    names = [*sorted(path.parent.name for path in shipped.glob(f"*/{MANIFEST}")), *built_in]
    if source in names:
        if is_finished(Path(source)):
            raise InputError(
                f"'{source}' is both a shipped {what} and a folder here; write ./{source} for "
                "the folder, or work in another directory for the shipped one"
            )
        return shipped / source
    if not Path(source).exists() and os.sep not in os.fspath(source):
        raise unknown(f"{what} or folder", source, names)
    return Path(source)


@contextmanager
def opened(folder: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yields the manifest of a stored `kind`, and names the folder if its content is at fault."""
    if not is_finished(folder):
        if (folder / UNFINISHED).exists():
            raise InputError(f"{folder} is unfinished; repeat the command that began it")
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a {kind}: {cause}")
    manifest = read_json(folder / MANIFEST)
    if manifest.get("kind") != kind:
        raise InputError(
            f"{folder} holds a {manifest.get('kind', 'foreign manifest')}, not a {kind}"
        )
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {manifest.get('format_version')}, but this ranwm reads "
            f"version {FORMAT_VERSION}; upgrade ranwm"
        )
    with blamed(folder, kind):
        yield manifest


@contextmanager
def blamed(folder: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Untrusted as target:
        raise InputError(
            f"the {kind} in {folder} would run {target}, which you have not named yourself. "
            f"If you trust that code, run: ranwm trust {shlex.quote(str(folder))}"
        ) from None
    except (NotFound, CodeChanged) as error:
        raise InputError(f"the {kind} in {folder} uses your own code, but {error}") from None
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        EOFError,
        FileNotFoundError,
    ) as error:
        cause = f"its manifest lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"the {kind} in {folder} is damaged: {cause}") from None


def describe(scenarios: list[Scenario]) -> dict[str, Any]:
    """The scenarios in full, and the field table that their slices give."""
    layout = scenarios[0].layout
    fields = dict.fromkeys([*layout.cell_fields, *layout.targets])
    return {
        "scenarios": [scenario.portable().to_dict() for scenario in scenarios],
        "fields": [" ".join([f.name, f.unit, f.role, f.likelihood or "none"]) for f in fields],
    }


def command_line(verb: str, /, *positional: Any, **options: Any) -> str:
    """The command that makes a result. Of a path only the last part is kept, for privacy."""
    words = ["ranwm", *verb.split(), *map(_word, positional)]
    for name, value in options.items():
        if value is None or value is False or (isinstance(value, list | tuple) and not value):
            continue
        values = [] if value is True else value if isinstance(value, list | tuple) else [value]
        words += [f"--{name.replace('_', '-')}", *(_word(item) for item in values)]
    return shlex.join(words)


def _word(value: Any) -> str:
    return value.name if hasattr(value, "name") else Path(str(value)).name
