"""A verb's run into its output folder: claim the folder, work, and finish with a manifest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ransim_fast.errors import whole_number
from ransim_fast.threads import thread_count
from ranwm.runtime import storage

NOT_DECIDING = ("out", "report", "table", "threads", "cluster", "device")  # only where, not what


class Job:
    """Made from a verb's `locals()`, first thing. A job with the same settings resumes it."""

    def __init__(self, verb: str, arguments: Mapping[str, Any], *positional: str) -> None:
        options = {k: v for k, v in arguments.items() if k not in (*NOT_DECIDING, *positional)}
        command = storage.command_line(verb, *(arguments[name] for name in positional), **options)
        self.folder, self.threads = Path(arguments["out"]), thread_count(arguments["threads"])
        self.settings: dict[str, Any] = {"command": command}

    def claim(self, **settings: Any) -> None:
        """Call it once the input is checked, with whatever else decides the result."""
        self.settings |= settings
        storage.claim(self.folder, self.settings)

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
