import json
import re

import polars as pl
import pytest

from steersman import bandits as b
from steersman.bandits import specs

STUDY = """
environment = "oblivious('rewards.csv')"
runs = 4
[policies]
"=cautious $x^$" = "ucb(c=2)"
_plain = "greedy"
"""


def test_play_is_the_chapters_program(command, tmp_path):
    code, out, _ = command("play", "--epsilon", 0.9, "--seed", 3, "--plot", tmp_path / "run.png")
    run = b.play(b.EpsilonGreedy(0.9), b.Bernoulli(arms=5), seed=3)
    totals = re.findall(r"^total +([\d,]+) +(\d+)", out, re.MULTILINE)
    assert code == 0
    assert totals == [(f"{n:,}", f"{run.rewards[:n].sum():.0f}") for n in range(20, 1001, 20)]
    last = re.findall(r"^ +5 +(\d+) +(\d+)", out, re.MULTILINE)[-1]
    assert last == (f"{sum(run.arms == 4)}", f"{run.rewards[run.arms == 4].sum():.0f}")
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    data = json.loads(command("play", "--epsilon", 0.9, "--seed", 3, "--json").out)
    assert [pull["running_mean"] for pull in data["pulls"]] == run.running_mean.tolist()


def test_compare_from_flags_ranks_the_policies(command):
    flags = "--policy", "greedy", "--policy", "UCB(2)", "--runs", 50, "--seed", 0
    assert re.search(r"^1 +UCB\(2\) .*±.*\n2 +greedy", command("compare", *flags).out, re.MULTILINE)
    best = json.loads(command("compare", *flags, "--json").out)["ranking"][0]
    assert best["regret"] == b.simulate(b.UCB(2), b.Testbed(), runs=50).final_regret.value


def test_compare_from_a_file_writes_curves_and_a_plot(command, write, tmp_path):
    rewards, study = write("a,b\n1,0\n1,0\n1,0\n", "rewards.csv"), write(STUDY, "study.toml")
    out, plot = tmp_path / "curves.csv", tmp_path / "plot.svg"
    code, shown, _ = command("compare", study, "--runs", 9, "--out", out, "--plot", plot)
    assert (code, "9 of 3 pulls" in shown) == (0, True)
    curves = pl.read_csv(out).filter(policy="'=cautious $x^$")
    assert curves["regret"][-1] == pytest.approx(1)
    assert "_plain" in plot.read_text(encoding="utf-8")
    assert "would overwrite" in command("compare", study, "--out", rewards).err


def test_a_sweep_from_flags(command):
    flags = "--policy", "ucb", "--sweep", "c=1,2", "--sweep", "noise=0,1", "--runs", 2, "--json"
    rows = json.loads(command("compare", *flags).out)["ranking"]
    assert [(row["c"], row["noise"]) for row in rows] == [(1, 0), (1, 1), (2, 0), (2, 1)]


@pytest.mark.parametrize(
    "text",
    [
        "epsilon-greedy(linear-decay(1, .1), initial=-2)",
        " EpsilonGreedy(LinearDecay(1,0.1),initial=-2)",
    ],
)
def test_a_policy_as_text(text):
    assert repr(specs.build(text, b.Policy)) == repr(
        b.EpsilonGreedy(b.LinearDecay(1, 0.1), initial=-2)
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["play", "--policy", "ucb", "--epsilon", "0.1"], "no epsilon"),
        (["play", "--every", "0"], "every must be"),
        (["play", "--policy", "print('hello')"], "no policy 'print'"),
        (["play", "--policy", "ucb(open('x'))"], "'open' is not a number"),
        (["play", "--policy", "ucb(" + "(" * 300 + ")" * 301], "cannot read"),
        (["play", "--plot", "x.bmp"], "must end in"),
        (["compare"], "name a --policy"),
        (["compare", "--policy", "ucb(k=1)"], "it takes 'c', 'discount'"),
        (["compare", "--policy", "exp3"], "does not fit Testbed"),
        (["compare", "--policy", "ucb", "--sweep", "c"], "number of settings"),
        (["compare", "--policy", "ucb", "--environment", "gaussian([1, 'a'])"], "real numbers"),
        (["compare", "missing.toml"], "No such file"),
    ],
)
def test_bad_input_gets_one_line(command, args, message):
    code, out, err = command(*args)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("runs = ", "line 1|end of document"),
        ("run = 3", "no key 'run'"),
        ("policies = [3]", "written as text"),
        ("policies = ['ucb']\nruns = 'many'", "runs must be"),
        ("policies = ['ucb']\nsweep = 3", "grid must map"),
    ],
)
def test_a_bad_study_file(command, write, content, message):
    code, _, err = command("compare", write(content, "study.toml"))
    assert code == 2
    assert re.search(message, err)
