"""A verb's run into its output folder: claim the folder, work, and finish with a manifest."""

import json
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ransim_fast import PHYSICS_VERSION, InputError
from ransim_fast.errors import whole_number
from ransim_fast.threads import thread_count
from ranwm.runtime import locks, progress, storage
from ranwm.runtime.files import read_json, write_json
from ranwm.runtime.storage import UNFINISHED, is_finished

NOT_DECIDING = ("out", "report", "table", "threads", "cluster", "device")  # only where, not what


class Job:
    """Made from a verb's `locals()`, first thing. A job with the same settings resumes it."""

    def __init__(self, verb: str, arguments: Mapping[str, Any], *positional: str) -> None:
        options = {k: v for k, v in arguments.items() if k not in (*NOT_DECIDING, *positional)}
        command = command_line(verb, *(arguments[name] for name in positional), **options)
        self.folder, self.threads = Path(arguments["out"]), thread_count(arguments["threads"])
        self.settings: dict[str, Any] = {"command": command}

    def claim(self, **settings: Any) -> None:
        """Call it once the input is checked, with whatever else decides the result."""
        self.settings |= settings
        claim(self.folder, self.settings)

    def finish(self, kind: str, result: dict[str, Any], **stored: Any) -> dict[str, Any]:
        """The manifest gets `stored` and the settings too. Returns the verb's result."""
        storage.finish(self.folder, kind, result | self.settings | stored)
        return result | {"out": str(self.folder)}


class TrainingJob(Job):
    """Checks the `seed` and `steps` that every verb that trains has."""

    def __init__(self, verb: str, arguments: Mapping[str, Any], *positional: str) -> None:
        super().__init__(verb, arguments, *positional)
        whole_number("seed", arguments["seed"], 0, 2**32 - 1)
        if arguments["steps"] is not None:
            whole_number("steps", arguments["steps"], 1, 10**8)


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
