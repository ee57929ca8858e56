"""A controller for a program in any language, over standard input and output."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from ranwm import cli
from ranwm.ran.controllers import DEFAULT
from ranwm.ran.network.json_lines import answers
from ranwm.ran.network.loop import UNDECIDED, Loop
from ranwm.runtime import progress

STDOUT, STDERR = 1, 2


def serve(
    controller: str = DEFAULT,
    scenario: str = "nominal",
    prbs: int | None = None,
    percent: bool = False,
    forecast: Sequence[str] = (),
    seed: int = 0,
    warmup: bool = False,
    prb_group: int | None = None,
) -> dict[str, Any]:
    """Answer each JSON line of KPIs on standard input with a JSON line of commands.

    Args:
        controller: A shipped name, a stored folder, or module:object.
        scenario: A preset or TOML file that describes the network.
        prbs: Also give each share as whole PRBs out of this many.
        prb_group: How many PRBs the stack allots at a time. If unset, LTE's number on its carriers.
        percent: Also give each share in whole percents.
        forecast: Fields whose forecast each answer carries, such as xr.late.
        seed: Of the controller's random choices.
        warmup: Begin as a simulated episode does, with 5 s under a fixed split.
    """
    with _stdout_to_ourselves() as out:
        loop = Loop(
            controller,
            scenario,
            prbs=prbs,
            prb_group=prb_group,
            percent=percent,
            forecast=forecast,
            seed=seed,
            warmup=warmup,
        )
        for reason in loop.handed_over_because:
            if reason != UNDECIDED:
                progress.warn(f"the rule decides in place of {controller}. {reason}")
        for answer in answers(loop, sys.stdin.buffer):
            out.write(answer)
            out.flush()
    return {}


def show(result: dict[str, Any]) -> None:
    """The answers have been written already."""


@contextmanager
def _stdout_to_ourselves() -> Iterator[TextIO]:
    """Whatever a user's controller or its libraries print goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(STDOUT), "w") as out, redirect_stdout(sys.stderr):
        os.dup2(STDERR, STDOUT)
        try:
            yield out
        finally:
            os.dup2(out.fileno(), STDOUT)


if __name__ == "__main__":
    cli.run(serve, show)
