"""Cells and columns as people type them: money, rounding, merges, formulas and encodings."""

import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT, described, workbook
from hypothesis import given, settings
from hypothesis import strategies as some

import steersman as st
from steersman import bandits

MACHINE = ROOT / "examples" / "machine.csv"
TITLES = ["state", "action", "next_state", "probability", "reward"]


def paying(write, separator, *rewards):
    rows = [["s", "a", "to", "r"], *(["x", i, "x", f'"{r}"'] for i, r in enumerate(rewards))]
    text = "\n".join(separator.join(map(str, row)) for row in rows)
    return st.load(write(text)).dynamics.rewards.tolist()


@pytest.mark.parametrize("separator", ";\t,|")
def test_dollars_with_a_comma_are_thousands(write, separator):
    assert paying(write, separator, "$1,200", "$900", "-£2,500") == [1200, 900, -2500]


@pytest.mark.parametrize(
    ("separator", "rewards"),
    [
        ("\t", ["1.200 €", "900 €"]),
        (",", ["€1.234", "€90"]),
        (";", ["1,200 €", "900 €"]),
        (",", ["1.200 €", "900 €", "0.5"]),
        ("\t", ["1.234", "900"]),
        ("|", ["1.200", "5"]),
        (";", ["1,200", "900"]),
    ],
)
def test_what_may_be_thousands_is_never_taken_for_a_decimal(write, separator, rewards):
    with pytest.raises(st.InputError, match=r"line 2: the reward .* could be 1"):
        paying(write, separator, *rewards)


def test_thousands_typed_as_text_in_a_workbook(write):
    rows = [
        ["s", "a", "to", "r"],
        ["x", 1, "x", "3.000"],
        ["x", 2, "x", "0,5"],
        ["x", 3, "x", 1.234],
    ]
    assert st.load(write(workbook(m=rows))).dynamics.rewards.tolist() == [3000, 0.5, 1.234]


def test_three_decimals_are_read_where_nothing_suggests_thousands(write):
    assert paying(write, ",", "1.200", "900") == [1.2, 900]
    assert paying(write, "\t", "1.125", "2") == [1.125, 2]
    assert paying(write, "\t", "1.200", "900", "0.25") == [1.2, 900, 0.25]
    assert paying(write, ",", "$3.459", "$2.50") == [3.459, 2.5]


@pytest.mark.parametrize(
    ("titles", "cells", "message"),
    [
        ("rate,cost", "0.3,5", "no probability column, and 'rate' looks like one"),
        ("Likelihood (%),cost", "30,5", "no probability column"),
        ("Anteil,cost", "0.3,5", "no probability column, and 'Anteil'"),
        ("revenue,cost", "9,5", "both a reward and a cost, 'revenue' and 'cost'"),
        ("qaly,cost", "0.8,5", "both a reward and a cost"),
        ("reward,QALYs", "9,0.8", "'QALYs' looks like a reward"),
        ("cost,drugCost", "9,5", "'drugCost' looks like a reward"),
        ("cost,life years", "9,1", "'life years' looks like a reward"),
        ("reward,shipping", "9,$5", "'shipping' looks like a reward"),
        ("p,Deckungsbeitrag", "1,5", "'Deckungsbeitrag' could be one"),
    ],
)
def test_a_column_that_could_change_the_answer_is_never_dropped(write, titles, cells, message):
    with pytest.raises(st.InputError, match=re.escape(message)):
        st.load(write(f"state,next_state,{titles}\na,b,{cells}\n"))


def test_the_user_can_say_which_columns_count(write, command):
    path = write("state,next_state,rate,revenue,cost\na,b,0.3,9,5\n")
    model = st.load(path, columns={"probability": None, "cost": "cost"})
    assert (model.reward("a"), model.costs) == (5, True)
    assert "did not use the column(s) 'rate', 'revenue'" in model.notes[0]
    none = [word for name in ("probability=", "reward=", "cost=") for word in ("--columns", name)]
    assert "has no rewards" in command("reach", path, "b", *none).out


def test_columns_that_only_describe_a_row_are_passed_over(write):
    titles, cells = "id,cost centre,reward_sd,ref,year,value type,loss", "7,410,0.5,x,2020,est,"
    assert st.load(write(f"s,to,qaly,{titles}\na,b,2,{cells}\n")).reward("a") == 2
    assert st.load(write(f"s,to,p,{titles}\na,b,1,{cells}\n")).reward("a") == 0


ROUNDED = [["a", 0.9166, 0.0624, 0.0208], ["b", 0.1429, 0.7143, 0.1429], ["c", 0, 0, 1]]
LONG = [
    ["s", "to", "p"],
    *([s, t, p] for s, *row in ROUNDED for t, p in zip("abc", row, strict=True)),
]


