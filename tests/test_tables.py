"""One model, saved and typed in many ways."""

import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import workbook
from hypothesis import given, settings
from hypothesis import strategies as some
from xlsxwriter import Workbook

import steersman as st
from steersman.core.tables import Column, read_table

ROWS = [
    ["state", "action", "next_state", "probability", "reward"],
    ["low", "wait", "low", 1, 1.5],
    ["low", "café", "high", 0.25, -3],
    ["low", "café", "low", 0.75, 2000.5],
    ["high", "wait", "end", 1, 1e-12],
]
SAVED = [(*row, row[2] == "end") for row in ROWS[1:]]
HEADER = "state,action,next_state,probability,reward\n"


def text(rows=ROWS, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def parquet(frame):
    frame.write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def zipped(**files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


CSV, GERMAN = text(), text(separator=";").replace(".", ",")
FRAME = pl.read_csv(CSV.encode())
SAME = {
    "plain.csv": CSV,
    "windows.csv": CSV.replace("\n", "\r\n"),
    "old mac.csv": CSV.replace("\n", "\r"),
    "no last line end.CSV": CSV.strip(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "unicode text.txt": text(separator="\t").replace("\n", "\r\n").encode("utf-16"),
    "code page.csv": CSV.encode("cp1252"),
    "decomposed.csv": CSV.replace("é", "e\u0301", 1),
    "tabs.tsv": text(separator="\t"),
    "pipes.txt": text(separator="|"),
    "german.csv": GERMAN,
    "german thousands.csv": GERMAN.replace("2000,5", "2.000,5"),
    "french thousands.csv": GERMAN.replace("2000,5", "2\u00a0000,5"),
    "sep line.csv": "sep=;\n" + GERMAN,
    "title.csv": 'The "state" of play, by action\n\n,,,,\n' + CSV,
    "empty rows.csv": CSV.replace("\nlow,wait", "\n\n  \n,,,,\nlow,wait") + "\n,,,,\n",
    "spaces.csv": text(separator=" , "),
    "quotes.csv": text([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "trailing separator.csv": CSV.replace("\n", ",\n"),
    "words.csv": CSV.replace(HEADER, 'From State,ACTION,"Next\nState",Prob.,Reward ($)\n'),
    "symbols.csv": CSV.replace(HEADER, "s,a,s',p,r\n"),
    "chinese.csv": CSV.replace(HEADER, "状态,动作,下一状态,概率,奖励\n"),
    "reversed.csv": text([row[::-1] for row in ROWS]),
    "more columns.csv": text([["", *ROWS[0], "note"], *([7, *row, "x"] for row in ROWS[1:])]),
    "typed.csv": CSV.replace("0.25", "1/4").replace("0.75", "75 %").replace("-3", "(3)"),
    "money.csv": CSV.replace("2000.5", '"$2,000.50"').replace("-3", "−3"),
    "terminal listed.csv": CSV + "end,,,,\n",
    "model.csv.gz": gzip.compress(CSV.encode()),
    "misnamed.csv": gzip.compress(CSV.encode()),
    "model.csv.bz2": bz2.compress(GERMAN.encode("utf-16")),
    "model.csv.xz": lzma.compress(CSV.encode()),
    "model.zip": zipped(model=CSV),
    "model.parquet": parquet(FRAME),
    "categories.parquet.gz": gzip.compress(parquet(FRAME.cast({"state": pl.Categorical}))),
    "model.xlsx": workbook(model=ROWS),
    "titled.xlsx": workbook(
        notes=[["Read me"]], blank=[], model=[["Plan"], [], *([None, *r] for r in ROWS)]
    ),
    "typed.xlsx": workbook(model=[*ROWS[:2], [*ROWS[2][:3], "1/4", -3], [], *ROWS[3:]]),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_model(write, name):
    assert st.load(write(SAME[name], name)).to_frame().rows() == SAVED


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.cast(pl.String),
        pd.DataFrame(ROWS[1:], columns=ROWS[0]),
        pd.DataFrame(ROWS[1:], columns=ROWS[0], dtype=object),
        pd.DataFrame([*ROWS[1:], [None] * 5], columns=ROWS[0]).astype({"action": "category"}),
    ],
)
def test_every_frame_gives_the_same_model(frame):
    assert st.MDP.from_table(frame).to_frame().rows() == SAVED


def test_whole_numbers_keep_their_order_and_their_type(write):
    rows = {"state": [10, 2], "next_state": [2.0, -1.0], "reward": [1, 1]}
    assert st.MRP.from_table(pd.DataFrame(rows)).states == [-1, 2, 10]
    assert st.load(write("from,to,reward\n10,2,1\n2,-1,1\n")).states == ["-1", "2", "10"]


def test_a_chinese_code_page(write):
    content = "状态,动作,下一状态,概率,奖励\n良好,运行,故障,1,5\n".encode("gbk")
    assert st.load(write(content)).states == ["良好", "故障"]


def test_with_no_action_column_it_is_an_mrp(write):
    mrp = st.load(write("state,next_state,probability,reward\na,b,1,2\n"))
    assert isinstance(mrp, st.MRP)
    assert st.solve(mrp, 0.5).to_frame()["action"].to_list() == [None, None]


def test_a_mapping_names_the_other_columns(write):
    path = write("Was,Did,State,Odds,Got,Cost\na,go,b,1,2,99\n")
    columns = {"state": "was", "action": "Did", "next_state": "State", "reward": "Got"}
    mdp = st.load(path, columns=columns | {"probability": "Odds"})
    assert mdp.to_frame().rows() == [("a", "go", "b", 1, 2, True)]


def test_costs_are_minimised_unless_told_otherwise(write):
    mdp = st.load(write("state,action,next_state,cost\ns,dear,t,9\ns,cheap,t,2\n"))
    assert st.solve(mdp, 0.5).action("s") == "cheap"
    assert st.solve(mdp, 0.5, minimize=True).value("s") == pytest.approx(2)
    assert st.solve(mdp, 0.5, minimize=False).action("s") == "dear"


def test_a_sheet_can_be_chosen(write):
    path = write(workbook(old=ROWS, new=ROWS[:2]), "model.xlsx")
    assert st.load(path, sheet="new").states == st.load(f"{path}#new").states == ["low"]
    with pytest.raises(st.InputError, match="no sheet 'next', only 'old', 'new'"):
        st.load(path, sheet="next")


def test_states_that_differ_only_in_case_are_fine_when_both_are_used(write):
    assert st.load(write("from,to,reward\nAa,aA,1\naA,Aa,2\n")).states == ["Aa", "aA"]


def numbers(write, cells, separator):
    rows = [["name", "x"], *(["n", f'"{cell}"'] for cell in cells)]
    columns = Column("name"), Column("x", numeric=True)
    return read_table(write(text(rows, separator)), columns).numbers("x").tolist()


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["33.3%", "-1/8", "1 / 4", "3-", "１２", "+.5", "1'000"], ",",
         [0.333, -0.125, 0.25, -3, 12, 0.5, 1000]),
        (["12,5 %", "1,5/3", "1,5E-3", "-5 €"], ";", [0.125, 0.5, 0.0015, -5]),
        (["1,234", "0.5"], ",", [1234, 0.5]),
        (["1,234", "0,5"], ",", [1.234, 0.5]),
        (["1.234", "0,5"], "\t", [1234, 0.5]),
        (["1.234", "0.5"], ";", [1.234, 0.5]),
        (["1,234", "1"], ";", [1.234, 1]),
        (["1.234", "1%"], ",", [1.234, 0.01]),
        (["1,234,567", "1,000"], ",", [1234567, 1000]),
    ],
)  # fmt: skip
def test_numbers(write, cells, separator, values):
    assert numbers(write, cells, separator) == values


@pytest.mark.parametrize(
    "cell", ["1 1/2", "1½", "10²", "1/0", "1/2/3", "--1", "1,2,3", "%", "(-1)", "1_0", "1$2"]
)
def test_what_is_not_a_number(write, cell):
    with pytest.raises(st.InputError, match=r"line 3: the x .* is not a number"):
        numbers(write, ["1", cell], ",")


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1,234"], ","), (["1.234"], ";"), (["1.234", "0,5", "0.5"], "\t")]
)
def test_an_ambiguous_number_is_refused(write, cells, separator):
    with pytest.raises(st.InputError, match=r"line 2: .* could be (1234 or 1.234|1.234 or 1234)"):
        numbers(write, cells, separator)


