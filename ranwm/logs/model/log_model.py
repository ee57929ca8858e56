"""The fitted model of a log: each target's forecaster and intervals, and how they are stored."""

from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ranwm.learning.weights import load_weights, save_weights, seeded
from ranwm.logs.data.log import Log
from ranwm.logs.data.schema import FORECAST_ROWS, HISTORY_ROWS, WINDOW_ROWS, Schema, plain_label
from ranwm.logs.model.controls import Covered
from ranwm.logs.model.ensemble import Ensemble
from ranwm.logs.model.familiar import UsualLevels, is_out_of_range
from ranwm.logs.model.linear import fit_linear, linear_means
from ranwm.runtime import files, storage

KIND = "model of a log"
REGRESSIONS = "regressions.safetensors"


class Judged(NamedTuple):
    """Forecasts beside the truth, as (windows, rows ahead, targets)."""

    error: np.ndarray
    persistence_error: np.ndarray
    is_covered: np.ndarray  # by the 90% interval; it may be of fewer windows
    is_handed_over: np.ndarray  # (windows, targets): to persistence, or a counter's trend


@dataclass(frozen=True, eq=False)
class LogModel:
    """Windows are (B, rows, columns). A counter's forecast is its rise since the history's end."""

    schema: Schema
    ensemble: Ensemble
    forecasters: list[str]  # for each target: persistence, trend, linear or network
    # (2, rows ahead, targets): from the mean to the ends of the 90% interval
    margins: np.ndarray
    fallback_margins: np.ndarray  # the same for `trend`
    linear: np.ndarray
    usual_levels: UsualLevels

    def forecast(self, windows: np.ndarray) -> np.ndarray:
        """The mean and the ends of its 90% interval: (3, B, rows ahead, targets)."""
        mean, _ = self._means_and_tails(windows, 1)
        ends = self.schema.floored(mean + self.margins[:, None], mean)
        if (has_own := self._has_own_intervals()).any():
            ends = np.where(has_own, self.ensemble.intervals(windows), ends)
        return np.concatenate([mean[None], ends])

    def judge(self, windows: np.ndarray, every: int = 1) -> Judged:
        """Intervals are checked on every few windows. Unfamiliar histories go to the fallback."""
        mean, tails = self._means_and_tails(windows, every)
        truth = truth_of(self.schema, windows)
        error, persistence_error = mean - truth, persistence(self.schema, windows) - truth
        is_covered = np.where(
            self._has_own_intervals(),
            tails >= self.ensemble.tails.numpy(),
            is_within(self.margins, error[::every]),
        )
        # One odd row may be a spike, which the network has learned to see through.
        before, last = self.is_unfamiliar(windows[:, HISTORY_ROWS - 2 : HISTORY_ROWS]).swapaxes(
            0, 1
        )
        is_odd = before & last
        for group in self.ensemble.groups:
            is_odd[:, group] = is_odd[:, group].any(1, keepdims=True)
        is_odd &= np.equal(self.forecasters, "network")
        if is_odd.any():
            error = np.where(is_odd[:, None], trend(self.schema, windows) - truth, error)
            is_near = is_within(self.fallback_margins, error[::every])
            is_covered = np.where(is_odd[::every, None], is_near, is_covered)
        return Judged(error, persistence_error, is_covered, is_odd)

    def is_unfamiliar(self, rows: np.ndarray) -> np.ndarray:
        """(..., targets): unlike any row that the model learned from."""
        found = is_out_of_range(self.schema, rows)[..., : len(self.forecasters)]
        return found | self.usual_levels.is_unusual(self.schema, rows)

    def _has_own_intervals(self) -> np.ndarray:
        return has_own_intervals(self.schema, self.forecasters)

    def _means_and_tails(self, windows: np.ndarray, every: int) -> tuple[np.ndarray, np.ndarray]:
        means, tails = simple_means(self.schema, windows), np.zeros(1)
        if "linear" in self.forecasters:
            found = linear_means(self.schema, self.linear, windows)
            means["linear"] = self.schema.accumulated(found)
        if "network" in self.forecasters:
            found, tails = self.ensemble.means_and_tails(windows, every)
            means["network"] = self.schema.accumulated(found)
        return picked(means, self.forecasters), tails

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the weights, and returns what belongs in the manifest."""
        save_weights(folder, self.ensemble)
        arrays = self.usual_levels._asdict() | {
            name: getattr(self, name) for name in ("margins", "fallback_margins", "linear")
        }
        with files.atomic(folder / REGRESSIONS) as file:
            file.write(save({name: np.ascontiguousarray(own) for name, own in arrays.items()}))
        return {
            "schema": msgspec.to_builtins(self.schema),
            "groups": self.ensemble.groups,
            "members": self.ensemble.members,
            "forecasters": self.forecasters,
        }


def load_model(folder: Path) -> tuple[LogModel, Covered]:
    with storage.opened(folder := Path(folder), KIND) as manifest:
        schema = msgspec.convert(manifest["schema"], Schema)
        ensemble = seeded(lambda: Ensemble(schema, manifest["groups"], manifest["members"]))
        load_weights(folder, ensemble)
        if "forecasters" not in manifest:
            return _migrated(schema, ensemble, manifest), Covered(manifest["settings"], _changes)
        try:
            arrays = load((folder / REGRESSIONS).read_bytes())
        except SafetensorError:
            raise ValueError(f"{REGRESSIONS} is cut short") from None
        usual = UsualLevels(*(arrays.pop(name) for name in UsualLevels._fields))
        model = LogModel(schema, ensemble, manifest["forecasters"], usual_levels=usual, **arrays)
        changes = manifest["changes"]
        return model, Covered(manifest["settings"], lambda _: changes)


def _migrated(schema: Schema, ensemble: Ensemble, manifest: dict[str, Any]) -> LogModel:
    """0.2.0 stored only networks. Its scores show where persistence does better, and how well."""
    columns = tuple(replace(c, labels=tuple(map(plain_label, c.labels))) for c in schema.columns)
    schema = replace(schema, columns=columns)
    scores = [manifest["validation"]["targets"][column.name] for column in schema.targets]
    names = ["network" if s["rmse"] <= s["persistence_rmse"] else "persistence" for s in scores]
    deviations = np.transpose([own["persistence_rmse_by_row"] for own in scores])
    margins = NormalDist().inv_cdf(0.95) * np.stack([-deviations, deviations])
    # Its regressions are unknown, so no level is unusual and no effect is known to be slight.
    window = np.zeros((1, WINDOW_ROWS, len(columns)))
    linear = np.nan * fit_linear(schema, window, [np.ones(1, bool)])[0]
    usual = UsualLevels(*(np.nan * own for own in UsualLevels.fit(schema, window[0])))
    return LogModel(schema, ensemble, names, margins, margins, linear, usual)


def _changes(log: Log) -> dict[str, list[list[float]]]:
    """0.2.0 stored none. Any may be made, unless this log has the control differ only by run."""
    seen = {}
    for column, values in zip(log.schema.columns, log.values.T, strict=True):
        moves = (np.abs(np.diff(values))[np.diff(log.run) == 0] > 0).any()
        every = [*map(float, range(len(column.labels)))] or [-np.inf, np.inf]
        seen[column.name] = [] if np.nanstd(values) and not moves else [every]
    return seen


def truth_of(schema: Schema, windows: np.ndarray) -> np.ndarray:
    return schema.accumulated(windows[:, HISTORY_ROWS:, : len(schema.targets)])


def persistence(schema: Schema, windows: np.ndarray) -> np.ndarray:
    """The last row again, so that a counter does not rise."""
    last = windows[:, HISTORY_ROWS - 1, None, : len(schema.targets)]
    return (last * [not column.is_counter for column in schema.targets]).repeat(FORECAST_ROWS, 1)


def trend(schema: Schema, windows: np.ndarray) -> np.ndarray:
    """As persistence, but a counter goes on rising as in the last row."""
    last = windows[:, HISTORY_ROWS - 1, None, : len(schema.targets)]
    return schema.accumulated(last.repeat(FORECAST_ROWS, 1))


def simple_means(schema: Schema, windows: np.ndarray) -> dict[str, np.ndarray]:
    return {"persistence": persistence(schema, windows), "trend": trend(schema, windows)}


def picked(by_forecaster: dict[str, np.ndarray], forecasters: list[str]) -> np.ndarray:
    return np.stack([by_forecaster[name][..., k] for k, name in enumerate(forecasters)], axis=-1)


def has_own_intervals(schema: Schema, forecasters: list[str]) -> np.ndarray:
    """A network gives each row's distribution, but not that of a counter's sum of rows."""
    return np.equal(forecasters, "network") & [not column.is_counter for column in schema.targets]


def is_within(margins: np.ndarray, error: np.ndarray) -> np.ndarray:
    low, high = margins
    return (low <= -error) & (-error <= high)
