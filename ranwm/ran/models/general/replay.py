"""The forks of recent rounds: on disk by round, and in memory by the shape that a batch shares."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from ranwm.ran.models.general.forks import Forks, joined
from ranwm.runtime import storage

RECENCY = 2  # the chance of drawing a state grows as its place in the pool to this power, less 1
ROUNDS_IN_A_BATCH = 8
Shape = tuple[int, int]  # cells and slices


def write_round(path: Path, parts: list[Forks]) -> None:
    by_shape = defaultdict(list)
    for part in parts:
        by_shape[part.inputs.shape[1:3]].append(part)
    arrays = {
        f"{index}/{name}": np.ascontiguousarray(array)
        for index, alike in enumerate(by_shape.values())
        for name, array in joined(alike)._asdict().items()
    }
    with storage.atomic(path) as file:
        file.write(save(arrays))


def read_round(path: Path) -> dict[Shape, Forks]:
    arrays = load_file(path)
    count = len(arrays) // len(Forks._fields)
    parts = [
        Forks(*(arrays[f"{index}/{name}"] for name in Forks._fields)) for index in range(count)
    ]
    return {part.inputs.shape[1:3]: part for part in parts}


class Replay:
    """Rounds are never joined, so that no fork is held twice."""

    def __init__(self, kept: int) -> None:
        self._kept = kept
        self._rounds: dict[int, dict[Shape, Forks]] = {}
        self._pools: list[tuple[list[Forks], np.ndarray]] = []  # parts, and where each one ends
        self._chances = np.empty(0)

    def advance_to(self, last: int, path_of: Callable[[int], Path]) -> None:
        turns = range(max(0, last - self._kept + 1), last + 1)
        self._rounds = {turn: self._rounds.get(turn) or read_round(path_of(turn)) for turn in turns}
        shapes = sorted({shape for own in self._rounds.values() for shape in own})
        by_shape = [
            [own[shape] for own in self._rounds.values() if shape in own] for shape in shapes
        ]
        self._pools = [(parts, np.cumsum([len(p.inputs) for p in parts])) for parts in by_shape]
        states = np.array([ends[-1] for _, ends in self._pools])
        sizes = states * [cells * slices**0.5 for cells, slices in shapes]
        self._chances = sizes / sizes.sum()

    def batch(self, tokens: int, rng: np.random.Generator) -> Forks:
        """Later states are likelier, being nearer the present proposal's and less often seen."""
        parts, ends = self._pools[rng.choice(len(self._pools), p=self._chances)]
        states = max(2, tokens // parts[0].inputs[0, ..., 0].size)
        places = ends[-1] * rng.random(min(ROUNDS_IN_A_BATCH, states)) ** (1 / RECENCY)
        chosen = [parts[index] for index in ends.searchsorted(places, "right")]
        rows = [rng.integers(len(part.inputs), size=states // len(chosen)) for part in chosen]
        return joined(
            [Forks(*(array[own] for array in part)) for part, own in zip(chosen, rows, strict=True)]
        )
