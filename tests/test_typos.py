"""A slip in a name makes no other model, and names that are merely alike are read."""

import itertools
import time

import numpy as np
import polars as pl
import pytest
from conftest import ROOT

import steersman as st

MACHINE = (ROOT / "examples" / "machine.csv").read_text(encoding="utf-8")


def chain(*steps):
    """A table from "a > b" for each outcome. Those of one state are equally likely."""
    pairs = [step.split(" > ") for step in steps]
    odds = [f"1/{sum(other == state for other, _ in pairs)}" for state, _ in pairs]
    return "from,to,p,r\n" + "".join(
        f'"{state}","{successor}",{p},1\n'
        for (state, successor), p in zip(pairs, odds, strict=True)
    )


def one_edit_from(name):
    for at in range(len(name)):
        yield name[:at] + name[at + 1 :]
        yield name[:at] + "q" + name[at + 1 :]
        yield name[:at] + name[at] + name[at:]
        yield name[:at] + name[at + 1 : at + 2] + name[at] + name[at + 2 :]


@pytest.mark.parametrize("slip", ["wor", "wrn", "worm", "wornn", "owrn", "WORN", "worn.", "w0rn"])
def test_a_misspelt_next_state_is_refused_until_it_is_declared(write, slip):
    text = MACHINE.replace("worn,run,worn", f"worn,run,{slip}")
    with pytest.raises(st.InputError, match=rf"line 4: state '{slip}' .* for 'worn'.* terminal="):
        st.load(write(text))
    assert slip in st.load(write(text), terminal=slip).terminal_states
    assert slip in st.load(write(f"{text}{slip}\n")).terminal_states


def test_no_single_edit_of_a_state_goes_unseen(write):
    rows = [line.split(",") for line in MACHINE.splitlines()]
    for row, column in itertools.product((1, 4, 5, 9, 10), (0, 2)):
        name = rows[row][column]
        for rows[row][column] in set(one_edit_from(name)) - {name}:
            with pytest.raises(st.InputError, match="looks like a typo"):
                st.load(write("\n".join(map(",".join, rows))))
        rows[row][column] = name


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            ["full > low stock", "low stock > low_stock", "low stock > full"],
            "line 3: .*'low_stock'",
        ),
        (["full > LowStock", "full > low-stock", "low-stock > full"], "line 2: .*'LowStock'"),
        (["new > wrn", "new > worn", "worn > wrn", "worn > new"], "line 2: .*'wrn'"),
        (["a > stage 1", "stage 1 > stage 2", "stage 2 > stge 1"], "line 4: .*for 'stage 1'"),
        (["a > grade A", "grade A > grade B", "grade B > grde A"], "line 4: .*for 'grade A'"),
        (["a > café", "café > cafe"], "line 3: .*'cafe'"),
        (["a > износ", "износ > изнс"], "line 3: .*'изнс'"),
        (["a > up", "up > Up"], "line 3: .*'Up'"),
        (["a > b", "a > dead", "b > c", "b > dead", "c > daed"], "line 6: .*'daed'"),
        (["a > b", "a > Home", "b > Home", "b > home", "home > Home"], "line 3: .*'Home'"),
        (["a > cold", "cold > hold", "hold > hodl"], "line 4: .*'hodl'"),
    ],
)
def test_other_slips(write, steps, message):
    with pytest.raises(st.InputError, match=message):
        st.load(write(chain(*steps)))


def test_declaring_one_of_two_names_settles_both(write):
    path = write(chain("home > home", "home > Home"))
    assert st.load(path, terminal="Home").states == ["home", "Home"]


def test_a_slip_in_the_state_column(write):
    path = write(MACHINE.replace("failing,replace", "faling,replace"))
    with pytest.raises(st.InputError, match=r"line 11: state 'faling' is never entered.* start="):
        st.load(path)
    assert st.load(path, start="faling").actions_in("faling") == ("replace",)


@pytest.mark.parametrize(
    ("old", "new"),
    [("new,run,new", "new,RUN,new"), ("new,run,new", "new,run.,new"), ("g,service", "g,servce")],
)
def test_a_slip_in_an_action(write, old, new):
    with pytest.raises(st.InputError, match=r"line (2|10): action .* looks like a typo"):
        st.load(write(MACHINE.replace(old, new)))


def test_actions_that_are_alike_on_purpose(write):
    text = "s,a,to,r\nx,left,y,1\nx,lift,y,1\ny,rest,z,1\nz,test,x,1\nz,feed,x,1\ny,fees,x,1\n"
    with pytest.raises(st.InputError, match="add a row with only that action"):
        st.load(write(text))
    assert len(st.load(write(text + ",feed\n,fees\n")).actions) == 6


