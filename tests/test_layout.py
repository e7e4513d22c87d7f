"""Imports point down the layers, and cost nothing until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import steersman as st

PACKAGE = Path(st.__file__).parent
LAYERS = [
    ["core"],
    ["models"],
    ["planning", "formats"],
    ["learning", "bandits"],
    ["views"],
    ["cli"],
]
HEIGHT = {folder: height for height, row in enumerate(LAYERS) for folder in row}


def wrong_imports(source, folder):
    """Lines that import from above or beside, other than to delegate in one line."""
    tree = ast.parse(source)
    delegating = {
        function.body[-2]
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and len(function.body) in (2, 3)
        if isinstance(function.body[-1], ast.Return)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            modules = [f"{'steersman' if node.level else node.module}.{a.name}" for a in node.names]
        else:
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, target, *_ in (f"{module}.".split(".") for module in modules):
            height = HEIGHT.get(target, HEIGHT["views"])  # the public names come from up to there
            allowed = package != "steersman" or target == folder or height < HEIGHT[folder]
            if not allowed and node not in delegating:
                yield node.lineno


@pytest.mark.parametrize("path", sorted(PACKAGE.glob("*/**/*.py")), ids=lambda p: p.stem)
def test_imports_point_down(path):
    folder = path.relative_to(PACKAGE).parts[0]
    assert list(wrong_imports(path.read_text(encoding="utf-8"), folder)) == []


@pytest.mark.parametrize(
    "source",
    [
        "from steersman.views import summary",
        "import steersman.formats.files",
        "from steersman import formats",
        "import steersman",
        "from ..views import summary",
        "def f():\n    from steersman.views import summary\n    x = summary\n    return x",
    ],
)
def test_a_wrong_import_is_noticed(source):
    assert list(wrong_imports(source, "planning"))


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from steersman.cli.main import main; main(['solve', '--help']);"
        "assert not {'numpy', 'numba', 'polars', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize("name", st.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert getattr(st, name).__doc__
