"""What a user names as a controller or policy: a shipped name, a folder, or `module:object`."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.errors import require_distinct, unknown
from ransim_fast.inputs.references import is_reference, load_object
from ranwm.runtime import storage


def load_named(
    sources: Sequence[Any] | Mapping[str, Any], load: Callable[[Any], Any]
) -> dict[str, Any]:
    """Names and folders stand for themselves; from Python, a dictionary names any objects."""
    if isinstance(sources, Mapping):
        named = dict(sources)
    else:
        listed = [sources] if isinstance(sources, str) else sources
        require_distinct("controller or policy", [str(source) for source in listed])
        named = {str(source): source for source in listed}
    if not named:
        raise InputError("name at least one controller or policy")
    return {name: load(source) for name, source in named.items()}


def locate(source: str | os.PathLike[str], what: str, shipped: Path, built_in: list[str]) -> Path:
    """The folder of a shipped name, or else the folder of that path."""
    names = [*sorted(path.parent.name for path in shipped.glob(f"*/{storage.MANIFEST}")), *built_in]
    if source in names:
        if storage.is_finished(Path(source)):
            raise InputError(
                f"'{source}' is both a shipped {what} and a folder here; write ./{source} for "
                "the folder, or work in another directory for the shipped one"
            )
        return shipped / source
    if not Path(source).exists() and os.sep not in os.fspath(source):
        raise unknown(f"{what} or folder", source, names)
    return Path(source)


def digest_of(source: object) -> str | None:
    """Of a folder's manifest and weights or a reference's file, so that a resumed job can tell."""
    if is_reference(source):
        found = load_object(str(source))
        module = sys.modules.get(getattr(found, "__module__", ""))
        return digest_of_files([Path(getattr(module, "__file__", None) or "")])
    if isinstance(source, str | Path) and storage.is_finished(Path(source)):
        return digest_of_files(
            [Path(source) / storage.MANIFEST, *sorted(Path(source).glob("*.safetensors"))]
        )
    return None


def digest_of_files(paths: list[Path]) -> str:
    return hashlib.sha256(b"".join(p.read_bytes() for p in paths if p.is_file())).hexdigest()[:16]
