"""Consent to the code that stored folders name."""

from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ranwm import cli
from ranwm.runtime import consent, files, storage


def trust(folder: Path, /) -> dict[str, Any]:
    """Let the rules and models that a folder names run from now on. Nothing runs yet.

    Args:
        folder: A stored controller or data set, or a folder with any number of them inside.
    """
    manifests = [files.read_json(path) for path in sorted(Path(folder).rglob(storage.MANIFEST))]
    if not manifests:
        raise InputError(f"{folder} holds no stored controller or data set")
    named = sorted({name for manifest in manifests for name in consent.named_by(manifest)})
    targets = {reference: consent.target_of(reference) for reference in named}
    for reference in named:
        consent.give(reference)
    return {
        "trusted": [target for target in targets.values() if target],
        "not_found": [reference for reference, target in targets.items() if not target],
    }


def show(result: dict[str, Any]) -> None:
    for target in result["trusted"]:
        print(f"trusted {target}")
    for reference in result["not_found"]:
        print(f"not found from this directory, and so not trusted: {reference}")
    if not any(result.values()):
        print("It names no code, and opens as it is.")


if __name__ == "__main__":
    cli.run(trust, show)
