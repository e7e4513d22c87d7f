"""Reports as a browser shows them, notebooks' tables, and one policy against another."""

import hashlib
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import xlsxwriter
from conftest import ROOT, needs
from numpy.testing import assert_allclose

import steersman as st
from steersman import bandits as b

MACHINE = ROOT / "examples" / "machine.csv"
BOLD, SCRIPT = "<b>x</b>", "</td><script>document.title='ran'</script>"
VIEWER = """<body><script>
window.onload = () => document.body.append("FOUND" + JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    text: page.body.innerText,
    cells: [...page.querySelectorAll(".rows td")].map(cell => cell.textContent),
    injected: page.querySelectorAll("b, script").length,
    pictures: [...page.images].map(image => image.naturalWidth),
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }))) + "FOUND")
</script>"""


def in_a_browser(folder, pages):
    frames = "".join(f'<iframe src="{page}" width="420"></iframe>' for page in pages)
    (viewer := folder / "viewer.html").write_text(VIEWER + frames)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    args = [needs(shutil.which("chromium"), "Chromium"), *(f"--{flag}" for flag in flags.split())]
    args += [f"--user-data-dir={folder / 'profile'}", viewer.as_uri()]
    shown = subprocess.run(args, capture_output=True, encoding="utf-8", timeout=90, check=True)
    return json.loads(html.unescape(shown.stdout.split("FOUND")[-2]))


def workbook(path, chance):
    rows = [line.split(",") for line in MACHINE.read_text().splitlines()]
    rows[3][3] = chance
    names = {"worn": BOLD, "scrapped": SCRIPT}
    today = [["State", "Action"], ["worn", "run"], ["failing", "replace"]]
    with xlsxwriter.Workbook(path) as book:
        for title, lines in ("Model", [["Our machines"], [], *rows]), ("Today", today):
            sheet = book.add_worksheet(title)
            for number, line in enumerate(lines):
                sheet.write_row(number, 0, [names.get(cell, cell) for cell in line])


def test_reports_in_a_browser(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solving = "solve", "fleet.xlsx", "--discount", 0.95, "--against", "fleet.xlsx"
    workbook("fleet.xlsx", 0.5)
    code, _, err = command(*solving, "--report", "0.html")
    assert (code, (tmp_path / "0.html").exists()) == (2, False)
    assert (
        f"sheet 'Model', row 6: state '{BOLD}', action 'run': the probabilities sum to 0.9" in err
    )
    workbook("fleet.xlsx", 0.6)
    (tmp_path / "study.toml").write_text(f"policies = {{'{BOLD}' = 'ucb(c=3)'}}\nruns = 5")
    with b.Agent(b.EpsilonGreedy(1), [BOLD, SCRIPT], store="shop.db") as agent:
        for visit in range(20):
            agent.reward(agent.choose().id, visit % 2)
    jobs = (
        solving,
        ["compare", "study.toml"],
        ["live", "status", "shop.db"],
        ["assess", "shop.db", "--target", BOLD],
    )
    for number, job in enumerate(jobs):
        assert command(*job, "--report", f"{number}.html").code == 0
    solve, compare, status, assess = pages = in_a_browser(tmp_path, [f"{n}.html" for n in range(4)])

    for page, pictures in zip(pages, (3, 3, 1, 1), strict=True):
        assert BOLD in page["text"]
        assert (page["injected"], page["fetched"], page["overflow"]) == (0, 0, 0)
        assert [width > 100 for width in page["pictures"]] == [True] * pictures
    assert solve["cells"][6:12] == [
        BOLD,
        "1340.458015",
        "service",
        "737.937012",
        "run",
        "602.521003",
    ]
    assert hashlib.sha256((tmp_path / "fleet.xlsx").read_bytes()).hexdigest() in solve["text"]
    assert "steersman solve fleet.xlsx --discount 0.95 --against fleet.xlsx" in solve["text"]
    assert "UCB(c=3" in compare["text"]
    assert SCRIPT in status["cells"]
    assert "cannot be trusted" in assess["text"]


def test_the_margin_of_a_reports_answer_covers_its_rounding(tmp_path):
    st.solve(st.MRP([[1]], [1]), 0.7).report(page := tmp_path / "report.html")
    value, margin = map(float, re.search(r"is (\S+) ± (\S+)", page.read_text("utf-8")).groups())
    assert 0 < abs(value - 10 / 3) <= margin < 1e-5


@pytest.mark.parametrize(
    ("name", "cause"),
    [("model.csv", "overwrite the model"), ("x.pdf", ".html"), ("no/x.html", "no folder")],
)
def test_a_bad_name_for_a_report_costs_no_work(command, write, name, cause):
    model = write(MACHINE.read_text())
    code, out, err = command("solve", model, "--discount", 0.9, "--report", model.parent / name)
    assert (code, out, cause in err) == (2, "", True)


def test_a_notebook_shows_a_short_table_in_which_names_are_text():
    names = [BOLD, "$1 or $2", *range(998)]
    shown = st.solve(st.MRP(np.eye(1000), np.ones(1000), states=names), 0.5)._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in shown
    assert "<code>$1 or $2</code>" in shown
    assert "992 more states" in shown
    assert shown.count("<tr>") < 20


def test_the_improvement_on_a_policy_is_that_of_the_linear_equations():
    P, R = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], np.array([[5, 10], [-1, 2]])
    mdp = st.MDP.from_arrays(P, R, "action-first")

    def exact(policy):
        chain = np.array([P[a][s] for s, a in enumerate(policy)])
        return np.linalg.solve(np.eye(2) - 0.9 * chain, R[[0, 1], policy])

    every = [exact([a, c]) for a in (0, 1) for c in (0, 1)]
    for minimize, best in (False, np.max(every, 0)), (True, np.min(every, 0)):
        solution = st.solve(mdp, 0.9, minimize=minimize)
        found = solution.against(st.evaluate(mdp, [1, 1], 0.9, minimize=minimize))
        assert_allclose(found.improvements, abs(best - exact([1, 1])), 0, found.error_bound + 1e-13)
        assert found.start_improvement == pytest.approx(found.to_frame()["improvement"].mean())
        assert found.to_change.tolist() == (solution.choices != 1).tolist()


def test_only_like_is_compared_with_like():
    mdp = st.load(MACHINE)
    for other, cause in [
        (st.evaluate(mdp, "uniform", 0.5), "differ in their discount"),
        (st.evaluate(mdp, "uniform", 0.9, start="new"), "one reward and start"),
        (st.solve(st.examples.forest(), 0.9), "of one model"),
        ("uniform", "two solutions of an MDP"),
    ]:
        with pytest.raises(st.InputError, match=cause):
            st.solve(mdp, 0.9).against(other)
