"""A log's rows in order, and the windows that can be cut from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ransim_fast import InputError
from ranwm.logs.data.schema import WINDOW_ROWS, Schema

LINES_NAMED = 20


@dataclass(frozen=True, eq=False)
class Log:
    """Rows are ordered by run, then time."""

    schema: Schema
    values: np.ndarray  # (rows, columns); NaN where a cell is empty or wild, or its label unknown
    is_wild: np.ndarray  # (rows, columns)
    first_wild: dict[str, str]  # of each column that has any, in words
    totals: dict[int, np.ndarray]  # of each counter, by its place among the columns
    run: np.ndarray  # (rows,): a place in `run_names`
    run_names: list[str]
    follows: np.ndarray  # (rows,): it is the next report of the row before's run, with no gap
    lines: np.ndarray  # (rows,): each one's line in the file

    def starts(self, rows: int = WINDOW_ROWS) -> np.ndarray:
        """The first rows of all the stretches that are whole: in one run, with no gap or hole."""
        is_whole = ~np.isnan(self.values).any(1)
        breaks = np.r_[0, (~(is_whole[:-1] & is_whole[1:] & self.follows[1:])).cumsum()]
        return np.flatnonzero(breaks[rows - 1 :] == breaks[: max(0, len(breaks) - rows + 1)])

    def window_starts(self, path: Path) -> np.ndarray:
        if len(starts := self.starts()):
            return starts
        raise self.too_short(f"{path} has no {WINDOW_ROWS} rows of one run without a gap")

    def too_short(self, problem: str) -> InputError:
        """With whatever breaks the rows into stretches."""
        causes = [f"{n:,} rows have no usable {name}" for name, n in self.empty_cells().items()]
        causes += [
            f"{own['count']:,} cells of {name} are left out, such as {self.first_wild[name]}"
            for name, own in self.wild_values().items()
        ]
        if (runs := len(self.run_names)) > 1:
            causes.append(f"its {len(self.values):,} rows are in {runs:,} runs")
        if gaps := int((~self.follows).sum()) - runs:
            causes.append(f"it has {gaps:,} gaps, and a higher --gap-steps allows longer steps")
        return InputError("; ".join([problem, *causes]))

    def empty_cells(self) -> dict[str, int]:
        counts = (np.isnan(self.values) & ~self.is_wild).sum(0).tolist()
        return {
            c.name: count for c, count in zip(self.schema.columns, counts, strict=True) if count
        }

    def wild_values(self) -> dict[str, dict[str, int | list[int]]]:
        """For each column that has any, their count and the first of their lines."""
        return {
            column.name: {"count": len(lines), "lines": np.sort(lines)[:LINES_NAMED].tolist()}
            for column, is_wild in zip(self.schema.columns, self.is_wild.T, strict=True)
            if len(lines := self.lines[is_wild])
        }


def cut(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The windows that begin at `starts`: (..., window rows, columns)."""
    return rows.take(starts[..., None] + np.arange(WINDOW_ROWS), axis=0)
