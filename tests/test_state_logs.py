"""Logs as people keep them: one state a row, in any order, with ends left blank, and with slips."""

import datetime
import io
import random

import pandas as pd
import polars as pl
import pytest
from conftest import workbook

import steersman as st

PATHS = {"x": "new open open paid", "y": "new open lost", "z": "new lost", "w": "new open"}
DAYS = [
    datetime.datetime(*day) for day in [(2023, 9, 30), (2023, 12, 2), (2024, 1, 15), (2024, 10, 1)]
]
ROWS = [(key, DAYS[t], s) for key, path in PATHS.items() for t, s in enumerate(path.split())]
random.Random(0).shuffle(ROWS)
ENDS = ["paid", "lost"]


def check(model):
    assert model.transitions("new") == {"open": 0.75, "lost": 0.25}
    assert model.transitions("open") == pytest.approx(dict.fromkeys(["open", *ENDS], 1 / 3))
    assert model.start[model.states.index("new")] == 1


def text(titles="id,date,state", when=lambda day: day.date()):
    return "\n".join([titles, *(f'{key},"{when(day)}",{state}' for key, day, state in ROWS)])


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S.000Z", "%Y%m%d"),
        *("%Y-%m-%d %H:%M:%S+01:00", "%m/%d/%Y %I:%M %p", "%b %Y", "%d-%b-%y", "%B %d, %Y"),
        *(
            "%Y-%m",
            "%Y-%-m",
            "%-m/%-d/%Y",
            "%m/%Y",
            "%Y-W%W",
            "%Y年%m月%d日",
            "%a %d %B %Y",
            "week %y%W",
        ),
    ],
)
def test_consecutive_rows_of_an_id_by_date_are_steps(write, form):
    check(st.estimate(write(text(when=lambda day: day.strftime(form))), terminal=ENDS))


@pytest.mark.parametrize(
    "titles",
    ["Customer ID,Month,Status", "patient,visit_date,stage", "loan_no,as of,rating", "ep,t,obs"],
)
def test_other_titles(write, titles):
    check(st.estimate(write(text(titles)), terminal=ENDS))


def test_other_kinds_of_table_and_of_time(write):
    titles = ["id", "date", "state"]
    frame = pd.DataFrame(ROWS, columns=titles)
    tables = [
        frame,
        frame.set_index(["id", "date"]),
        frame.assign(date=frame["date"].dt.to_period("Q")),
        frame.drop(columns="date").assign(month=frame["date"].dt.month, year=frame["date"].dt.year),
        frame.drop(columns="date").assign(
            month=frame["date"].dt.month_name(), year=frame["date"].dt.year
        ),
        frame.sort_values("date").drop(columns="date"),
        frame.sort_values(["id", "date"]).assign(id=lambda f: f["id"].mask(f["id"].duplicated())),
        pl.DataFrame(ROWS, titles, orient="row").cast({"date": pl.Date}),
        write(workbook(log=[titles, *ROWS]), "log.xlsx"),
    ]
    for table in tables:
        check(st.estimate(table, terminal=ENDS))
    named = {"id": "who", "date": "when", "state": "what"}
    check(st.estimate(write(text("who,when,what")), terminal=ENDS, columns=named))


def test_a_time_of_day_orders_the_rows_of_a_date(write):
    log = "id,date,time,state\n1,2024-01-01,10:00,b\n1,2024-01-01,9:00,a\n1,2024-01-02,8:00,c\n"
    assert st.estimate(write(log), terminal="c").transitions("a") == {"b": 1}


def test_one_long_sequence(write):
    model = st.estimate(
        write("date,state,mm\n2024-01-02,wet,1.5\n2024-01-01,dry,0\n2024-01-03,dry,0")
    )
    assert (model.transitions("dry"), model.transitions("wet")) == ({"wet": 1}, {"dry": 1})


def test_the_action_and_reward_of_a_row_are_those_of_leaving_it(write):
    path = write("id,t,state,action,reward\n1,0,a,x,1\n1,1,b,y,2\n1,2,c,,\n2,0,a,x,3\n2,1,b,z,9\n")
    model = st.estimate(path, terminal="c")
    assert (model.reward("a", "x"), model.outcomes("b", "y")) == (2, {("c", 2): 1})
    assert (model.actions, "left out the action and reward of 1 row" in model.notes[0]) == (
        ["x", "y"],
        True,
    )
    assert st.returns(path, 1)["return"].to_list() == [3, 2, 3]


