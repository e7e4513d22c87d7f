"""The one reader of tables: frames, and CSV, TSV, Excel and Parquet files as people save them."""

from steersman.core.tables.header import OTHERS, Column
from steersman.core.tables.table import Table, read_table

__all__ = ["OTHERS", "Column", "Table", "read_table"]
