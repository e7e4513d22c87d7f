import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from xlsxwriter import Workbook
lazy import psycopg

import steersman as st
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


@pytest.fixture(scope="session")
def postgres():
    """The URL of a throwaway server, which listens only on a socket in a private folder."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    needs(found[-1], "PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *args):
            line = [Path(found[-1]).with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(line, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync")
        run(
            "pg_ctl",
            "-l",
            f"{folder}/log",
            "-o",
            f"-k {folder} -c listen_addresses=",
            "-w",
            "start",
        )
        try:
            yield f"postgresql://tester@/postgres?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "shop.db")
    url = request.getfixturevalue("postgres")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture
def make():
    made = []
    yield lambda *args, **options: made.append(st.bandits.Agent(*args, **options)) or made[-1]
    for agent in made:
        agent.close()


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=1_800_000_000.0)
    monkeypatch.setattr(
        "steersman.bandits.live.agent.time", SimpleNamespace(time=lambda: now.seconds)
    )
    return now
