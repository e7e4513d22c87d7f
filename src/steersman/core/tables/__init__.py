"""The one reader of tables: frames, and CSV, TSV, Excel and Parquet files as people save them."""

from steersman.core.tables.header import OTHERS, Column, Header, Schema, Titles
from steersman.core.tables.sources import read_table, read_tables
from steersman.core.tables.table import Table

__all__ = ["OTHERS", "Column", "Header", "Schema", "Table", "Titles", "read_table", "read_tables"]
