"""Which code a stored manifest may run: only what this user has named or trusted before."""

import filecmp
import hashlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ranwm.runtime import files, progress, storage

EXAMPLES = Path(__file__).parents[2] / "examples"
_given: set[str] = set()  # in this process, in case the record cannot be written


def named_by(manifest: dict[str, Any]) -> list[str]:
    """The references to code in a stored controller or data set."""
    model = manifest.get("model")
    names = [manifest.get("rule"), model.get("reference") if isinstance(model, dict) else None]
    return [name for name in names if isinstance(name, str) and ":" in name]


def give(reference: str) -> None:
    """Let stored folders run the object that `reference` names from the working directory."""
    if (target := target_of(reference)) is None or target in _given:
        return
    _given.add(target)
    try:
        _record(target).parent.mkdir(parents=True, exist_ok=True)
        with files.atomic(_record(target)) as file:
            file.write(os.fsencode(target) + b"\n")
    except OSError as error:
        progress.note(f"cannot remember that you trust {reference}: {error}")


def require(reference: str) -> None:
    """Called before anything that a manifest names is imported."""
    target = target_of(reference)
    if target is None:
        place = reference.rpartition(":")[0]
        raise storage.CodeChanged(f"cannot import {place}: it is not found from here")
    if target in _given or _record(target).exists():
        return
    if not _is_among_our_examples(Path(target.rpartition(":")[0])):
        raise storage.Untrusted(target)
    give(reference)


def target_of(reference: str) -> str | None:
    """The reference as `FULL/PATH.py:object`, found without running anything."""
    place, _, name = reference.rpartition(":")
    if place.endswith(".py"):
        path = Path(place).expanduser()
        return f"{path.resolve()}:{name}" if path.is_file() else None
    top, *inner = place.split(".")
    if top in sys.modules:
        origin = getattr(sys.modules[top], "__file__", None)
        folders = list(getattr(sys.modules[top], "__path__", ()))
    else:
        importlib.invalidate_caches()
        # The working directory goes first, as in `load_object`, but not yet on the search path.
        here = str(Path.cwd())
        spec = PathFinder.find_spec(top, [here] * (here not in sys.path) + sys.path)
        if not top or not (spec := spec or importlib.util.find_spec(top)):
            return None
        origin, folders = spec.origin, list(spec.submodule_search_locations or ())
    if inner and folders:
        return f"{Path(folders[0], *inner).resolve()}.py:{name}"
    return f"{Path(origin or top).resolve()}{''.join(f'.{part}' for part in inner)}:{name}"


def _record(target: str) -> Path:
    """A file for each, so that commands running side by side lose none."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return home / "ranwm" / "trusted" / hashlib.sha256(os.fsencode(target)).hexdigest()[:32]


def _is_among_our_examples(file: Path) -> bool:
    """Its whole folder must be unchanged, since importing it puts the folder on the search path."""
    return file.is_file() and all(
        (ours := EXAMPLES / path.relative_to(file.parent)).is_file()
        and filecmp.cmp(path, ours, shallow=False)
        for path in file.parent.rglob("*")
        if path.is_symlink() or not path.is_dir()
    )
