"""Transition matrices, as people keep them."""

import io
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import described, workbook
from hypothesis import given, settings
from hypothesis import strategies as some

import steersman as st

GRID = "state,mail,search,bought,left\nvisit,.4,.6,0,0\nmail,0,.5,.2,.3\nsearch,0,.2,.2,.6\n"
FRAME = pd.read_csv(io.StringIO(GRID), index_col=0)
CELLS = [["state", *FRAME.columns], *([name, *row] for name, *row in FRAME.itertuples())]
LONG = FRAME.stack().rename_axis(["state", "to"]).rename("p").reset_index()


def added(text, *cells):
    return "".join(f"{line},{cell}\n" for line, cell in zip(text.splitlines(), cells, strict=True))


FUNNELS = {
    "plain.csv": GRID,
    "blanks.csv": GRID.replace(",0", ","),
    "dashes.csv": GRID.replace(",0", ",-"),
    "short rows.csv": GRID.replace(",0,0", ""),
    "empty corner.csv": GRID.replace("state", ""),
    "corner.csv": GRID.replace("state", "From \\ To"),
    "to.csv": GRID.replace("state", "to"),
    "titled.csv": "Our funnel,\nweekly,2024\n\n" + GRID + "\nSource: analytics\n",
    "two headers.csv": "From,To,,,\n" + GRID.replace("state", ""),
    "german.csv": GRID.replace(",", ";").replace(".", "0,"),
    "signs.csv": "s,mail,search,bought,left\nvisit,40%,60%\nmail,,50%,20%,30%\nsearch,,1/5,1/5,3/5",
    "percent.tsv": "\tmail\tsearch\tbought\tleft\nvisit\t40\t60\nmail\t\t50\t20\t30\n"
    "search\t0\t20\t20\t60",
    "total.csv": added(GRID, "Total", 1, 1, 1),
    "unknown total.csv": added(GRID, "Summe", "100%", "100%", "100%"),
    "both totals.csv": added(GRID + "Total,.4,1.3,.4,.9\n", "Row sum", 1, 1, 1, 3),
    "remarks.csv": added(GRID, "basis", "a guess", "", "survey"),
    "capitals.csv": GRID.replace("mail,search,b", "MAIL,Search,b"),
    "reversed.csv": "\n".join(",".join(line.split(",")[::-1]) for line in GRID.splitlines()),
    "empty ends.csv": GRID + "bought,0,0,0,0\nleft,,,,\n",
    "pandas.csv": FRAME.reset_index().to_csv(),
    "plain.xlsx": workbook(funnel=CELLS),
    "offset.xlsx": workbook(notes=[["x", 1]], m=[["Funnel"], [], *([None, *r] for r in CELLS)]),
    "checked.xlsx": workbook(m=[[*CELLS[0], "check"], *([*r, "=SUM(B2:E2)"] for r in CELLS[1:])]),
}
FRAMES = [
    FRAME,
    FRAME.rename_axis(None),
    FRAME.rename_axis("from").rename_axis("to", axis=1),
    FRAME.replace(0, np.nan),
    FRAME.iloc[::-1, [2, 0, 3, 1]],
    FRAME.reset_index(),
    pd.read_csv(io.StringIO(FUNNELS["empty corner.csv"])),
    pl.read_csv(FUNNELS["empty corner.csv"].encode()),
    FRAME.reset_index().to_dict("list"),
    LONG,
]


@pytest.mark.parametrize("form", [*FUNNELS, *range(len(FRAMES))])
def test_a_chain_with_no_rewards_in_every_form(write, form):
    model = st.MDP.from_table(write(FUNNELS[form], form) if form in FUNNELS else FRAMES[form])
    bought = st.reach(model, "bought", tol=1e-10)
    values = [bought.value(state) for state in ("visit", "mail", "search")]
    assert values == pytest.approx([0.28, 0.325, 0.25], abs=1e-9)
    assert (model.n_states, set(model.terminal_states)) == (5, {"bought", "left"})
    assert "has no rewards" in str(bought)


def test_an_array_needs_no_rewards():
    assert st.MRP([[0.5, 0.5], [0, 0]]).terminal_states == (1,)


MACHINE = {
    "run": [["state", "new", "worn", "reward"], ["new", 0.8, 0.2, 100], ["worn", None, 1, 70]],
    "service": [
        [None, "reward", "worn", "new"],
        ["new", None, None, None],
        ["worn", -20, 0.25, 0.75],
    ],
}
OUTCOMES = (
    "state,action,next_state,probability,reward\nnew,run,new,.8,100\nnew,run,worn,.2,100\n"
    "worn,run,worn,1,70\nworn,service,new,.75,-20\nworn,service,worn,.25,-20\n"
)
STACKED = (
    "state,action,new,worn,reward\nnew,run,.8,.2,100\nworn,run,,1,70\nworn,service,.75,.25,-20"
)


