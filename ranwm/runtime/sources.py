"""What a user names as a controller or policy: a shipped name, a folder, or `module:object`."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.errors import require_distinct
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
