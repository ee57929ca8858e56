"""The pipe to one running ns-3 program. `program/main.cc` defines what goes down it."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

QUICKER_MALLOC = "glibc.malloc.tcache_count=4000"  # ns-3 allocates for every signal heard
ENDING = np.dtype([("job", "i8"), ("time_s", "f8"), ("delivered", "?")])
UE_REPORT = np.dtype(
    [
        ("slots", "f8"),  # of the whole carrier, retransmissions included
        ("blocks", "i8"),  # new transport blocks
        ("retransmissions", "i8"),
        ("sent_bytes", "i8"),  # in the new blocks, padding included
        ("filler_bytes", "i8"),  # received from a full buffer
        ("backlog_bytes", "i8"),
        ("head_of_line_s", "f8"),
        ("reported_bytes", "f8"),  # what its CQI says that a whole slot would carry
    ]
)


class Report(NamedTuple):
    ended: np.ndarray  # ENDING records
    ues: np.ndarray  # a UE_REPORT for each


class SliceSettings(NamedTuple):
    dedicated_share: float = 0.0
    max_share: float = 1.0
    drop_s: float = 1.0


class Process:
    def __init__(
        self,
        program: Path,
        prbs: int,
        lending: bool,
        seed: int,
        pools: Sequence[int],
        slices: Sequence[SliceSettings],
    ) -> None:
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._child = subprocess.Popen(
            [program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env={"GLIBC_TUNABLES": QUICKER_MALLOC, **os.environ},
        )
        self._lines: list[str] = []
        self.tell(prbs, int(lending), seed % 2**23 + 1, len(pools), *pools, len(slices))
        for own in slices:
            self.tell(*own)

    def tell(self, *words: object) -> None:
        self._lines.append(" ".join(map(str, words)))

    def run(self, milliseconds: int) -> Report:
        assert self._child.stdin and self._child.stdout
        lines, self._lines = [*self._lines, f"run {milliseconds}\n"], []
        try:
            self._child.stdin.write("\n".join(lines))
            self._child.stdin.flush()
            answer = json.loads(self._child.stdout.readline())
        except BrokenPipeError, json.JSONDecodeError:
            status = self._child.wait()
            self._errors.seek(0)
            said = self._errors.read()[-500:].strip()
            raise ChildProcessError(f"ns-3 stopped with status {status}. {said}") from None
        ended = np.array(list(map(tuple, answer["ended"])), ENDING)
        return Report(ended, np.array(list(map(tuple, answer["ues"])), UE_REPORT))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.communicate()
        self._errors.close()
