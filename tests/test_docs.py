"""The examples in the manual run, and print what it says."""

import doctest
import re
import shlex
import shutil

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES.remove(ROOT / "docs" / "tutorial.zh.md")  # whose code is that of the English one
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@each_page
def test_every_block(page, command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, runner = {}, doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for language, code in blocks(page):
        if language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        elif language == "python":
            exec(code, {})
        elif language == "console":
            for part in code.split("$ steersman ")[1:]:
                line, _, shown = part.partition("\n")
                status, out, err = command(*shlex.split(line))
                assert status == 0, err
                assert doctest.OutputChecker().check_output(shown, out, doctest.ELLIPSIS), out
        else:  # the README's first commands, which are those that set up and run these tests
            assert (page.name, language) == ("README.md", "sh")
    for _, code in blocks(page):
        for written in re.findall(r"[\w.-]+\.(?:png|html)", code):
            assert (tmp_path / written).stat().st_size > 5000


def test_the_tutorials_share_their_code():
    assert blocks(ROOT / "docs" / "tutorial.md") == blocks(ROOT / "docs" / "tutorial.zh.md") != []


def test_each_textbook_figure_takes_ten_lines_or_fewer():
    assert [len(code.splitlines()) <= 10 for _, code in blocks(ROOT / "docs" / "figures.md")] == [
        True
    ] * 4


@each_page
def test_links(page):
    for target, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
        if heading:
            titles = re.findall(
                r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE
            )
            assert heading in [title.lower().replace(" ", "-") for title in titles]
