"""Imports point down the layers, and cost nothing until they are needed."""

import ast
import subprocess
import sys
from functools import cached_property
from importlib import import_module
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


def test_editors_see_every_lazy_name():
    tree = ast.parse((PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    typed = next(node for node in tree.body if isinstance(node, ast.If)).body
    homes = {alias.name: line.module for line in typed for alias in line.names}
    assert sorted(homes) == sorted(st.__all__)
    for name, home in homes.items():
        assert getattr(import_module(home), name) is getattr(st, name)


def test_the_version_is_that_of_the_changelog(command):
    assert command("--version") == (0, f"steersman {st.__version__}\n", "")
    assert f"## {st.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
