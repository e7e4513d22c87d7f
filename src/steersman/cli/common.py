"""What the verbs share."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from steersman.core.errors import printable

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(help="One seed gives one result.")]
Encoding = Annotated[
    str | None, Option(help="Of tables in text that is not Unicode, such as gbk or shift_jis.")
]
Out = Annotated[
    Path | None, Option(help="Write it all to a .csv, .tsv, .xlsx, .parquet or .json file.")
]
Plot = Annotated[Path | None, Option(help="Draw into a .png, .svg or .pdf file.")]
Report = Annotated[Path | None, Option(help="Write a self-contained .html page, to hand on.")]


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)