def test_a_true_number_in_a_workbook_ignores_decimal_commas_beside_it(write):
    rows = [ROWS[0], ["s", "go", "s", "0,5", 1.234], ["s", "go", "t", "0,5", "1,234"]]
    assert st.load(write(workbook(m=rows), "m.xlsx")).reward("s", "go") == 1.234


def excel_with(cell):
    return workbook(m=[["Title"], *ROWS[:2], [], ["high", "go", "low", cell, 0]])


BAD = [
    ("", "the file is empty"),
    (HEADER, "has a header but no rows"),
    (HEADER.strip(), "has a header but no rows"),
    (text(ROWS[1:]), "line 1: there is no column for state or next_state among 'low'"),
    (CSV.replace("next_state", "whither"), "line 1: there is no column for next_state"),
    (CSV.replace("reward", "points"), "no column for reward or cost, and 'points' could be one"),
    (CSV.replace("action", "lever"), "sum to 2, not 1 .* no action column; not used: 'lever'"),
    (CSV.replace("action", "STATE"), "'state', 'STATE' could each be the state"),
    (CSV.replace("probability", "cost"), "both a reward and a cost"),
    (CSV.replace("2000.5", "2000,5"), "line 4: has more than the 5 cells"),
    (CSV.replace("0.25", "25").replace("0.75", "75"), "line 3: .* with a % sign"),
    (CSV.replace(",-3", ""), "line 3: the reward is missing"),
    (CSV + "Total,,,3,9\n", "line 6: the next_state is missing from the row with 'Total'"),
    (CSV + "Source: a survey\n", "line 6: the next_state is missing"),
    (CSV.replace("high,wait", '"high,wait'), "line 5: a quote is not closed"),
    (CSV.replace("high,wait", '5" high,wait'), "line 5: a quote is not closed"),
    (
        "Title\n\n" + CSV.replace("wait", '"wait\nhere"', 1).replace("-3", "x"),
        "line 6: the reward 'x'",
    ),
    (CSV.replace("low,wait", "LOW,wait"), "line 2: state 'LOW' is never entered"),
    ("from,to,reward\n1,2,0\n2,1.0,0\n", "line 3: state '1.0' has no rows.* typo for '1'"),
    (bytes(range(256)), "is not a CSV, TSV, Excel or Parquet file"),
    (gzip.compress(CSV.encode())[:-20], "cannot be (read|unpacked)"),
    (parquet(FRAME)[:-30], "cannot be read as Parquet"),
    (workbook(m=ROWS)[:-200], "cannot be read as a workbook"),
    (workbook(a=ROWS, b=ROWS), "the sheets 'a', 'b' could each be meant"),
    (workbook(blank=[]), "no column for state"),
    (excel_with(0.9), "sheet 'm', row 5: state 'high', action 'go': .* sum to 0.9"),
    (excel_with(True), "row 5: the probability 'true' is not a number"),
    (excel_with(datetime.date(2020, 1, 3)), "row 5: the probability '2020-01-03.* is not a number"),
]


