"""A loop's reports and answers as JSON lines."""

import json
from collections.abc import Iterator
from typing import IO, Any

from ransim_fast.errors import unknown
from ranwm.ran.network.loop import Loop

MAX_LINE_BYTES = 1 << 22
KEYS = ("period_s", "kpis")


def answers(loop: Loop, reports: IO[bytes]) -> Iterator[str]:
    """One line for each line, whatever it holds. The next is not read until this one is taken."""
    while line := reports.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = reports.readline(MAX_LINE_BYTES)
            answer = loop.command | {"error": f"the line is over {MAX_LINE_BYTES:,} bytes long"}
        else:
            answer = _answer(loop, line)
        yield json.dumps(answer) + "\n"


def _answer(loop: Loop, line: bytes) -> dict[str, Any]:
    """A line that is no report says nothing of the time that has passed, so nothing changes."""
    try:
        report = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        return loop.command | {"error": f"the line is not JSON: {error}"}
    if not isinstance(report, dict):
        return loop.command | {"error": 'a line must be {"period_s": ..., "kpis": {...}}'}
    answer = loop.step(report.get("kpis"), report.get("period_s"))
    if strange := [key for key in report if key not in KEYS]:
        problem = str(unknown("key", strange[0][:80], KEYS))
        answer["error"] = f"{problem}; {answer['error']}" if "error" in answer else problem
    return answer
