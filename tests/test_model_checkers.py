"""DRN and .tra files mean what they mean to Storm and PRISM, and a saved DRN loads the same."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from test_bounds import build, models
from test_model_files import PRISM, assert_is_the_coin, loaded

import steersman as st
from steersman.formats.drn_writer import write_drn
from steersman.views.saving import losses


def drn(body, rewards="", header=""):
    states = body.count("state ")
    head = f"@type: MDP\n@parameters\n\n{header}@reward_models\n{rewards}\n@nr_states\n{states}\n"
    return f"{head}@nr_choices\n{max(body.count('action '), states)}\n@model\n{body}"


def loop(state="init", action="go"):
    return f"state 0 {state}\n\taction {action}\n\t\t0 : 1\n"


def paid(model):
    return {name: model.with_reward(name).dynamics.rewards.tolist() for name in model.reward_names}


def test_brackets_in_a_name_are_not_rewards(write):
    mdp = st.load(write(drn(loop("[1] init q[2]", "move[3] [5]"), "r"), "m.drn"))
    assert (list(mdp.actions), set(mdp.labels)) == (["move[3]"], {"init", "q[2]"})
    assert paid(mdp) == {"r": [6]}
    mdp = st.load(write(drn(loop("q[2] init", "move[3]")), "m.drn"))
    assert (list(mdp.actions), set(mdp.labels), paid(mdp)) == (["move[3]"], {"init", "q[2]"}, {})


@pytest.mark.parametrize(
    ("header", "state", "action", "expected"),
    [
        (" b ", "[1, 2]", "[0, 0]", {"": [1], "b": [2]}),
        ("a  ", "[1, 2]", "[0, 0]", {"a": [1], "": [2]}),
        ("a ", "", "[1, 2]", {"a": [1], "": [2]}),
        ("a\tb", "[1]", "[1, 2]", {"a": [2], "b": [2]}),
        ("a b", "[1]", "", {"a": [1]}),
        ("a", "[1, 2]", "[4]", {"a": [5], "rew1": [2]}),
        (" ", "[1, 2]", "", {"": [1], "rew1": [2]}),
    ],
)
def test_rewards_take_their_names_by_position(write, header, state, action, expected):
    text = drn(loop(f"{state} init", f"go {action}"), header)
    assert paid(st.load(write(text, "m.drn"))) == expected


def test_placeholders_and_a_state_with_no_action_line(write):
    body = "state 0 [$r] init\n0 : $p\n1 : 3/4\nstate 1\n1 : 1\n"
    mdp = st.load(write(drn(body, "r", "@placeholders\n$p : 1/4\n$r : 3\n"), "m.drn"))
    assert (mdp.transitions(0, "0"), paid(mdp)) == ({0: 0.25, 1: 0.75}, {"r": [3, 0]})
    with pytest.raises(st.InputError, match=r"line 11: the reward '\$r'"):
        st.load(write(drn(body, "r"), "m.drn"))


def test_a_reward_that_no_action_would_pay_is_refused(write):
    text = drn(loop() + "state 1 [2]\nstate 2\naction a\n0 : 1\naction b\n0 : 1\n", "r")
    with pytest.raises(st.InputError, match="line 14: the state has a reward, but no action"):
        st.load(write(text, "m.drn"))


WORDS = some.sampled_from(["a", "q[2]", "m[1,2]", "x=1", "b]"])
LISTS = some.lists(some.integers(0, 9), max_size=3).map(lambda xs: f" {xs}" if xs else "")
ACTIONS = some.tuples(WORDS, LISTS, some.integers(0, 2))
STATES = some.tuples(LISTS, some.lists(WORDS | some.just('"[3] c [4]"'), max_size=2), ACTIONS)


@settings(max_examples=100)
@given(
    some.lists(some.sampled_from(["", "a", "b"]), unique=True, min_size=1),
    some.lists(STATES, min_size=3, max_size=3),
)
def test_storm_reads_the_same_labels_actions_and_rewards(tmp_path_factory, names, states):
    stormpy, path = pytest.importorskip("stormpy"), tmp_path_factory.getbasetemp() / "both.drn"
    body = "".join(
        f"state {s}{own} init {' '.join(labels)}\n\taction {action}{extra}\n\t\t{after} : 1\n"
        for s, (own, labels, (action, extra, after)) in enumerate(states)
    )
    path.write_text(drn(body, " ".join(names)))
    options = pytest.importorskip("stormpy.io").DirectEncodingParserOptions()
    options.build_choice_labeling = True
    theirs, ours = stormpy.build_model_from_drn(str(path), options=options), st.load(path)
    assert paid(ours) == {
        name: [
            (r.has_state_rewards and r.get_state_reward(s))
            + (r.has_state_action_rewards and r.get_state_action_reward(s))
            for s in range(3)
        ]
        for name, r in theirs.reward_models.items()
    }
    for s in range(3):
        assert {
            name for name in ours.labels if ours.labels[name][s]
        } == theirs.labeling.get_labels_of_state(s)
        assert set(ours.actions_in(s)) == theirs.choice_labeling.get_labels_of_choice(s)


def saved(model, path):
    with path.open("wb") as stream:
        write_drn(model, stream)
    return st.load(path)


def lost(model):
    return "; ".join(losses(model, Path("m.drn")))


COSTS = {"state": [0, 0], "action": ["cheap", "dear"], "next_state": [1, 1], "cost": [1, 5]}


def test_costs_are_still_minimised_after_a_round_trip(tmp_path):
    mdp = st.MDP.from_table(COSTS | {"probability": [1, 1]})
    again = saved(saved(mdp, tmp_path / "a.drn"), tmp_path / "b.drn")
    assert (again.costs, st.solve(again, 0.9).action(0)) == (True, "cheap")
    assert "minimi" not in lost(mdp)
    stormpy = pytest.importorskip("stormpy")
    theirs = stormpy.build_model_from_drn(str(tmp_path / "b.drn"))
    formula = stormpy.parse_properties('Rmin=? [F "deadlock"]')[0]
    assert stormpy.model_checking(theirs, formula).get_finite_value_vector()[0] == 1


def test_a_reward_that_is_only_named_cost_is_not_minimised(write):
    mdp = st.load(write(drn(loop("init deadlock", "0 [0]"), "cost"), "m.drn"))
    assert (mdp.costs, mdp.terminal_states) == (False, ())


@settings(max_examples=40)
@given(models())
def test_a_round_trip_keeps_the_pairs_and_the_terminal_states(tmp_path_factory, model):
    mdp = build(model).with_labels({"q[2] now": [0], "none": []})
    again = saved(mdp, tmp_path_factory.getbasetemp() / "round.drn")
    assert_array_equal([again.is_terminal, again.start > 0], [mdp.is_terminal, mdp.start > 0])
    assert all(np.array_equal(again.labels[name], mask) for name, mask in mdp.labels.items())
    assert again.n_pairs == mdp.n_pairs
    for s, action in mdp.pairs:
        assert again.reward(s, action) == mdp.reward(s, action)
        assert again.transitions(s, action) == pytest.approx(mdp.transitions(s, action))


@pytest.mark.parametrize("header", [" reward", "reward "])
def test_a_round_trip_keeps_a_reward_with_no_name(write, tmp_path, header):
    mdp = st.load(write(drn(loop("[1, 2] init", "move[3]"), header), "m.drn"))
    again = saved(mdp, tmp_path / "again.drn")
    assert (paid(again), list(again.actions), lost(mdp)) == (paid(mdp), ["move[3]"], "")


def test_a_terminal_loop_that_was_edited_is_an_action(write):
    body = "state 0 init\naction __TERMINAL__ [2]\n0 : 1\nstate 1\naction __TERMINAL__\n0 : 1\n"
    assert st.load(write(drn(body, "r"), "m.drn")).terminal_states == ()


def test_names_that_drn_cannot_spell_are_reported():
    mdp = st.MDP.from_arrays(np.ones((3, 1, 1)), [[1, 2, 3]], actions=["a b", "a_b", "__NOLABEL__"])
    assert lost(mdp) == "the spelling of the actions 'a b', '__NOLABEL__'"
    assert "the labels 'a\"b', 'init' as" in lost(mdp.with_labels({'a"b': [0], "init": []}))


def copied(source, pattern, folder, stem, packed):
    for path in source.glob(pattern):
        name = stem + path.name.removeprefix(pattern.partition("*")[0].rstrip("."))
        content = gzip.compress(path.read_bytes()) if packed else path.read_bytes()
        (folder / (name + ".gz" * packed)).write_bytes(content)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "pattern", "neighbour", "end", "reward", "total"),
    [
        ("robot", "robot*", "robot5", "goal2", "time", 19 / 15),
        ("robot", "robot*", "robot1", "goal2", "time", 19 / 15),
        ("dice", "dice.*[bwa]", "dice2", "end", None, 11 / 3),
    ],
)
def test_a_neighbours_rewards_are_not_added(
    data, tmp_path, packed, name, pattern, neighbour, end, reward, total
):
    for stem in name, neighbour:
        copied(data / "prism", pattern, tmp_path, stem, packed)
    for stem in name, neighbour:
        model = st.load(tmp_path / f"{stem}.tra{'.gz' * packed}")
        solution = st.solve(model, until=end, reward=reward, minimize=True)
        assert solution.start_value == pytest.approx(total)


@pytest.mark.parametrize("neighbour", ["m2", "m3", "m12"])
def test_numbered_rewards_beside_a_numbered_copy(write, neighbour):
    mdp = loaded(write, PRISM | {neighbour + name[1:]: text for name, text in PRISM.items()})
    assert_is_the_coin(mdp)
    assert mdp.notes == ()


CHAIN = {"m.tra": "2 2\n0 1 1\n1 1 1\n", "m.lab": '0="init"\n0: 0\n'}


@pytest.mark.parametrize(
    ("others", "names", "note"),
    [
        (["m.srew", "m1.srew"], [""], "did not read 'm1.srew'"),
        (["m1.srew", "m3.srew"], ["1"], "did not read 'm3.srew'"),
        (["m1.srew", "m1.tra.gz"], [], "has no rewards"),
        (["m.a.state.rew", "m.b.state.rew", "m.b.tra"], ["a"], ""),
        (["m.SREW"], [""], ""),
        (["m.rew", "m.rewi"], [], "did not read 'm.rew', 'm.rewi'"),
    ],
)
def test_which_reward_files_are_the_models(write, others, names, note):
    files = {name: "0 1\n" if name.endswith(".rew") else "2 1\n0 1\n" for name in others}
    model = loaded(write, CHAIN | files)
    assert (list(model.reward_names), bool(model.notes)) == (names, bool(note))
    assert note in "".join(model.notes)


def test_a_title_in_one_file_of_a_pair_names_both(write):
    files = {"m1.srew": '# Reward structure "time"\n2 1\n0 1\n', "m1.trew": "2 1\n0 1 2\n"}
    assert paid(loaded(write, CHAIN | files)) == {"time": [3, 0]}


@pytest.mark.parametrize(
    ("lines", "mean", "noted"),
    [(["0 1 4"], 1, True), (["0 1 4", "0 1 8"], 7, False), (["0 1 0", "0 1 8"], 6, False)],
)
def test_a_chain_with_two_actions_to_one_successor(write, lines, mean, noted):
    files = CHAIN | {"m.tra": "2 3\n0 1 0.25 a\n0 1 0.75 b\n1 1 1\n"}
    chain = loaded(write, files | {"m.trew": "\n".join([f"2 {len(lines)}", *lines])})
    assert (chain.reward(0), chain.transitions(0), bool(chain.notes)) == (mean, {1: 1}, noted)
    with pytest.raises(st.InputError, match="line 4: this transition already has a reward"):
        loaded(write, files | {"m.trew": "2 3\n0 1 1\n0 1 1\n0 1 1\n"})


@pytest.mark.parametrize(
    "files",
    [
        {"m.tra": "4 3\n0 1 0.5\n0 2 0.5\n3 3 1\n", "m.srew": "4 1\n1 2\n"},
        {"m.tra": "4 3\n0 1 0.5\n0 2 0.5\n3 3 1\n", "m.trew": "4 1\n1 1 2\n"},
        {"m.tra": "4 2 3\n0 0 1 0.5 a\n0 0 2 0.5 a\n3 0 3 1\n", "m.srew": "4 1\n1 2\n"},
        {"m.tra": "dtmc\n0 1 0.5\n0 2 0.5\n3 3 1\n", "m.state.rew": "1 2\n"},
    ],
)
def test_a_deadlock_goes_on_paying_its_reward(write, files):
    model = loaded(write, files)
    assert_allclose(st.solve(model, horizon=4).values, [3, 8, 0, 0])
    assert (model.terminal_states, model.labels["deadlock"].tolist()) == ((2,), [0, 1, 1, 0])


def test_with_no_labels_the_start_is_state_0(write):
    model = loaded(write, {"m.tra": CHAIN["m.tra"]})
    assert (model.start.tolist(), model.labels["init"].tolist()) == ([1, 0], [1, 0])
    assert "the start is state 0" in model.notes[0]
    assert "no state init" in loaded(write, CHAIN | {"m.lab": '0="init"\n'}).notes[-1]


def test_storms_labels_may_be_declared_on_several_lines(write):
    labels = "#DECLARATION\ninit\ndone\n#END\n1 init\n0 done\n"
    assert loaded(write, CHAIN | {"m.lab": labels}).start.tolist() == [0, 1]