@pytest.mark.parametrize(("content", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_file_gets_one_line_and_exit_code_2(write, command, content, message):
    path = write(content)
    with pytest.raises(st.InputError, match=r"model\.csv.*" + message) as caught:
        st.load(path)
    assert command("solve", path, "--discount", 0.9) == (2, "", f"steersman: {caught.value}\n")


def test_a_file_that_unpacks_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr("steersman.core.files.MAX_BYTES", 10_000)
    with pytest.raises(st.InputError, match="more than the limit"):
        st.load(write(gzip.compress(b"\n" * 100_000), "big.csv.gz"))


@settings(max_examples=300)
@given(
    some.sampled_from(["plain.csv", "german.csv", "unicode text.txt", "quotes.csv"]), some.data()
)
def test_a_mangled_file_never_crashes(tmp_path_factory, name, data):
    content = bytearray(SAME[name] if isinstance(SAME[name], bytes) else SAME[name].encode())
    for _ in range(data.draw(some.integers(1, 4))):
        at = data.draw(some.integers(0, len(content)))
        piece = some.sampled_from([b"", b'"', b",", b"\n", b";", b"\xff", b"\0", b"-", b"e9", b"%"])
        content[at : at + data.draw(some.integers(0, 6))] = data.draw(piece)
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(content)
    try:
        message = str(st.solve(st.load(path), 0.9).start_value)
    except st.InputError as error:
        message = str(error)
    assert "\n" not in message
    assert message != "nan"


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([1.125, "2,5"], [1.125, 2.5]),
        ([np.int64(1), 2.5], [1, 2.5]),
        ([np.float32(1), 0.1], [1, 0.1]),
    ],
)
@pytest.mark.parametrize("kind", [dict, lambda columns: pd.DataFrame(columns, dtype=object)])
def test_a_column_of_mixed_kinds_keeps_each_number(kind, rewards, expected):
    table = kind({"state": ["a", "b"], "next_state": ["a", "b"], "reward": rewards})
    assert st.MRP.from_table(table).dynamics.rewards.tolist() == expected