def test_a_reward_in_a_terminal_state_is_not_lost(write):
    model = st.estimate(
        write("id,state,reward,ended\n1,a,0,no\n1,won,50,yes\n2,a,0,\n2,lost,0,yes")
    )
    assert (st.solve(model, 1).start_value, model.terminal_states) == (25, ("won", "lost"))


@pytest.mark.parametrize(
    "log",
    [
        "id,state,action,reward,to,terminated\n1,a,x,1,b,0\n1,b,x,2,,1\n2,a,x,1,b,0\n2,b,x,6,,0\n",
        "id,state,action,reward,to\n1,a,x,1,b\n1,b,x,4,\n",
        "id,state,action,reward,to\n1,a,x,1,b\n1,b,x,4,c\n1,c,,,\n",
        "state,reward,to\na,1,b\nb,4,\na,1,b\nb,4,\n",
        "id,state,action,reward,terminated\n1,a,x,1,false\n1,b,x,4,true\n",
    ],
)
def test_an_empty_next_state_on_a_row_that_ends(write, log):
    for table in write(log), pd.read_csv(io.StringIO(log)):
        assert st.solve(st.estimate(table), 1).start_value == pytest.approx(5)


def test_an_empty_next_state_that_may_be_a_cut(write):
    path = write("id,state,reward,to\n1,a,1,a\n1,a,1,\n")
    with pytest.raises(st.InputError, match=r"line 3: the next_state is empty.* \(end\)"):
        st.estimate(path)
    assert st.estimate(path, terminal="(end)").transitions("a") == {"a": 0.5, "(end)": 0.5}
    assert st.estimate(path, terminal=[]).transitions("a") == {"a": 1}


@pytest.mark.parametrize(
    "log",
    [
        "id,state\n1,queued\n1,packing\n1,shipped\n1,delivered\n",
        "state,next_state,reward\nqueued,packing,0\npacking,shipped,0\nshipped,delivered,1\n",
    ],
)
def test_only_the_state_that_is_never_left_is_named(write, log):
    with pytest.raises(st.InputError, match="never says what follows 'delivered'; name"):
        st.estimate(write(log))


BAD = [
    ("id,date,state\n1,01/02/2024,a\n1,02/01/2024,b", "line 2: .* the day or the month first"),
    ("id,date,state\n1,2024-01-01,a\n1,soon,b\n1,2024-01-03,a", "line 3: the date 'soon' is not"),
    ("id,date,state\n1,2024-01-01,a\n1,,b", "line 3: the date is missing"),
    ("id,t,state\n1,1,a\n1,1,a\n1,2,b", "line 3: has the same date as line 2"),
    ("id,t,state\n1,2,a\n1,1,c\n1,1,b", "line 4: has the same date as line 3"),
    ("t,state\n1,a\n2,b\n1,b\n2,a", "add a column id"),
    ("pet,t,state\nrex,1,a\nrex,2,b\ntom,3,b\ntom,4,a", "'pet' could tell its episodes apart"),
    ("id,state,then\n1,a,b\n1,b,a\n1,a,c", "'then' seems to hold the next state"),
    ("id,state\n1,a\n2,b", "has no steps"),
    ("id,state,reward\n1,a,\n1,b,1", "line 2: the reward is missing"),
    ("id,state,to\n1,a,\n1,b,a", "line 2: has no next state, but the episode has a later row"),
    ("id,state,revenue,cost\n1,a,1,1\n1,a,1,1", "both a reward and a cost"),
    ("id,state,amount\n1,a,1\n1,a,1", "'amount' could be one"),
    ("state,to,count\na,a,5", "has a column of counts"),
]


@pytest.mark.parametrize(("log", "message"), BAD, ids=[message for _, message in BAD])
def test_a_log_that_cannot_be_ordered_or_read(write, log, message):
    with pytest.raises(st.InputError, match=message):
        st.estimate(write(log))


@pytest.mark.parametrize("slip", ["RED", "Red", "rde", "redd", "red."])
@pytest.mark.parametrize("steps", [False, True])
def test_a_slip_in_a_log_is_refused_until_it_is_declared(slip, steps):
    path = ["red", "green", "red", "green", slip, "green", "red", "red"]
    log = {"state": path[:-1], "next_state": path[1:]} if steps else {"id": 1, "state": path}
    message = f"row {4 - steps}: state '{slip}' looks like a typo for 'red'.* distinct="
    with pytest.raises(st.InputError, match=message):
        st.estimate(log)
    assert st.estimate(log, distinct=slip).n_states == 3


