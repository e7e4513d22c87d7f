import json
import os
import subprocess
import sys

import polars as pl
import pytest
from conftest import ROOT

import steersman as st
from steersman.core.files import replacing

MACHINE = ROOT / "examples" / "machine.csv"
HOSTILE = [
    "=1+1",
    "'=2",
    "@x",
    "{=A1}",
    "[red]x[/]",
    "<b>x</b>",
    "http://x",
    "-5",
    "状态",
    "a\x1b[2Jb",
]


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_json(command):
    code, out, err = command("solve", MACHINE, "--discount", 0.95, "--start", "worn", "--json")
    result, solution = strict_json(out), st.solve(st.load(MACHINE), 0.95)
    assert (code, err, result["converged"]) == (0, "", True)
    assert result["start_value"] == solution.value("worn")
    assert result["error_bound"] == solution.error_bound
    assert result["states"] == solution.to_frame().to_dicts()
    assert list(result["states"][0]) == [
        "state",
        "value",
        "lower",
        "upper",
        "action",
        "best_actions",
    ]


def test_an_example_by_name_with_a_policy_and_a_start(command):
    args = "evaluate", "gridworld", "--discount", 0.9, "--policy", "uniform", "--start", "(0,1)"
    assert "Start value  8.78929" in command(*args).out
    assert "-5.01272" in command("evaluate", "student", "--discount", 0.9).out


def test_flags_reach_the_library(command, write):
    path = write("Was;action;to;reward\na;cheap;b;1\na;dear;b;5\nb;go;a;100\n")
    start = write("state,probability\na,50%\nb,50%\n", "start.csv")
    flags = ["--columns", "state=Was", "--terminal", "b", "--minimize", "--start", start]
    flags += ["--method", "gauss-seidel", "--tol", 1e-9, "--discount", 0.5, "--json"]
    result = strict_json(command("solve", path, *flags).out)
    assert (result["states"][0]["action"], result["method"]) == ("cheap", "gauss-seidel")
    assert result["start_value"] == pytest.approx(0.5, abs=1e-9)


def test_a_large_result_is_summarised_and_written_whole(command, tmp_path):
    code, out, _ = command(
        "solve", "jacks-car-rental", "--discount", 0.9, "--out", tmp_path / "v.csv"
    )
    assert code == 0
    assert len(out.splitlines()) < 40
    assert "421 more states" in out
    assert len(pl.read_csv(tmp_path / "v.csv")) == 441


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_names_stay_text_and_a_result_loads_back_as_a_policy(command, tmp_path, suffix):
    table = pl.DataFrame(
        [
            (name, action, "end", reward)
            for name in HOSTILE
            for action, reward in [("+go", 1), ("no", 0)]
        ],
        ["state", "action", "next_state", "reward"],
        orient="row",
    )
    table.write_parquet(model := tmp_path / "model.parquet")
    out = tmp_path / f"out{suffix}"
    screen = command("solve", model, "--discount", 0.5, "--out", out).out
    assert all(name in screen for name in HOSTILE[:-1])
    assert "\x1b" not in screen
    assert st.Policy.from_table(st.load(model), out) == dict.fromkeys(HOSTILE, "+go")
    if suffix == ".csv":
        cells = pl.read_csv(out)
        assert cells["state"][:3].to_list() == ["'=1+1", "''=2", "'@x"]
        assert cells["action"][0] == "'+go"


def test_not_converged_shows_the_bounds_and_leaves_the_file_alone(command, write):
    out = write("earlier", "out.csv")
    flags = "--discount", 0.99, "--method", "value-iteration", "--max-iterations", 3, "--out", out
    code, screen, err = command("solve", "queue", *flags, "--json")
    assert (code, strict_json(screen)["converged"], out.read_text()) == (3, False, "earlier")
    assert err.startswith("steersman: not converged: the error bound is")
    assert "Not converged" in command("solve", "queue", *flags).out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["solve", "missing.csv", "--discount", 0.9], "missing.csv: cannot be read: No such file"),
        (["solve", ROOT, "--discount", 0.9], "cannot be read"),
        (["solve", "gridwrld", "--discount", 0.9], "no file or example 'gridwrld'"),
        (["solve", MACHINE], "--discount"),
        (["solve", MACHINE, "--discount", "high"], "'--discount': Input should be a valid number"),
        (["solve", MACHINE, "--discount", 1.5], "discount must be"),
        (["solve", MACHINE, "--discount", 0.9, "--fast"], "--fast"),
        (["solve", MACHINE, "--discount", 0.9, "--start", "nwe"], "did you mean 'new'"),
        (["solve", MACHINE, "--discount", 0.9, "--columns", "state"], "NAME=YOURS"),
        (["solve", MACHINE, "--discount", 0.9, "--columns", "x=state"], "'x' is not one of"),
        (["solve", MACHINE, "--discount", 0.9, "--out", "v.doc"], "must end in"),
        (["solve", MACHINE, "--discount", 0.9, "--out", "nowhere/v.csv"], "no folder"),
        (["solve", MACHINE, "--discount", 0.9, "--out", MACHINE], "overwrite the model"),
        (["solve", "forest", "--discount", 0.9, "--terminal", 0], "is for a file"),
        (["evaluate", MACHINE, "--discount", 0.9], "needs a --policy"),
        (["evaluate", MACHINE, "--discount", 0.9, "--policy", "no.csv"], "no.csv: cannot be read"),
        (["guess"], "guess"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(command, args, message):
    code, out, err = command(*args)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_failed_write_keeps_the_old_file(write):
    path = write("earlier", "out.csv")

    def fail_halfway():
        with replacing(path) as stream:
            stream.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(st.InputError, match="No space left"):
        fail_halfway()
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_a_terminal_that_knows_only_ascii(write):
    path = write("state,next_state,reward\n状态,end,1\n")
    args = [sys.executable, "-m", "steersman", "solve", path, "--discount", "0.5"]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\u72b6\u6001" in subprocess.run(args, env=env, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ["~$model.xlsx", "x" * 300])
def test_a_name_that_the_system_dislikes_gets_one_line(command, name):
    code, _, err = command("solve", name, "--discount", 0.9)
    assert (code, err.count("\n")) == (2, 1)


def test_an_unused_column_of_a_policy_is_noted(command, write):
    policy = write("state,action,often\n0,cut,0.5\n1,cut,1\n2,cut,1\n")
    assert "'often'" in command("evaluate", "forest", "--discount", 0.9, "--policy", policy).out