def test_a_single_value_fills_its_column():
    table = {"s": ["a", "b"], "a": "go", "to": ["b", "a"], "p": 1, "r": [1, 2]}
    assert st.MDP.from_table(table).pairs == [("a", "go"), ("b", "go")]


def test_a_row_of_excel_errors_does_not_vanish(tmp_path):
    with Workbook(tmp_path / "m.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER.strip().split(","))
        sheet.write_row(1, 0, ["a", "go", "b", 1, 1])
        for column in range(5):
            sheet.write_formula(2, column, "=NA()", None, "#N/A")
    with pytest.raises(st.InputError, match="row 3: the probability '#N/A' is not a number"):
        st.load(tmp_path / "m.xlsx")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('a,x,a,1,1,old\na,y,a,1,2,"\na,z,a,1,9,"\n', "line 3: a lone"),
        ('a,x,a,1,1,\n",y,a,1,2,\n",z,a,1,9,\n', "line 3: a lone"),
        ("a,x,a,1,2,\na,y,a,1,1,200,\n", "line 3: has more than the 6 cells"),
        ("a,x,a,1,1,,,5\n", "line 2: has more than the 6 cells"),
        ('"(0,0)",x,"(0, 1)",1,1\n"(0,1)",x,"(0,0)",1,1\n', "looks like a typo"),
        ("it's,x,it’s,1,1\n", "looks like a typo"),
        ("class 1,x,class1\u200e,1,1\n", "looks like a typo"),
    ],
)
def test_slips_that_would_change_the_model_are_refused(write, rows, message):
    with pytest.raises(st.InputError, match=message):
        st.load(write(HEADER.strip() + ",note\n" + rows))


def test_their_harmless_lookalikes_are_read(write):
    rows = '1 23,x,12 3,1,1,200\n1 23,y,1 23,1,2,"a, b, c,\nd, e, f, g"\n'
    assert st.load(write(HEADER.strip() + ",note\n" + rows)).dynamics.rewards.tolist() == [1, 2]