@pytest.mark.parametrize(
    "path",
    [
        "stage 10 > stage 11",
        "worn > worn2",
        "(0, 1) > (0, -1)",
        "level 1.5 > level 15",
        "grade A > grade D",
        "stateA > stateB",
        "up > us",
        "active > inactive",
        "AAA > AA > A > BBB > BBB- > BB > CCC > CC",
        "Stage I > Stage II > Stage III > Stage IV",
        "H > HH > HHT > HHTH",
        "A > AC > ACG > ACGT",
        "AA > Aa > aa",
        "低风险 > 高风险",
        "home > home'",
    ],
)
def test_names_that_are_no_slips(write, path):
    names = ["start", *path.split(" > ")]
    model = st.load(write(chain(*map(" > ".join, itertools.pairwise(names)))))
    assert (list(model.states), model.terminal_states) == (names, (names[-1],))


@pytest.mark.parametrize(
    "steps",
    [
        ["hold > sold", "hold > a", "a > sold", "a > b", "b > sold"],  # three states agree
        ["cold > hold", "hold > hold", "hold > end"],  # each has all its probability
        ["trial > hired", "trial > fired"],  # two outcomes of one step
    ],
)
def test_names_that_the_rows_show_to_differ(write, steps):
    assert st.load(write(chain(*steps))).n_transitions == len(steps)


def test_tic_tac_toe_has_no_typos(write):
    def moves(board):
        lines = [board[at::3] for at in range(3)] + [board[at : at + 3] for at in (0, 3, 6)]
        return [] if {"XXX", "OOO"} & {*lines} else [i for i in range(9) if board[i] == "_"]

    def outcomes(board, i):
        yield 1, board[:i] + "OX"[board.count("_") % 2] + board[i + 1 :], 0

    game = st.MDP.from_function("XO_______", moves, outcomes)
    assert st.MDP.from_table(game.to_frame().drop("terminated")).n_states == game.n_states


def test_a_table_that_declares_its_terminal_states_has_no_others(write):
    text = "s,to,p,r,terminal\na,b,1,1,\nb,{},.5,1,\nb,end,.5,1,yes\n"
    assert st.load(write(text.format("a"))).terminal_states == ("end",)
    with pytest.raises(st.InputError, match="line 3: state 'c' has no rows, but the table"):
        st.load(write(text.format("c")))


def test_a_column_that_ends_episodes_is_never_passed_over(write):
    text = "s,to,r,done\na,goal,1,true\ngoal,{},true\n"
    assert st.load(write(text.format("goal,0"))).terminal_states == ("goal",)
    with pytest.raises(st.InputError, match=r"line 3: state 'goal' goes on here.* 'done'"):
        st.load(write(text.format("goal,5")))


@pytest.mark.parametrize(("known", "end"), [("hold", "sold"), ("close", "closed")])
def test_a_saved_table_with_no_declarations_still_loads(write, known, end):
    path = write(f"state,next_state,probability,reward\n{known},{end},1.0,2.0\n")
    assert "to differ" in st.load(path).notes[0]


def test_a_slip_makes_no_arm_or_category(write):
    log = write("arm,reward,p\nold,1,.5\nOLD,0,.5\nold,0,.5\n")
    with pytest.raises(st.InputError, match=r"line 3: the arm 'OLD' looks like a typo.* arms="):
        st.bandits.assess(log, "uniform")
    assert st.bandits.assess(log, "old", arms=["old", "OLD"]).rows == 3
    with pytest.raises(st.InputError, match="line 3: the value under 'arm' 'OLD' looks like"):
        st.bandits.Labelled(log, "reward")


def test_one_slip_is_found_quickly_among_very_many_terminal_states():
    letters = np.random.default_rng(0).integers(97, 123, (2, 40_000, 12), np.uint8)
    state, end = (pl.Series(each.view("S12")[:, 0].astype(str)) for each in letters)
    table, began = pl.DataFrame({"state": state, "to": end}), time.process_time()
    assert st.MDP.from_table(table).n_states == 80_000
    for slip in "x" + state[5], state[5][:6] + state[5][7:]:
        table[9, "to"] = slip
        with pytest.raises(st.InputError, match=f"row 9: state '{slip}'"):
            st.MDP.from_table(table)
    assert time.process_time() - began < 20


@pytest.mark.parametrize("dash", "–—−‑")
def test_another_dash_makes_no_other_state(write, dash):
    with pytest.raises(st.InputError, match="state '31-60' has no rows, and looks like a typo"):
        st.load(write(chain("0-30 > 31-60", f"31{dash}60 > 0-30")))
