"""A saved table loads again the same, or the save says what is lost."""

import fastexcel
import pytest
from conftest import described
from hypothesis import given, settings
from hypothesis import strategies as some

import steersman as st

SUFFIXES = [".csv", ".tsv", ".xlsx", ".parquet"]
NAMES = [
    *("AA", "Aa", "aa", "worn", "wor", "Worn", "hold", "sold", "low stock", "low_stock"),
    *("1", "1.0", "01", "=1+1", "'-x", "a,b", 'say "no"', "two\nlines", "状态", "state", "reward"),
    *("Total", "-", "true", "<r>x</r>", "_x0041_", "12345678901234567"),
]


@some.composite
def models(draw):
    states = draw(some.lists(some.sampled_from(NAMES), min_size=1, max_size=6, unique=True))
    actions = draw(some.lists(some.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
    subsets = some.lists(some.sampled_from(actions), unique=True)
    offered = {state: draw(subsets) for state in states} | {states[0]: actions[:1]}
    outcome = some.tuples(some.just(0.5), some.sampled_from(states), some.floats(-1e9, 1e9))
    rows = {(s, a): [draw(outcome), draw(outcome)] for s in states for a in offered[s]}
    everywhere = dict.fromkeys(states, 1 / len(states))
    model = st.MDP.from_function(everywhere, offered.get, lambda *pair: rows[pair])
    usual = ~model.is_terminal / (~model.is_terminal).sum()
    return model.with_start(draw(some.sampled_from([usual, everywhere, *states])))


@settings(max_examples=150)
@given(models(), some.sampled_from(SUFFIXES), some.booleans())
def test_any_table_that_we_write_loads_again(tmp_path_factory, model, suffix, as_chain):
    model = model.under("uniform") if as_chain else model
    model.save(path := tmp_path_factory.getbasetemp() / f"saved{suffix}")
    for again in st.load(path), st.MDP.from_table(model.to_frame()):
        assert described(again) == described(model)
        starts = [dict(zip(each.states, each.start, strict=True)) for each in (again, model)]
        assert (starts[0], again.notes) == (pytest.approx(starts[1], rel=1e-15), ())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_start_and_a_lone_terminal_state_are_kept(tmp_path, suffix):
    model = st.MRP([[0, 1, 0], [1, 0, 0], [0, 0, 0]], [1, 2, 0], start=[0.25, 0.5, 0.25])
    model.save(tmp_path / f"m{suffix}")
    again = st.load(tmp_path / f"m{suffix}")
    assert (again.start.tolist(), again.is_terminal.tolist()) == ([0.25, 0.5, 0.25], [0, 0, 1])


@pytest.mark.parametrize(
    ("model", "name", "lost"),
    [
        (st.examples.forest().with_labels({"young": [0]}), "m.csv", "the labels"),
        (st.MRP([[1]], [1], states=[" a"]), "m.parquet", "spaces around names"),
        (st.examples.student(), "m.drn", "the names of the states"),
    ],
)
def test_a_save_warns_of_what_is_lost(tmp_path, model, name, lost):
    with pytest.warns(UserWarning, match=f"does not hold {lost}") as caught:
        model.save(tmp_path / name)
    assert caught[0].filename == __file__
    model.save(tmp_path / "whole.npz")  # a warning would be an error


@pytest.mark.parametrize("states", [[1, "1"], ["a", "a "], ["", "b"]])
def test_names_that_a_table_would_merge_are_refused(tmp_path, states):
    with pytest.raises(st.InputError, match="blank or the same as another"):
        st.MRP([[0, 1], [1, 0]], [1, 2], states=states).save(tmp_path / "m.csv")
    assert not list(tmp_path.iterdir())


def test_a_slip_made_later_in_a_saved_table_is_refused(tmp_path):
    st.MRP([[0, 1], [1, 0]], [1, 2], states=["hold", "b"]).save(path := tmp_path / "m.csv")
    path.write_text(path.read_text().replace("b,hold", "b,keep"))
    with pytest.raises(st.InputError, match="line 3: state 'keep' has no rows"):
        st.load(path)


def test_a_cell_too_long_for_excel_is_refused(tmp_path):
    with pytest.raises(st.InputError, match=r"32,767 characters, and the state .* has 40,000"):
        st.MRP([[1]], [1], states=["x" * 40_000]).save(tmp_path / "m.xlsx")


def test_long_ids_keep_their_digits_in_excel(tmp_path):
    ids = [10**16 + 1, 10**16 + 2]
    st.MRP([[0, 1], [1, 0]], [1, 2], states=ids).save(tmp_path / "m.xlsx")
    assert st.load(tmp_path / "m.xlsx").states == list(map(str, ids))


def test_bounds_do_not_move_inward_in_excel(command, tmp_path):
    command("solve", "gridworld", "--discount", 0.9, "--out", tmp_path / "v.xlsx")
    sheet = fastexcel.read_excel(tmp_path / "v.xlsx").load_sheet(0).to_polars()
    exact = st.solve(st.examples.gridworld(), 0.9).to_frame()
    assert sheet["lower", "value", "upper"].equals(exact["lower", "value", "upper"])