def as_text(rows, number="{}"):
    cells = ([x if isinstance(x, str) else number.format(x) for x in row] for row in rows)
    return "\n".join(map(",".join, cells))


@pytest.mark.parametrize(
    "table",
    [
        as_text(LONG),
        as_text(LONG, "{:.2%}"),
        as_text(LONG, "{:.2%}").replace("%", ""),
        as_text(LONG, "{:.3e}"),
        as_text([["", *"abc"], *ROUNDED]),
        workbook(m=LONG),
        workbook(m=[["", *"abc"], *ROUNDED]),
        pd.DataFrame(LONG[1:], columns=LONG[0]),
        pd.DataFrame(LONG[1:], columns=LONG[0]).astype({"p": np.float32}),
    ],
    ids=range(9),
)
def test_rounded_probabilities_are_rescaled(write, table):
    model = st.MDP.from_table(write(table) if isinstance(table, str | bytes) else table)
    absorbed = st.reach(model, "c", horizon=5)
    assert absorbed.value("a") == pytest.approx(0.150886, abs=5e-7)
    assert (model.rescaled, "the furthest was 0.9998" in str(absorbed)) == (2, True)


@pytest.mark.parametrize(
    "row", [".5 .4", ".33 .33 .33", ".5000 .4990", ".5 .4985", ".999", ".9166 .06 .02", "1/3 .6661"]
)
def test_a_gap_that_rounding_cannot_explain_is_refused(write, row):
    rows = [["s", "to", "p"], *(["s", f"t{i}", p] for i, p in enumerate(row.split()))]
    with pytest.raises(st.InputError, match=r"line 2: .* sum to 0\.9"):
        st.load(write(as_text(rows)))


@settings(max_examples=50)
@given(some.integers(0, 10_000), some.sampled_from(["{:.3f}", "{:.4f}", "{:.3g}", "{:.1%}"]))
def test_any_rounded_row_is_read(seed, number):
    p = np.random.default_rng(seed).dirichlet([0.5] * 4)
    model = st.MDP.from_table({"s": 9, "to": range(4), "p": [number.format(x) for x in p]})
    assert [model.transitions(9).get(t, 0) for t in range(4)] == pytest.approx(p, abs=0.003)


@pytest.mark.parametrize("shares", [[0.333] * 3, [33.3] * 3, ["33.3%"] * 3])
def test_rounded_policies_and_starts(shares):
    mdp = st.MDP.from_table({"s": [*"xxxyz"], "a": [*"abcaa"], "to": "x", "r": 1})
    policy = st.Policy.of(mdp, pl.DataFrame({"s": "x", "a": [*"abc"], "p": shares}))
    started = mdp.with_start(pl.DataFrame({"s": [*"xyz"], "p": shares}))
    assert [*policy["x"].values(), *started.start] == pytest.approx([1 / 3] * 6, rel=1e-15)
    assert "rounding" in policy.notes[-1] == started.notes[-1]


def with_blanks(keep):
    rows = [line.split(",") for line in MACHINE.read_text(encoding="utf-8").splitlines()]
    return [
        [None if keep(i, row, above) else x for i, x in enumerate(row)]
        for above, row in zip([[""] * 5, *rows], rows, strict=False)
    ]


@pytest.mark.parametrize(
    "blank",
    [
        lambda i, row, above: i < 2 and row[: i + 1] == above[: i + 1],
        lambda i, row, above: i < 2 and row[:2] == above[:2],
        lambda i, row, above: i < 2 and row[i] == above[i],
    ],
)
def test_cells_left_blank_where_they_repeat(write, blank):
    rows = with_blanks(blank)
    text = "\n".join(",".join(cell or "" for cell in row) for row in rows)
    for table in write(text), write(workbook(m=rows), "m.xlsx"), pd.read_csv(io.StringIO(text)):
        assert described(st.MDP.from_table(table)) == described(st.load(MACHINE))


def test_a_merged_reward_holds_for_each_of_its_rows(write):
    rows = with_blanks(
        lambda i, row, above: i in (0, 1, 4) and row[:2] + row[4:] == above[:2] + above[4:]
    )
    shifted = [["Machine"], *([None, *row] for row in rows)]
    merged = [f"{column}{top}:{column}{top + 1}" for column in "BCF" for top in (3, 5, 7)]
    for sheet in shifted, [[], *shifted[1:]]:
        assert described(st.load(write(workbook(merged, m=sheet)))) == described(st.load(MACHINE))
    with pytest.raises(st.InputError, match="row 4: the reward is missing"):
        st.load(write(workbook(m=shifted)))


def test_one_forgotten_name_is_not_filled_in(write):
    text = MACHINE.read_text(encoding="utf-8") + "scrapped,,scrapped,1,0\n"
    with pytest.raises(st.InputError, match="line 12: the action is missing"):
        st.load(write(text))


