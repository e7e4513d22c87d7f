"""The examples in the manual run, and print what it says."""

import doctest
import re
import shlex
import shutil

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@each_page
def test_python_examples(page):
    flags = doctest.ELLIPSIS
    result = doctest.testfile(str(page), module_relative=False, optionflags=flags, encoding="utf-8")
    assert result.failed == 0


@each_page
def test_commands(page, command):
    text = page.read_text(encoding="utf-8")
    for line, shown in re.findall(
        r"^\$ steersman (.*)\n((?:(?!```|\$ ).*\n)*)", text, re.MULTILINE
    ):
        code, out, err = command(*shlex.split(line))
        assert code == 0, err
        assert doctest.OutputChecker().check_output(shown, out, doctest.ELLIPSIS), out


@each_page
def test_links(page):
    for target, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
        if heading:
            titles = re.findall(
                r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE
            )
            assert heading in [title.lower().replace(" ", "-") for title in titles]
