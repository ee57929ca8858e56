"""A few rows at a time of an array on disk."""

import math
import operator
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ransim_fast import InputError


class StoredArray:
    """Reads rows of a `.npy` file when asked, and holds neither memory nor an open file between.

    A memory map would keep a file open, and every page that it had touched.
    """

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
        self.path, self.shape, self.dtype = os.fspath(path), mapped.shape, mapped.dtype
        self._header_bytes, self._is_by_rows = mapped.offset, mapped.flags.c_contiguous
        self._strides = [
            math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(mapped.ndim)
        ]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Consecutive rows of the first axis."""
        start, stop, _ = rows.indices(len(self))
        taken = np.empty((max(0, stop - start), *self.shape[1:]), self.dtype)
        self._fill([((start,), taken)])
        return taken

    def stretches(self, starts: Sequence[Sequence[int]], length: int, axis: int) -> np.ndarray:
        """`array[..., i : i + length]` for each start, which has an index for each axis to `axis`.

        Row 0 stands in for any rows before it.
        """
        taken = np.empty((len(starts), length, *self.shape[axis + 1 :]), self.dtype)
        wanted = []
        for (*outer, first), rows in zip(starts, taken, strict=True):
            missing = min(max(0, -first), length - 1)
            wanted.append(((*outer, max(0, first)), rows[missing:]))
        self._fill(wanted)
        for (_, read), rows in zip(wanted, taken, strict=True):
            if len(read) < length:
                rows[: length - len(read)] = read[0]
        return taken

    def take(self, places: Sequence[Sequence[int]]) -> np.ndarray:
        """`array[place]` for each place, which has an index for each of the first few axes."""
        taken = np.empty((len(places), 1, *self.shape[len(places[0]) :]), self.dtype)
        self._fill(zip(places, taken, strict=True))
        return taken[:, 0]

    def _fill(self, wanted: Iterable[tuple[Sequence[int], np.ndarray]]) -> None:
        if not self._is_by_rows:  # NumPy saves a few small arrays by columns
            mapped = np.load(self.path, mmap_mode="r", allow_pickle=False)
            for (*outer, first), rows in wanted:
                rows[:] = mapped[tuple(outer)][first : first + len(rows)]
            return
        with open(self.path, "rb", buffering=0) as file:
            for place, rows in wanted:
                file.seek(
                    self._header_bytes + sum(map(operator.mul, place, self._strides, strict=False))
                )
                if file.readinto(rows.data) != rows.nbytes:
                    raise InputError(f"{self.path} was cut short while it was in use")
