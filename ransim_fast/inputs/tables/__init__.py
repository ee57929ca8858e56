"""Users' CSV and Parquet tables, as people save them. What is ambiguous is refused by line."""

from ransim_fast.inputs.tables.layout import NoRows
from ransim_fast.inputs.tables.numbers import is_numeric, numbers
from ransim_fast.inputs.tables.reading import Table, column_names, key_of, read_table
from ransim_fast.inputs.tables.times import (
    UNITS_PER_S,
    TimeUnit,
    read_gaps,
    read_times,
    times_s,
    words_of,
)

__all__ = [
    "UNITS_PER_S",
    "NoRows",
    "Table",
    "TimeUnit",
    "column_names",
    "is_numeric",
    "key_of",
    "numbers",
    "read_gaps",
    "read_table",
    "read_times",
    "times_s",
    "words_of",
]