@pytest.mark.parametrize(
    "content",
    [
        STACKED,
        STACKED.replace("worn,service", ",service"),
        STACKED.replace("state,action", "s,a").replace("reward", "r"),
        "Action,Reward ($),From,worn,new\nrun,100,new,.2,.8\n,70,worn,1,\nservice,-20,worn,1/4,3/4",
        "state,action,next state,,reward\n"
        + STACKED.replace("state,action,new,worn,reward", ",,new,worn,"),
        workbook(**MACHINE),
        workbook(about=[["discount", 0.9]], **MACHINE, today=[["state", "action"], ["new", "run"]]),
    ],
    ids=range(7),
)
def test_actions_and_rewards(write, content):
    assert described(st.load(write(content))) == described(st.load(write(OUTCOMES)))


def test_frames_for_actions(write):
    frames = {name: pd.DataFrame(rows[1:], columns=rows[0]) for name, rows in MACHINE.items()}
    indexed = pd.read_csv(io.StringIO(STACKED), index_col=[0, 1])
    for table in frames, indexed:
        assert described(st.MDP.from_table(table)) == described(st.load(write(OUTCOMES)))


def test_an_action_that_only_ends_is_not_passed_over(write):
    scrap = [["state", "gone", "reward"], ["new", 1, 50], ["worn", 1, 5]]
    mdp = st.load(write(workbook(**MACHINE, scrap=scrap)))
    assert mdp.outcomes("worn", "scrap") == {("gone", 5): 1}


def test_a_policy_is_found_beside_a_matrix(write):
    rows = [line.split(",") for line in STACKED.splitlines()]
    path = write(workbook(model=rows, today=[["state", "action"], ["worn", "run"]]), "m.xlsx")
    assert dict(st.Policy.of(st.load(path), path)) == {"new": "run", "worn": "run"}


@pytest.mark.parametrize(
    "names",
    [
        "S I R",
        "A B C",
        "Current late default",
        "start source target",
        "a to p",
        "0 1 2",
        "2 1 cost",
        "good average total",
    ],
)
@pytest.mark.parametrize("corner", ["", "state"])
@pytest.mark.parametrize("rows", [2, 3])
def test_states_that_are_named_like_columns(write, names, corner, rows):
    a, b, c = names.split()
    lines = [f"{corner},{a},{b},{c}", f"{a},.5,.5,0", f"{b},0,.75,.25", f"{c},0,0,1"]
    model = st.load(write("\n".join(lines[: 1 + rows])))
    assert (model.transitions(a), model.transitions(b)) == ({a: 0.5, b: 0.5}, {b: 0.75, c: 0.25})


def test_a_rare_end_is_not_taken_for_a_reward(write):
    model = st.load(write("state,S,I,R\nS,.9,.1,0\nI,0,.999,.001\n"))
    assert model.transitions("I") == {"I": 0.999, "R": 0.001}


@settings(max_examples=30)
@given(some.integers(2, 130), some.integers(0, 1000), some.sampled_from(["", "s"]))
def test_any_matrix_is_read_by_its_labels(tmp_path_factory, n, seed, prefix):
    rng = np.random.default_rng(seed)
    P = rng.multinomial(4, np.full(n, 1 / n), n) / 4
    names = [f"{prefix}{s}" if prefix else s for s in range(n)]
    frame = pd.DataFrame(P, names, names).iloc[rng.permutation(n), rng.permutation(n)]
    frame.to_csv(path := tmp_path_factory.getbasetemp() / "matrix.csv")
    for model in st.MDP.from_table(frame), st.load(path):
        order = [model.states.index(name) for name in names]
        assert (model.transition_matrix().toarray()[np.ix_(order, order)] == P).all()


BAD = [
    (GRID.replace(",search,", ",serch,"), "'serch' .* typo for 'search'"),
    (",well,ill\nwell,.9,.1\nsick,.5,.5", "row 'sick' has no column, and the column 'ill' has no"),
    (",H,S,D\nhealthy,.9,.1,0\nsick,.5,.4,.1", "row 'healthy' has no column"),
    (",a,b\na,.9,.5\nb,.1,.5", "columns sum to 1, but its rows do not"),
    (GRID.replace(".3", ".2"), "line 3: state 'mail': the probabilities sum to 0.9"),
    (GRID.replace(".3", "n/a"), "line 3: the value under 'left' 'n/a' is not a number"),
    (GRID.replace("left", "bought"), "2 columns are titled 'bought'"),
    (added(GRID, "stock", 3, 4, 5), "no column for reward or cost, and 'stock' could be one"),
    (added(added(GRID, "x", 3, 4, 5), "y", 1, 2, 3), "sum to 5, .* 'x', 'y' would be terminal"),
    (added(STACKED, "qaly", 1, 1, 0.5), "'qaly' looks like a reward"),
    (added(STACKED, "cost", 1, 1, 0.5), "both a reward and a cost"),
    (STACKED + "\nnew,sell,,,5", "line 5: has a reward, but no probability"),
    (workbook(Sheet1=CELLS, Sheet2=CELLS), "could each be meant"),
    (workbook(run=MACHINE["run"], wait=[r[:3] for r in MACHINE["run"]]), "has no reward column"),
    (workbook(P=CELLS, rewards=[["state", "value"], ["mail", -1]]), "'rewards' would be dropped"),
    (workbook(P=CELLS, costs=[CELLS[0], ["mail", 0, 5, 7, 0]]), "rewards must be a column"),
]


