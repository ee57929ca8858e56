"""Users' CSV and Parquet tables, as people save them. What is ambiguous is refused by line."""

from ransim_fast.tables.numbers import is_numeric, numbers
from ransim_fast.tables.reading import Table, key_of, read_table
from ransim_fast.tables.times import times_s

__all__ = ["Table", "is_numeric", "key_of", "numbers", "read_table", "times_s"]
