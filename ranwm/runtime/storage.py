"""The manifest of a folder that holds a result: written, opened and migrated.

While a job runs its folder holds `unfinished.json`; the manifest, written last, marks it whole.
"""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ransim_fast import PHYSICS_VERSION, InputError, Scenario
from ransim_fast.inputs.references import NotFound
from ranwm.runtime import files

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
UNFINISHED = "unfinished.json"
type Manifest = dict[str, Any]


class CodeChanged(InputError):
    """A user's rule or model no longer fits what was stored for it."""


class Untrusted(InputError):
    """A manifest names code that the user has not consented to. The message is its place."""


def finish(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    versions = {"format_version": FORMAT_VERSION, "physics_version": PHYSICS_VERSION}
    files.write_json(folder / MANIFEST, {"kind": kind, **versions, **content})
    for leftover in [*folder.glob(".*.partial"), *folder.glob("*.checkpoint"), folder / UNFINISHED]:
        leftover.unlink(missing_ok=True)


def is_finished(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


@contextmanager
def opened(
    folder: Path, kind: str, migrate: Callable[[Manifest], Manifest] = dict
) -> Iterator[Manifest]:
    """Yields the manifest of a stored `kind`, and names the folder if its content is at fault.

    `migrate` turns what any release stored into today's form, so that no reader need branch.
    """
    if not is_finished(folder):
        if (folder / UNFINISHED).exists():
            raise InputError(f"{folder} is unfinished; repeat the command that began it")
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a {kind}: {cause}")
    manifest = files.read_json(folder / MANIFEST)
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
        yield migrate(manifest)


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
