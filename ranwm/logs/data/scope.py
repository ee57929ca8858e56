"""Reads one user's KPI file in SCOPE's format, which ColO-RAN, COMMAG and TRACTOR share."""

from pathlib import Path

import numpy as np
import polars as pl

from ransim_fast.inputs import tables

PATTERN = "*_metrics.csv"
TIME = "Timestamp"
STALE_AFTER_S = 3600
NEEDED = {
    "slice_id": "slice_id",
    "slice_prb": "slice_prb",
    "scheduling_policy": "scheduling_policy",
    "dl_buffer [bytes]": "dl_buffer_bytes",
    "tx_brate downlink [Mbps]": "dl_mbps",
}
OPTIONAL = {
    "tx_pkts downlink": "dl_packets",
    "tx_errors downlink (%)": "dl_errors_percent",
    "ul_buffer [bytes]": "ul_buffer_bytes",
    "rx_brate uplink [Mbps]": "ul_mbps",
    "rx_pkts uplink": "ul_packets",
    "rx_errors uplink (%)": "ul_errors_percent",
} | {
    name: name.lower()
    for name in [
        "num_ues",
        "IMSI",
        "RNTI",
        "slicing_enabled",
        "power_multiplier",
        "dl_mcs",
        "dl_n_samples",
        "dl_cqi",
        "ul_mcs",
        "ul_n_samples",
        "ul_rssi",
        "ul_sinr",
        "phr",
        "sum_requested_prbs",
        "sum_granted_prbs",
        "dl_pmi",
        "dl_ri",
        "ul_n",
        "ul_turbo_iters",
    ]
}
ZERO_IS_NO_SAMPLE = ("dl_mcs", "ul_mcs", "ul_sinr")


def read_scope(path: Path) -> pl.DataFrame:
    """In order of time. `session` counts the breaks of over an hour before each row."""
    table = tables.read_table(path, [TIME, *NEEDED], optional=list(OPTIONAL))
    elapsed_s = tables.times_s(table, TIME)
    first_ms = tables.numbers(table, TIME).min() if tables.is_numeric(table, TIME) else 0
    first_ms *= 1000 if first_ms < tables.times.EPOCH_S[1] else 1
    columns = {
        "time_ms": np.round(first_ms + 1e3 * (elapsed_s - elapsed_s.min())),
        "session": elapsed_s,
    } | {
        short: tables.numbers(table, name) if name in table.columns else np.full(len(table), np.nan)
        for name, short in (NEEDED | OPTIONAL).items()
    }
    return (
        pl.DataFrame(columns, nan_to_null=True)
        .sort("time_ms", maintain_order=True)
        .with_columns(
            (pl.col("session").diff() > STALE_AFTER_S).fill_null(False).cum_sum(),
            pl.col(ZERO_IS_NO_SAMPLE).replace(0, None),
        )
    )