@pytest.mark.parametrize(("content", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_matrix(write, content, message):
    with pytest.raises(st.InputError, match=message):
        st.load(write(content))


@pytest.mark.parametrize(
    ("text", "row", "column"),
    [
        (",Current,Late,Default\nCurrent,.9,.1,0\nDelinquent,.5,.2,.3\n", "Delinquent", "Late"),
        (",New,Used,Worn\nNew,.1,.9,0\nIn use,0,.2,.8\nWorn,1,0,0\n", "In use", "Used"),
        (",Well,Sick,Dead\nWell,.8,.1,.1\nDead,0,0,1\nIll,.2,.3,.5\n", "Ill", "Sick"),
    ],
)
def test_a_state_under_two_names_is_refused_even_if_it_rarely_stays(write, text, row, column):
    with pytest.raises(st.InputError, match=f"row '{row}' has no column, .* '{column}' has no row"):
        st.load(write(text))
    assert column in st.load(write(text), terminal=column).terminal_states
    assert column in st.load(write(f"{text}{column}\n")).terminal_states


def test_a_start_may_stand_in_the_place_of_an_end():
    for rows in itertools.permutations(FRAME.index):
        columns = [{"visit": "bought"}.get(name, name) for name in rows]
        assert st.MDP.from_table(FRAME.loc[[*rows], [*columns, "left"]]).n_states == 5


def test_a_start_and_an_end_that_a_pivot_sorts_into_one_place_stay_apart(write):
    model = st.load(write(",active,churned,paused\nactive,.8,.1,.1\nnew,.7,.3,0\npaused,.4,.1,.5"))
    assert model.terminal_states == ("churned",)
    assert "nothing leads to the row(s) 'new'" in "".join(model.notes)


@pytest.mark.parametrize("row", ["Initial,1,0", "Steady state,.75,.25", "reward,1,0", "cost,9,4"])
def test_a_vector_under_a_matrix_is_not_a_state(write, row):
    with pytest.raises(st.InputError, match=r"line 5: the row .* does not look like a state"):
        st.load(write(f",a,b\na,.9,.1\nb,.3,.7\n\n{row}\n"))
    assert st.load(write(",a,b\nInitial,1,0\na,.9,.1\nb,.3,.7\n")).n_states == 3


@pytest.mark.parametrize("slip", ["Worn", "wron"])
def test_a_state_that_one_sheet_spells_otherwise_is_refused(write, slip):
    run = [[None, "new", "worn"], ["new", 0.8, 0.2], ["worn", 0.5, 0.5]]
    service = [[slip if cell == "worn" else cell for cell in row] for row in run]
    with pytest.raises(st.InputError, match=f"'service', row 3: state '{slip}' .* for 'worn'"):
        st.load(write(workbook(run=run, service=service)))
    both = [[*run[0], slip], *run[1:], [slip]]
    assert st.load(write(workbook(run=both, service=service))).n_states == 3


def test_a_corner_that_puts_the_next_states_on_the_left_is_heeded(write):
    cycle = ",a,b,c\na,.1,.2,.7\nb,.7,.1,.2\nc,.2,.7,.1\n"
    with pytest.raises(st.InputError, match=r"its corner .* transpose it"):
        st.load(write("To \\ From" + cycle))
    assert st.load(write("From \\ To" + cycle)).transitions("a")["c"] == 0.7
    assert st.load(write("To/From,a,b\na,.9,.1\nb,.5,.5\n")).transitions("a")["b"] == 0.1


def test_a_column_that_ends_a_row_of_a_matrix_is_not_dropped(write):
    text = "state,a,b,terminal\na,.9,.1,no\nb,1,0,yes\n"
    with pytest.raises(st.InputError, match="line 3: goes on, but the column 'terminal' ends it"):
        st.load(write(text))
    assert st.load(write(text.replace("b,1,0", "b,0,0"))).terminal_states == ("b",)


@pytest.mark.parametrize("text", ["0.9,0.1\n0.5,0.5\n", "sun,rain\n90,10\n50,50\n"])
def test_a_matrix_without_names_is_told_what_it_lacks(write, text):
    with pytest.raises(st.InputError, match="as a matrix, it needs the states"):
        st.load(write(text))
