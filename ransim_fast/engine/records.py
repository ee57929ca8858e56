"""The record arrays that a simulator hands out."""

import numpy as np

OUTCOMES = ("on_time", "late", "dropped")

JOB_RECORD = np.dtype(
    [
        ("arrival_s", "f8"),  # since the end of warm-up
        ("radio_s", "f4"),  # queueing and sending
        ("gpu_s", "f4"),  # queueing, computing and the round trip
        ("mbit", "f4"),
        ("spectral_efficiency", "f4"),  # of its user, when it left the radio
        ("episode", "i4"),
        ("cell", "i2"),
        ("slice", "i1"),
        ("outcome", "i1"),  # an index into OUTCOMES
        ("offloaded", "?"),
    ],
    align=True,
)

ARRIVAL_RECORD = np.dtype(
    [("arrival_s", "f8"), ("mbit", "f4"), ("slot", "i4"), ("cell", "i2"), ("slice", "i1")]
)

USER_RECORD = np.dtype(
    [
        ("slot", "i4"),
        ("x_m", "f4"),
        ("y_m", "f4"),
        ("cell", "i2"),
        ("slice", "i1"),
        ("snr_db", "f4"),
    ]
)
