"""Inputs and output heads, both built from the field table."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ransim_fast.fields import CLOUD_FIELDS, CLOUD_NAMES, Field, Layout
from ransim_fast.scenario import STUDY_CELLS
from ranwm.learning.distributions import RAW, Distribution, Families
from ranwm.learning.scales import LOG_GAIN, Scales
from ranwm.ran.control.familiarity import InputRange

# Familiar inputs: counts and stocks up to so many times their root mean square in training, and
# levels and commands within so many standard deviations of their mean.
TRAFFIC_TIMES, OUTCOME_TIMES = 20.0, 50.0
LEVEL_SDS, COMMAND_SDS = 7.0, 30.0
PEAK_TIMES = 1.25


def entity_fields(layout: Layout) -> tuple[Field, ...]:
    return (*layout.cell_fields, *CLOUD_FIELDS)


def by_cell(layout: Layout, rows: Tensor) -> Tensor:
    """(..., width) as (..., cells, entity fields): every cell carries a copy of the cloud's."""
    cells, cloud = layout.split(rows)
    return torch.cat([cells, cloud.unsqueeze(-2).expand(*cells.shape[:-1], -1)], dim=-1)


@cache
def growth(fields: tuple[Field, ...], cells: int) -> Tensor:
    """A count over the whole network grows with the number of cells; other fields do not."""
    grows = [field.name in CLOUD_NAMES and field.likelihood == "count" for field in fields]
    with torch.inference_mode(False):
        return torch.tensor([cells / STUDY_CELLS if flag else 1.0 for flag in grows], device="cpu")


class CellScales(Scales):
    """For (..., cells, entity fields), with any number of cells."""

    peak: Tensor  # the most in any training data, where the manifest says; later data keeps `scale`

    def __init__(self, fields: tuple[Field, ...]) -> None:
        super().__init__(fields)
        self.register_buffer("peak", torch.zeros(len(fields)), persistent=False)

    def fit_cells(self, samples: Iterable[Tensor]) -> None:
        self.fit(
            torch.cat([(x / growth(self.fields, x.shape[-2])).flatten(0, -2) for x in samples])
        )

    def note_peaks(self, layout: Layout, observations: np.ndarray) -> None:
        most = by_cell(layout, torch.tensor(observations.max((0, 1)))).amax(0)
        self.peak = torch.maximum(self.peak, most / growth(self.fields, layout.cells))

    def for_cells(self, cells: int) -> Tensor:
        return self.scale * growth(self.fields, cells).to(self.scale.device)

    def scale_for(self, x: Tensor) -> Tensor:
        return self.for_cells(x.shape[-2])

    def input_range(self, layout: Layout) -> InputRange:
        """What lies well past anything in the training data, judged by each field's usual size."""
        scale = self.for_cells(layout.cells)
        times = torch.tensor([TRAFFIC_TIMES if f.exogenous else OUTCOME_TIMES for f in self.fields])
        sds = torch.tensor([LEVEL_SDS if f.likelihood else COMMAND_SDS for f in self.fields])
        low = torch.where(self.skewed, -1e-3, self.centre - sds * self.spread)
        high = torch.where(self.skewed, times, self.centre + sds * self.spread)
        high = torch.maximum(high, PEAK_TIMES * self.peak / self.scale)
        usual = torch.where(self.skewed, self.centre.expm1() / LOG_GAIN, self.centre)

        def row(relative: Tensor) -> np.ndarray:
            cell, cloud = np.split((relative * scale).numpy(), [len(layout.cell_fields)])
            return np.concatenate([np.tile(cell, layout.cells), cloud])

        return InputRange(layout, row(low), row(high), row(usual))


class Heads:
    """Distributions over some target fields, from raw outputs shaped (..., RAW, fields)."""

    def __init__(self, scales: CellScales, fields: Iterable[Field], families: Families) -> None:
        self.scales, self.families = scales, families
        self.fields = sorted(fields, key=lambda field: field.likelihood or "")
        self.place = {field.name: index for index, field in enumerate(self.fields)}
        self.source = torch.tensor([scales.fields.index(field) for field in self.fields])

    def __len__(self) -> int:
        return len(self.fields)

    @cached_property
    def _runs(self) -> dict[str | None, int]:
        return {key: len(list(run)) for key, run in groupby(f.likelihood for f in self.fields)}

    def scale(self, cells: int) -> Tensor:
        return self.scales.for_cells(cells)[self.source]

    def loss(self, raw: Tensor, observed: Tensor, weights: Tensor | None = None) -> Tensor:
        """Mean negative log-likelihood of `observed` (..., cells, entity fields)."""
        cells, sizes = observed.shape[-2], list(self._runs.values())
        parts = [*raw.unbind(-2), self.scale(cells), observed[..., self.source]]
        runs = zip(*(part.split(sizes, dim=-1) for part in parts), strict=True)
        total = raw.new_zeros(())
        for key, run in zip(self._runs, runs, strict=True):
            *parameters, values = (part.contiguous() for part in run)
            each = self.families[key](*parameters).log_likelihood(values)
            total = total + (each if weights is None else each * weights).sum()
        return -total * RAW / raw.numel()

    def distribution(self, name: str, raw: Tensor, cells: int) -> Distribution:
        """One field's, from its own raw outputs (..., cells, RAW)."""
        if name in CLOUD_NAMES:
            raw = raw.mean(-2, keepdim=True)
        index = self.place[name]
        first, second, third = raw.unbind(-1)
        family = self.families[self.fields[index].likelihood]
        return family(first, second, third, self.scale(cells)[index])


class HeadForecast:
    """The `Forecast` and `Distributions` protocols over a model's raw outputs."""

    def __init__(
        self,
        heads: Heads,
        raw_of: Callable[[str], Tensor],
        cells: int,
        means: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`raw_of(field)` is (members, episodes, plans, steps, cells, RAW)."""
        self._heads, self._raw_of, self._cells, self._means = heads, raw_of, cells, means or {}

    def mean(self, field: str) -> np.ndarray:
        if field in self._means:
            return self._means[field]
        with torch.inference_mode():
            return self._distribution(field, self._raw_of(field)).mean().numpy()

    @torch.inference_mode()
    def sample(self, field: str, count: int, rng: np.random.Generator) -> np.ndarray:
        raw = self._raw_of(field)
        return self._distribution(field, raw[torch.arange(count) % len(raw)]).sample(rng)

    @torch.inference_mode()
    def log_likelihood(self, field: str, values: np.ndarray) -> np.ndarray:
        distribution = self._distribution(field, self._raw_of(field))
        by_member = distribution.log_likelihood(torch.tensor(values, dtype=torch.float32))
        return by_member.logsumexp(0).numpy() - np.log(len(by_member))

    def _distribution(self, field: str, raw: Tensor) -> Distribution:
        return self._heads.distribution(field, raw, self._cells)
