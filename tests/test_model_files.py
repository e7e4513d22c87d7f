"""DRN, .tra, our binary file, and Gymnasium."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from test_bounds import build, models

import steersman as st

DRN = """// A coin that may be tossed again
@type: MDP
@parameters

@reward_models
time money
@nr_states
3
@nr_choices
5
@model
state 0 [1, 0] init "not [yet] done"
\taction toss [0, 2]
\t\t0 : 2/3
\t\t1 : 1/3
\taction toss [0.5, 0]
\t\t1 : 1
\taction __NOLABEL__ [0, 0]
\t\t2 : 1
state 1 [0, 0] done
//[x=1]
\taction 0 [0, 0]
\t\t1 : 1
state 2 [0, 0]
\taction 0 [0, 0]
\t\t2 : 1
"""
PRISM = {
    "m.tra": "# Transitions (MDP)\n3 5 6\n"
    "0 0 0 2/3 toss\n0 0 1 1/3 toss\n0 1 1 1 toss\n0 2 2 1\n1 0 1 1\n2 0 2 1\n",
    "m.lab": '0="init" 1="done" 2="not [yet] done"\n0: 0 2\n1: 1\n',
    "m1.srew": '# Reward structure "time"\n3 1\n0 1\n',
    "m1.trew": '# Reward structure "time"\n3 5 1\n0 1 1 0.5\n',
    "m2.trew": '# Reward structure "money"\n3 5 1\n0 0 1 6\n',
}
STORM = {
    "m.tra": "mdp\n0 0 0 2/3 toss\n0 0 1 1/3 toss\n0 1 1 1 toss\n0 2 2 1\n1 0 1 1\n2 0 2 1\n",
    "m.lab": '#DECLARATION\ninit done "not [yet] done"\n#END\n0 init "not [yet] done"\n1 done\n',
    "m.time.trans.rew": "0 0 0 1\n0 0 1 1\n0 1 1 1.5\n0 2 2 1\n",
    "m.money.trans.rew": "0 0 1 6\n",
}
SETS = {"drn": {"m.drn": DRN}, "prism": PRISM, "storm": STORM}
each_format = pytest.mark.parametrize("files", SETS.values(), ids=SETS)


def loaded(write, files):
    return st.load([write(content, name) for name, content in files.items()][0])  # noqa: RUF015


def assert_is_the_coin(mdp):
    assert set(mdp.actions_in(0)) == {"toss", "toss#2", "2"}
    assert (mdp.start.tolist(), set(mdp.reward_names)) == ([1, 0, 0], {"time", "money"})
    assert [mask.tolist() for name, mask in mdp.labels.items() if " done" in name] == [[1, 0, 0]]
    assert st.solve(mdp, until="done", reward="time", minimize=True).start_value == pytest.approx(
        1.5
    )
    assert st.solve(mdp, 1, reward="money").start_value == pytest.approx(6)
    with pytest.raises(st.InputError, match="several rewards"):
        st.solve(mdp, 0.9)


@each_format
@pytest.mark.parametrize("style", ["plain", "windows", "old mac", "gzip"])
def test_the_model_checkers_formats(write, files, style):
    if style == "windows":
        files = {
            name: "\ufeff" + text.replace("\n", " \r\n") + "\r\n" for name, text in files.items()
        }
    if style == "old mac":
        files = {name: text.replace("\n", "\r") for name, text in files.items()}
    if style == "gzip":
        files = {f"{name}.gz": gzip.compress(text.encode()) for name, text in files.items()}
    assert_is_the_coin(loaded(write, files))


@pytest.mark.parametrize("name", ["out.drn", "out.drn.xz", "out.DRN.gz", "out.npz"])
def test_convert_keeps_labels_and_named_rewards(write, command, tmp_path, name):
    assert command("convert", write(DRN, "m.drn"), tmp_path / name).code == 0
    assert_is_the_coin(st.load(tmp_path / name))


def test_convert_says_what_it_loses_and_spares_its_input(write, command, tmp_path):
    assert "not hold the names" in command("convert", "gridworld", tmp_path / "g.drn").err
    source = write(DRN, "m.drn")
    assert (
        "not hold the labels"
        in command("convert", source, tmp_path / "m.csv", "--reward", "time").err
    )
    assert (
        command("convert", source, source).code
        == command("convert", source, tmp_path / "x.csv").code
        == 2
    )
    assert source.read_text() == DRN
    assert not (tmp_path / "x.csv").exists()


def test_a_large_drn_file_is_read_in_parts(tmp_path):
    mdp = st.examples.random(3000)
    mdp.save(tmp_path / "big.drn")
    again = st.load(tmp_path / "big.drn")
    assert abs(again.transition_matrix() - mdp.transition_matrix()).max() < 1e-15
    assert_array_equal(again.dynamics.rewards, mdp.dynamics.rewards)
    lines = (tmp_path / "big.drn").read_text().split("\n")
    (tmp_path / "big.drn").write_text("\n".join([*lines[:-9], "oops", *lines[-9:]]))
    with pytest.raises(st.InputError, match=f"line {len(lines) - 8}: is no state"):
        st.load(tmp_path / "big.drn")


@pytest.mark.parametrize("name", ["student", "grid-4x3", "gambler"])
@pytest.mark.filterwarnings("ignore:.* does not hold")
def test_storm_loads_what_we_write_and_agrees(tmp_path, name):
    stormpy = pytest.importorskip("stormpy")
    model = st.examples.named(name).with_labels(
        {"my goal": [st.examples.named(name).terminal_states[-1]]}
    )
    model.save(tmp_path / "m.drn")
    theirs = stormpy.build_model_from_drn(str(tmp_path / "m.drn"))
    assert "my goal" in theirs.labeling.get_labels()
    for formula, ours in [
        ('Pmax=? [F<=9 "deadlock"]', st.reach(model, model.is_terminal, horizon=9)),
        ("Rmax=? [C<=7]", st.solve(model, horizon=7)),
    ]:
        result = stormpy.model_checking(theirs, stormpy.parse_properties(formula)[0])
        assert_allclose(result.get_finite_value_vector(), ours.values, atol=1e-12)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.drn": DRN.replace("\n3\n", f"\n{10**12}\n")}, "line 8: @nr_states is '1000000000000'"),
        ({"m.drn": DRN[: DRN.index("state 2")]}, "line 23: the file ends after 2, but line 8"),
        ({"m.drn": DRN.replace("2/3", "0.5")}, r"line 14: state 0, action 'toss'.* sum to 0\.83"),
        ({"m.drn": DRN.replace("1/3", "1/x")}, "line 15: the probability '1/x'"),
        ({"m.drn": DRN.replace("\t\t2 : 1\ns", "\t\t7 : 1\ns")}, "line 19: .* 7 is out of range"),
        ({"m.drn": DRN.replace("[0, 2]", "[0, 2")}, "line 13: .* no closing"),
        ({"m.drn": DRN.replace("[0, 0] done", "done [0, 0]")}, "line 20: .* before its labels"),
        ({"m.drn": DRN.replace("time money", "time time")}, "needs distinct names"),
        (PRISM | {"m1.srew": "3 1\n0 1 1\n"}, "line 2: needs an index and a reward"),
        (PRISM | {"m2.srew": PRISM["m1.srew"]}, "line 2: the reward 'time' is also in m1.srew"),
        ({"m.drn": DRN.replace("state 1", "state 2", 1)}, "line 20: state 1 should come next"),
        ({"m.drn": DRN.replace("MDP", "CTMC")}, "continuous-time"),
        ({"m.drn": DRN.replace("@parameters\n", "@parameters\np")}, "parametric"),
        ({"m.drn": DRN.replace("2/3", "[0.6, 0.7]")}, "interval"),
        ({"m.tra": f"{10**12} 1\n0 0 1\n"}, "line 1: 1,000,000,000,000 states are too many"),
        ({"m.tra": f"dtmc\n0 {10**12} 1\n"}, "line 2: state 1000000000000 is out of range"),
        ({"m.tra": "2 3\n0 1 1\n1 1 1\n"}, "line 3: the file ends after 2 transitions"),
        ({"m.tra": "dtmc\n0 1 1\n"}, "line 2: the file ends, but state 1 has no"),
        ({"m.tra": "ctmc\n0 0 1\n"}, "continuous-time"),
        (PRISM | {"m.lab": '0="init"\n0: 1\n'}, "m.lab, line 2: the label '1' is not declared"),
        (STORM | {"m.money.trans.rew": ""}, "line 1: the file is empty"),
        (STORM | {"m.money.trans.rew": "0 0 2 6\n"}, "line 1: the model has no such transition"),
    ],
)
def test_a_bad_file_gets_its_line(write, files, message):
    with pytest.raises(st.InputError, match=message):
        loaded(write, files)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux counts it")
def test_a_boastful_header_takes_no_memory(write):
    paths = (
        write(DRN.replace("\n3\n", f"\n{10**12}\n"), "m.drn"),
        write(f"{10**9} 1\n0 0 1\n", "m.tra"),
    )
    code = """
