"""The one reader of tables: frames, and CSV, TSV, Excel and Parquet files as people save them."""

from steersman.core.tables.header import Column
from steersman.core.tables.table import Table, read_table

__all__ = ["Column", "Table", "read_table"]
