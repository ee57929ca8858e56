"""The latest report by slice and cell, beside what the scenario says of each."""

import numpy as np

from ranwm.ran.network.kpis import KpiReader

NOISE = 1.25  # by which counters that should agree may differ
JOB_COUNTS = ("arrivals", "on_time", "late", "dropped")
any_of = np.count_nonzero  # several times as quick as `any` on arrays this small


class Readings:
    """Arrays are (slices, cells) or (cells,). Totals count over the report, and may be NaN."""

    def __init__(self, reader: KpiReader) -> None:
        self.scenario = scenario = reader.scenario
        self.slices, items = list(scenario.slices), scenario.slices.values()

        def of_each(values: list[float]) -> np.ndarray:
            return np.array(values)[:, None].repeat(scenario.cells, 1)

        self.is_buffer = of_each([item.kind == "full_buffer" for item in items])
        self.job_mbit = of_each([item.size_mbit for item in items])
        self.usual_mbit_per_s = of_each([item.load * item.nominal_mbit_per_s for item in items])
        self.usual_sessions = of_each([item.users or item.mean_sessions for item in items])
        self.session_mbit_per_s = self.job_mbit * of_each([item.sender_rate_hz for item in items])
        deadlines_s = of_each([item.deadline_s for item in items])
        self.drop_s = deadlines_s * scenario.network.drop_after_deadlines
        self.mbit_names = [
            f"{name}.served_mbit" if item.kind == "full_buffer" else f"{name}.arrived_mbit"
            for name, item in scenario.slices.items()
        ]

        self.columns = at = {name: np.arange(reader.width)[c] for name, c in reader.columns.items()}
        own = [f"{{}}.{field}" for field in (*JOB_COUNTS, "queue_mbit", "hol_delay_s", "sessions")]
        by_slice = [[form.format(s) for s in self.slices] for form in (*own, "effective.{}_share")]
        self.slice_columns = np.array(
            [[at[n] for n in row] for row in (self.mbit_names, *by_slice)]
        )
        self._radio_columns = np.array([at["utilization"], at["spectral_efficiency"]])
        measured = ("jobs", "Mbit", "s", "share", "bit/s/Hz")
        fields = [field for field in scenario.layout.cell_fields if field.likelihood]
        self.measured_columns = np.array([at[f.name] for f in fields if f.unit in measured])

    def take(self, row: np.ndarray, period_s: float) -> None:
        own, radio = row[self.slice_columns], self.scenario.radio
        own[:5] *= period_s
        self.period_s, self.mbit, self.arrivals, self.outcomes = period_s, own[0], own[1], own[2:5]
        self.queue, self.age_s, self.sessions, self.share = own[5], own[6], own[7], own[8]
        self.utilization, efficiency = row[self._radio_columns]
        self.efficiency = np.where(efficiency > 0, efficiency, radio.nominal_efficiency)
        self.carrier_mbit = self.efficiency * (radio.bandwidth_mhz * period_s)

    def in_cells(self, where: np.ndarray, message: str) -> str:
        cells = np.flatnonzero(where).tolist()
        listed = ", ".join(map(str, cells[:5])) + (f" and {len(cells) - 5} more" * (len(cells) > 5))
        return f"in cell{'s' * (len(cells) > 1)} {listed}, {message}"
