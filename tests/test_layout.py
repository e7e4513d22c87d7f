"""Imports point down the layers, and cost nothing until they are needed."""

import ast
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from types import FunctionType

import pytest
from conftest import ROOT

import steersman as st
from steersman.core.estimates import Estimate
from steersman.learning.learnt import Learnt
from steersman.learning.markov import MarkovTest
from steersman.learning.prediction import Prediction
from steersman.models.policy import StepPolicy
from steersman.planning.average import Average
from steersman.planning.chains import Chain
from steersman.planning.contrast import Contrast
from steersman.planning.horizon import Staged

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
    """Lines that import from above or beside, other than lazily and to delegate in one line."""
    tree = ast.parse(source)
    working = {
        name.id
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        if len(function.body) > 1 + bool(ast.get_docstring(function))
        for statement in function.body
        for name in ast.walk(statement)
        if isinstance(name, ast.Name)
    }
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        home = "steersman" if getattr(node, "level", 0) else getattr(node, "module", None)
        for alias in node.names:
            package, target, *_ = f"{f'{home}.' if home else ''}{alias.name}.".split(".")
            height = HEIGHT.get(target, HEIGHT["views"])  # the public names come from up to there
            below = package != "steersman" or target == folder or height < HEIGHT[folder]
            if not (below or (node.is_lazy and (alias.asname or alias.name) not in working)):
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
        "lazy from steersman.views import summary\ndef f():\n    x = summary\n    return x",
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


PUBLIC = [
    getattr(module, name) for module in (st, st.bandits, st.examples) for name in module.__all__
]
RESULTS = [Average, Chain, Contrast, Estimate, Learnt, MarkovTest, Prediction, Staged, StepPolicy]


@pytest.mark.parametrize("thing", PUBLIC + RESULTS, ids=lambda thing: thing.__name__)
def test_every_public_name_has_a_docstring(thing):
    assert not thing.__doc__.startswith(f"{thing.__name__}(")  # as a dataclass would make one up
    ours = [vars(cls) for cls in getattr(thing, "__mro__", ()) if "steersman" in cls.__module__]
    for name in {name for members in ours for name in members if name[0] != "_"}:
        members = [members[name] for members in ours if name in members]
        if isinstance(members[0], FunctionType | property | cached_property | classmethod):
            assert any(member.__doc__ for member in members), name


def test_a_solve_loads_no_library_for_tables_or_plots():
    code = (
        "import sys, steersman as st; print(st.solve(st.examples.gridworld(), 0.9));"
        "assert not {'polars', 'matplotlib', 'networkx', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_the_version_is_that_of_the_changelog(command):
    assert command("--version") == (0, f"steersman {st.__version__}\n", "")
    assert f"## {st.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