import re, sys, pathlib
from steersman.cli.main import main
print([main(["explain", path]) for path in sys.argv[1:]])
status = pathlib.Path("/proc/self/status").read_text()
assert int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) < 500_000
"""
    done = subprocess.run(
        [sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[2, 2]\n"


def mutated(data, rng):
    pieces = (
        b"\n",
        b" ",
        b"-1",
        b"9" * 25,
        b"nan",
        b"1e999",
        b"[",
        b"]",
        b'"',
        b"/0",
        b"\xff",
        b"\0",
        b":",
    )
    at, other = sorted(rng.integers(len(data), size=2))
    changes = (
        data[:at],
        data[:at] + data[other:],
        data[:other] + data[at:],
        data[:at] + pieces[rng.integers(len(pieces))] + data[at + rng.integers(2) :],
        data[:at] + bytes([rng.integers(256)]) + data[at + 1 :],
    )
    return changes[rng.integers(len(changes))]


@pytest.mark.parametrize("kind", [*SETS, "npz"])
def test_mutated_files_are_refused_or_are_sound_models(write, tmp_path, kind):
    st.load(write(DRN, "m.drn")).save(tmp_path / "m.npz")
    files = {name: text.encode() for name, text in SETS.get(kind, {}).items()}
    files, refused = files or {"m.npz": (tmp_path / "m.npz").read_bytes()}, 0
    rng = np.random.default_rng(4)
    for _ in range(500):
        name = rng.choice(list(files))
        try:
            model = loaded(write, files | {name: mutated(files[name], rng)})
        except st.InputError:
            refused += 1
            continue
        assert_allclose(model.transition_matrix().sum(1), 1)
        st.reach(model, 0)
    assert 250 < refused < 500


@settings(max_examples=60)
@given(models())
def test_the_binary_file_loses_nothing(tmp_path_factory, model):
    mdp, path = build(model).with_labels({"首": [0]}), tmp_path_factory.getbasetemp() / "round.npz"
    mdp.save(path)
    again = st.load(path)
    assert again.to_frame().equals(mdp.to_frame())
    assert (again.states, again.actions, again.rounding) == (mdp.states, mdp.actions, mdp.rounding)
    assert_array_equal([again.start, again.labels["首"]], [mdp.start, mdp.labels["首"]])
    assert not again.dynamics.rows.probabilities.flags.writeable


def test_a_file_of_format_version_2_still_opens():
    model = st.load(Path(__file__).parent / "stored" / "model-2.npz")
    assert model.outcomes("bet") == {("won", 1): 0.6, ("stuck", -10): 0.4}
    assert (model.counts, model.cut_counts, model.reward_range) == ([1000], [400], (-20, np.inf))


def test_a_file_of_format_version_1_still_opens():
    mdp = st.load(Path(__file__).parent / "stored" / "model-1.npz")
    assert mdp.to_frame().equals(st.examples.grid_4x3().to_frame())
    assert (mdp.states[0], mdp.labels["top"].sum()) == ((0, 0), 4)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        (
            "about",
            lambda a: np.frombuffer(
                json.dumps(json.loads(a.tobytes()) | {"version": 9}).encode(), "u1"
            ),
            "version 9",
        ),
        ("successors", lambda a: a + 100, "damaged"),
        ("probabilities", lambda a: a * 1.001, "damaged"),
        ("row_of", lambda a: a[:-1], "damaged"),
        ("start", lambda a: np.array([print], object), "damaged"),
    ],
)
def test_a_binary_file_is_not_trusted(tmp_path, member, change, message):
    st.examples.forest().save(path := tmp_path / "m.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {member: change(arrays[member])})
    with pytest.raises(st.InputError, match=message):
        st.load(path)


def test_b9_the_end_of_an_episode_is_a_flag():
    assert st.solve(
        st.MDP.from_gymnasium({0: {0: [(1, 0, 1, True)]}}), 0.9
    ).start_value == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "values", "limit"),
    [
        ("Taxi-v4", [-1.263323, 6.327464, 7.93], None),
        ("CliffWalking-v1", [-7.458134, -12.247898, -13], None),
        ("FrozenLake-v1", [0.068891, 0.542026, 14 / 17], (100, 0.744190)),
        ("FrozenLake8x8-v1", [0.006411, 0.414640, 1], (200, 0.913220)),
    ],
)
def test_gymnasiums_tables(name, values, limit):
    mdp = st.MDP.from_gymnasium(gym.wrappers.RecordEpisodeStatistics(gym.make(name)))
    solutions = [st.solve(mdp, discount, tol=1e-8) for discount in (0.9, 0.99, 1)]
    assert_allclose([solution.start_value for solution in solutions], values, atol=5.1e-7, rtol=0)
    assert st.evaluate(mdp, solutions[-1].policy, 1).start_value == pytest.approx(values[-1])
    if limit:
        assert st.solve(st.load(f"gym:{name}"), horizon=limit[0]).start_value == pytest.approx(
            limit[1], abs=5.1e-7
        )


def test_what_gymnasium_cannot_give():
    for name, message in ("Blackjack-v1", "no table P"), ("os:Nope-v0", "Gymnasium has no"):
        with pytest.raises(st.InputError, match=message):
            st.load(f"gym:{name}")


@pytest.mark.parametrize("name", ["gambler", "student", "grid-4x3", "forest"])
def test_any_model_is_an_environment(name):
    model = st.examples.named(name)
    check_env(model.to_gymnasium(), skip_render_check=True)
    back = st.MDP.from_gymnasium(model.to_gymnasium())
    assert st.solve(back, 0.9).start_value == pytest.approx(
        st.solve(model, 0.9).start_value, rel=1e-5
    )


def test_the_environment_pays_what_the_model_says():
    env, returns = st.examples.student().to_gymnasium(), []
    env.reset(seed=0)
    for _ in range(2000):
        env.reset()
        total, over = 0, False
        while not over:
            _, reward, over, _, _ = env.step(0)
            total += reward
        returns.append(total)
    assert np.mean(returns) == pytest.approx(-12.543210, abs=4 * np.std(returns) / np.sqrt(2000))


def test_a_table_can_be_saved_compressed(tmp_path):
    st.examples.forest().save(tmp_path / "m.csv.gz")
    assert gzip.decompress((tmp_path / "m.csv.gz").read_bytes()).startswith(b"state,action")


def test_gymnasiums_ends_as_targets():
    assert st.solve(st.load("gym:CliffWalking-v1"), until=47).start_value == pytest.approx(-13)
    with pytest.raises(st.InputError, match="cannot be told apart"):
        st.reach(st.load("gym:FrozenLake-v1"), 15)


def test_a_reward_with_no_name_among_others(write):
    assert st.load(write(DRN.replace("time money", " money "), "m.drn")).reward_names == (
        "",
        "money",
    )
