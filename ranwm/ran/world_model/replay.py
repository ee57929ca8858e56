"""The forks of recent rounds, read from disk a batch at a time."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from ranwm.ran.world_model.forks import Forks, joined
from ranwm.runtime import files
from ranwm.runtime.stored_array import StoredArray

RECENCY = 2  # the chance of drawing a state grows as its place in the pool to this power, less 1
ROUNDS_IN_A_BATCH = 8
Shape = tuple[int, int]  # cells and slices, which a batch must share


class Replay:
    """A round is a file of records for each shape, and a list of those shapes, written last."""

    def __init__(self, folder: Path, kept: int) -> None:
        self._folder, self._kept = folder, kept
        self._rounds: dict[int, dict[Shape, StoredArray]] = {}
        self._pools: dict[Shape, list[StoredArray]] = {}

    def has(self, turn: int) -> bool:
        return self._path(turn, "shapes").exists()

    def add(self, turn: int, parts: list[Forks]) -> None:
        by_shape = defaultdict(list)
        for part in parts:
            by_shape[part.inputs.shape[1:3]].append(part)
        for shape, alike in by_shape.items():
            arrays = joined(alike)._asdict()
            layout = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
            with files.atomic(self._path(turn, *shape)) as file:
                np.save(file, np.rec.fromarrays(list(arrays.values()), np.dtype(layout)))
        files.write_json(self._path(turn, "shapes"), {"shapes": list(by_shape)})

    def advance_to(self, last: int) -> None:
        turns = range(max(0, last - self._kept + 1), last + 1)
        self._rounds = {turn: self._rounds.get(turn) or self._open(turn) for turn in turns}
        self._pools = {
            shape: [own[shape] for own in self._rounds.values() if shape in own]
            for shape in sorted({shape for own in self._rounds.values() for shape in own})
        }
        states = np.array([sum(map(len, parts)) for parts in self._pools.values()])
        sizes = states * [cells * slices**0.5 for cells, slices in self._pools]
        self._chances = sizes / sizes.sum()
        # Rounds stay for twice as long, since a run resumes from a checkpoint that may be older.
        for path in self._folder.glob(self._path(last - 2 * self._kept, "*").name):
            path.unlink()

    def batch(self, tokens: int, rng: np.random.Generator) -> Forks:
        """Later states are likelier, being nearer the present proposal's and less often seen."""
        drawn = rng.choice(len(self._pools), p=self._chances)
        (cells, slices), parts = list(self._pools.items())[drawn]
        states, ends = max(2, tokens // (cells * slices)), np.cumsum([len(p) for p in parts])
        places = ends[-1] * rng.random(min(ROUNDS_IN_A_BATCH, states)) ** (1 / RECENCY)
        chosen = [parts[index] for index in ends.searchsorted(places, "right")]
        rows = [rng.integers(len(part), size=(states // len(chosen), 1)) for part in chosen]
        records = np.concatenate(
            [p.take(own.tolist()) for p, own in zip(chosen, rows, strict=True)]
        )
        return Forks(*(records[name].copy() for name in Forks._fields))

    def _open(self, turn: int) -> dict[Shape, StoredArray]:
        shapes = json.loads(self._path(turn, "shapes").read_text())["shapes"]
        return {tuple(shape): StoredArray(self._path(turn, *shape)) for shape in shapes}

    def _path(self, turn: int, *parts: object) -> Path:
        return self._folder / f"forks_{turn}_{'x'.join(map(str, parts))}.checkpoint"
