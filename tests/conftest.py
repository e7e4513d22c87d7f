import io
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from xlsxwriter import Workbook

from steersman.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["MPLBACKEND"] = "agg"

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def needs(found, what):
    """Skips a test where a program is missing, but never in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes as a file, and returns its path."""

    def save(content, name="model.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def workbook(merged=(), **sheets):
    """The bytes of an Excel file with these rows in each sheet, and ranges such as "A2:A3"."""
    stream = io.BytesIO()
    with Workbook(stream, {"default_date_format": "d-mmm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for cells in merged:
                sheet.merge_range(cells, None)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()


def described(model):
    """All that a model says, by the text of its names and in no order."""
    frame = model.to_frame()
    names = [name for name in ("state", "action", "next_state") if name in frame.columns]
    rows = frame.cast(dict.fromkeys(names, str)).rows()
    rounded = (tuple(round(x, 12) if isinstance(x, float) else x for x in row) for row in rows)
    return frame.columns, sorted(rounded, key=repr)


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch):
    monkeypatch.setattr("steersman.core.progress.QUIET_SECONDS", 1e9)

    def run(*args):
        return Run(main([str(arg) for arg in args]), *capsys.readouterr())

    return run