def test_a_policy_with_its_states_merged(write):
    path = write("state,action,p\nworn,run,.5\n,service,.5\nfailing,run,1\n")
    assert st.Policy.of(st.load(MACHINE), path)["worn"] == {"run": 0.5, "service": 0.5}


def edited(book, *changes):
    source, copy = zipfile.ZipFile(io.BytesIO(book)), io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            for old, new in changes:
                part = part.replace(old, new)
            target.writestr(name, part)
    return copy.getvalue()


FORMULA = workbook(m=[TITLES, ["a", "go", "a", 1, "=150-50"]])
RECALCULATED = b' fullCalcOnLoad="1"', b""


@pytest.mark.parametrize("result", [None, b"", b"<v/>", b"<v></v>"])
def test_a_formula_that_was_never_calculated_is_refused(write, result):
    book = (
        FORMULA
        if result is None
        else edited(FORMULA, RECALCULATED, (b"<v>0</v></c></row></s", result + b"</c></row></s"))
    )
    with pytest.raises(st.InputError, match="'=150-50' in cell E2 was never calculated"):
        st.load(write(book))


@pytest.mark.parametrize(
    "rows",
    [
        [TITLES, ["a", "go", "=A2", 1, 1]],
        [["", "=A2", "=A3"], ["a", 0.5, 0.5], ["b", 0.5, 0.5]],
        [["", "a", "b"], ["a", 0.5, "=1-B2"], ["b", 0.5, "=1-B3"]],
    ],
)
def test_so_is_one_for_a_name_a_title_or_an_entry(write, rows):
    with pytest.raises(st.InputError, match=r"in cell [BC][12] was never calculated"):
        st.load(write(workbook(m=rows)))


def test_a_calculated_formula_is_read_even_if_it_is_zero(write):
    assert st.load(write(edited(FORMULA, RECALCULATED))).reward("a", "go") == 0
    stored = edited(FORMULA, (b"</f><v>0<", b"</f><v>100<"))
    assert st.load(write(stored)).reward("a", "go") == 100


@pytest.mark.parametrize(
    ("yes", "no"), [("TRUE", "FALSE"), ("yes", "No"), ("Y", "0"), (True, False)]
)
def test_rewards_of_true_and_false(write, yes, no):
    rows = [["state", "action", "to", "reward"], ["s", "a", "s", yes], ["s", "b", "s", no]]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    for table in write(text), write(workbook(m=rows), "m.xlsx"):
        assert st.load(table).dynamics.rewards.tolist() == [1, 0]
        assert st.estimate(table).dynamics.rewards.tolist() == [1, 0]
    clicks = write(f"arm,clicked,p\na,{yes},.5\nb,{no},.5\n")
    assert bandits.assess(clicks, "a").ips.value == 1
    assert bandits.Oblivious(write(f"a,b\n{yes},{no}\n")).rewards.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("encoding", "state"), [("gbk", "良好"), ("shift_jis", "表示"), ("cp1251", "да")]
)
def test_the_encoding_can_be_named(write, command, tmp_path, encoding, state):
    model = write(f"s,a,to,r\n{state},{state},x,1\n{state},b,x,2\n".encode(encoding))
    policy = write(f"state,action\n{state},{state}\n".encode(encoding), "policy.csv")
    start = write(f"state,p\n{state},1\n".encode(encoding), "start.csv")
    assert st.load(model, encoding=encoding, start=start).states == [state, "x"]
    assert st.estimate(model, encoding=encoding, terminal="x").states == [state, "x"]
    line = model, "--discount", 1, "--encoding", encoding
    assert command("solve", *line, "--out", tmp_path / "best.csv").code == 0
    for table, value in (policy, 1), (tmp_path / "best.csv", 2):
        found = json.loads(command("evaluate", *line, "--policy", table, "--json").out)
        assert found["start_value"] == pytest.approx(value)


def test_what_is_not_decoded_with_certainty_names_the_option(write):
    path = write("s,to,r\n良好,x,1\n".encode("gbk"))
    assert "encoding=" in st.load(path).notes[0]
    with pytest.raises(st.InputError, match=r"cannot be decoded: .* encoding="):
        st.load(path, encoding="utf-8")
    with pytest.raises(st.InputError, match="there is no encoding 'chinglish'"):
        st.load(path, encoding="chinglish")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.jani", "JANI"),
        ("tiger.POMDP", "POMDP format"),
        ("m.pexp", "PRISM's combined"),
        ("m.umb.gz", "UMB"),
        ("m.lab", "load the .tra file"),
    ],
)
def test_another_format_is_refused_by_its_name(write, name, message):
    with pytest.raises(st.InputError, match=message):
        st.load(write("{}", name))