def test_a_slip_in_the_actions_of_a_log(write, command):
    path = write("state,action,to\n" + "a,wait,a\n" * 5 + "a,wiat,a\n")
    assert "line 7: action 'wiat' looks like a typo" in command("estimate", path).err
    assert command("estimate", path, "--distinct", "wiat").code == 0


def test_names_that_are_alike_and_common_are_read():
    assert st.estimate({"id": 1, "state": ["cold", "hold", "hold"] * 5}).n_states == 2


def test_a_rollout_of_states_that_are_alike_loads_again():
    P = [[0.97, 0.01, 0.01, 0.01]] * 4
    log = st.rollout(st.MRP(P, states=["hold", "sold", "Aa", "aa"], start="hold"), None, 3, 100)
    assert st.estimate(log).n_states == 4


def timed(titles, *times):
    """The states a, b, c and d, in that order in the file, each after its times."""
    return f"id,{titles},state\n" + "".join(
        f"1,{t},{s}\n" for t, s in zip(times, "abcd", strict=True)
    )


def path_of(model):
    return "".join(f"{s}{t}" for s in "abc" for t in model.transitions(s))


@pytest.mark.parametrize(
    "log",
    [
        timed("Fiscal Year,month", "2022,3", "2023,2", "2023,5", "2024,1"),
        timed("obs_date,day", "2023-12-30,30", "2023-12-31,31", "2024-01-01,1", "2024-01-02,2"),
        timed(
            "seen on,time",
            "2024-01-01,9:00",
            "2024-01-01,11:00",
            "2024-01-02,8:00",
            "2024-01-03,7:00",
        ),
        timed("month", "11.2023", "12.2023", "01.2024", "02.2024"),
        timed("when", "1 Jan 2024", "2 Feb 2024", "3 Mar 2024", "4 Apr 2024"),
        timed(
            "created_at,year",
            "2024-01-01,2024",
            "2024-02-01,2024",
            "2024-03-01,2024",
            "2025-01-01,2025",
        ),
        timed("time,due date", "1.5,2024-03-01", "2.5,2024-02-01", "4,2024-01-01", "9,2024-05-01"),
        timed("month,last paid", "1,2024-03-01", "2,2024-03-01", "3,2023-01-01", "4,2024-05-01"),
    ],
    ids=lambda log: log.split("\n")[0],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_whole_time_orders_the_rows_and_not_a_part_of_it(write, log, step):
    header, *rows = log.splitlines()
    assert path_of(st.estimate(write("\n".join([header, *rows[::step]])), terminal="d")) == "abbccd"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (timed("time", "22:00", "23:00", "00:00", "01:00"), "line 4: .* may have begun again"),
        (timed("month", 11, 12, 1, 2), "line 4: 'month' goes from '12' to '1'"),
        (timed("month,day", "12,30", "12,31", "1,1", "1,2"), "may have begun again"),
        (timed("time_in_state", 30, 3, 1, 2), "'time_in_state' could order its rows"),
        (timed("seq", 3, 1, 2, 4), "'seq' could order its rows"),
        (timed("date", "23-12-30", "23-12-31", "24-01-01", "24-01-02"), "more than one way"),
        (timed("month", "2023.9", "2023.10", "2023.11", "2023.12"), "more than one way"),
        (timed("date", "30.01", "31.01", "01.02", "02.02"), "more than one way"),
        (timed("date", "01012024", "15012024", "01022024", "01032024"), "more than one way"),
    ],
    ids=range(9),
)
def test_rows_are_not_reordered_by_a_doubtful_time(write, log, message):
    with pytest.raises(st.InputError, match=message):
        st.estimate(write(log), terminal="d")
    assert path_of(st.estimate(write(log), terminal="d", columns={"date": None})) == "abbccd"


def test_a_doubtful_time_orders_the_rows_once_it_is_chosen(write):
    path = write(timed("month", 11, 12, 1, 2))
    model = st.estimate(path, terminal="b", columns={"date": "month"})
    assert model.transitions("d") == {"a": 1}


def test_a_guessed_column_that_reorders_the_rows_is_noted(write):
    for times, noted in ((4, 3, 2, 1), True), ((1, 2, 3, 4), False):
        notes = st.estimate(write(timed("time", *times)), terminal="a" if noted else "d").notes
        assert ("put the rows in order of 'time'" in "".join(notes)) == noted
