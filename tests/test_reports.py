"""Reports as a browser shows them, notebooks' tables, and one policy against another."""

import hashlib
import html
import json
import os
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
    with b.Agent(b.EpsilonGreedy(1), [BOLD, SCRIPT], seed=0, store="shop.db") as agent:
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

    for page, pictures in zip(pages, (3, 3, 2, 1), strict=True):
        assert BOLD in page["text"]
        assert (page["injected"], page["fetched"], page["overflow"]) == (0, 0, 0)
        assert [width > 100 for width in page["pictures"]] == [True] * pictures
    assert solve["cells"][7:13] == [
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


def test_the_answer_is_a_plain_sentence(tmp_path):
    mdp = st.load(MACHINE, start="new")
    best, today = st.solve(mdp, 0.95), st.evaluate(mdp, ROOT / "examples" / "current.csv", 0.95)
    for found, words in [
        (best.against(today), "is 1,477.86 (from new), proven to within"),
        (
            best.against(today),
            "476.996 (47.7%) better than under the other policy, which differs in 2",
        ),
        (
            today.against(best),
            "476.996 (32.3%) worse than under the other policy, which differs in 2",
        ),
    ]:
        assert words in found._page().answer
    best.report(tmp_path / "report.html")
    assert "1,477.86" in (tmp_path / "report.html").read_text("utf-8")


def test_a_policy_that_ties_in_q_but_never_arrives_is_to_be_changed():
    table = {"state": 0, "action": ["wait", "go"], "next_state": [0, 1], "reward": [0, 1]}
    mdp = st.MDP.from_table(table)
    assert st.solve(mdp, 1).against(st.evaluate(mdp, {0: "wait"}, 1)).differs.tolist() == [
        True,
        False,
    ]


def test_a_sheet_can_be_named_and_its_workbook_is_not_overwritten(command, tmp_path):
    workbook(book := tmp_path / "fleet.xlsx", 0.6)
    line = "solve", f"{book}#Model", "--discount", 0.95, "--against", f"{book}#Today"
    assert "547.376150" in command(*line).out
    assert "would overwrite" in command(*line, "--out", book).err


def test_a_contextual_agent_names_no_best_arm():
    """The arm that gets the better customers has the higher mean, and is the worse one."""
    rng, agent = np.random.default_rng(0), b.Agent(b.LinThompson(), ["a", "b"], seed=0)
    for keen in rng.random(2000) < 0.15:
        decision = agent.choose({"keen": keen})
        chance = ({"a": 0.6, "b": 0.4} if keen else {"a": 0.02, "b": 0.2})[decision.arm]
        agent.reward(decision.id, rng.random() < chance)
    assert agent.status()["mean"].arg_max() == 0
    assert agent.status()["chance_best"].to_list() == [None, None]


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
        assert found.differs.tolist() == (solution.choices != 1).tolist()


def test_only_like_is_compared_with_like():
    mdp = st.load(MACHINE)
    for other, cause in [
        (st.evaluate(mdp, "uniform", 0.5), "differ in their discount"),
        (st.evaluate(mdp, "uniform", 0.9, start="new"), "differ in their start"),
        (st.solve(st.examples.forest(), 0.9), "of one model"),
        ("uniform", "two solutions of an MDP"),
    ]:
        with pytest.raises(st.InputError, match=cause):
            st.solve(mdp, 0.9).against(other)
