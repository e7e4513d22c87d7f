"""Models from logs, their sampling error, and the Markov test."""

import json
import math

import numpy as np
import polars as pl
import pytest

import steersman as st

HEADER = "episode,state,action,reward,next_state,terminated\n"
LOG = (
    HEADER
    + "1,a,x,1,b,false\n1,b,y,0,end,true\n2,a,x,3,a,false\n2,a,x,1,b,false\n2,b,z,2,end,true\n"
)


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "Our log\n\n" + LOG.replace(",", ";").replace("false", "FALSE").replace("true", "1"),
        "t,EP,obs,action,reward,next obs,terminated\n1,1,b,y,0,end,yes\n0,2,a,x,3,a,no\n"
        "0,1,a,x,1,b,no\n2,2,b,z,2,end,yes\n1,2,a,x,1,b,no\n",
    ],
)
def test_the_estimate_has_the_shares_and_only_the_actions_seen(write, text):
    mdp = st.estimate(write(text))
    assert mdp.outcomes("a", "x") == pytest.approx({("b", 1): 2 / 3, ("a", 3): 1 / 3})
    assert dict(zip(mdp.pairs, mdp.counts, strict=True)) == {
        ("a", "x"): 3,
        ("b", "y"): 1,
        ("b", "z"): 1,
    }
    assert (mdp.terminal_states, mdp.start[mdp.states.index("a")]) == (("end",), 1)


def test_a_state_that_is_never_left_is_not_taken_for_an_end(write):
    cut = LOG + "3,a,w,9,c,false\n3,c,x,9,d,false\n"
    mdp = st.estimate(write(cut))
    assert (mdp.terminal_states, mdp.outcomes("a", "w")) == (("end",), {("c", 9): 1})
    assert mdp.outcomes("c", "x") == pytest.approx({("b", 9): 2 / 3, ("a", 9): 1 / 3})
    assert (mdp.cut_counts[mdp.pair("c", "x")], mdp.cut_counts.sum()) == (1, 1)
    assert "nothing is known of what follows: 'c', 'd'" in mdp.notes[0]
    unflagged = write("".join(line.rpartition(",")[0] + "\n" for line in cut.splitlines()))
    with pytest.raises(st.InputError, match=r"never says what follows .*'end'.*terminal="):
        st.estimate(unflagged)
    assert st.estimate(unflagged, terminal=["end"]).terminal_states == ("end",)


def test_an_end_that_is_a_flag_on_the_step(write):
    mdp = st.estimate(write(HEADER + "1,a,x,1,a,0\n1,a,x,1,a,1\n"))
    assert st.solve(mdp, 1).value("a") == pytest.approx(2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,x,1,b,0\n1,c,x,1,b,1\n", "line 3: the state is 'c', but .* led to 'b'"),
        ("1,a,x,1,b,1\n1,b,x,1,b,1\n", "line 3: .* ended it"),
        ("1,a,x,nan,b,1\n", "line 2: the reward is nan"),
        ("1,a,x,1,b,maybe\n", "line 2: terminated is 'maybe'"),
        ("1,a,x,1,b,0\n", "every step leads on"),
    ],
)
def test_a_bad_log(write, rows, message):
    with pytest.raises(st.InputError, match=message):
        st.estimate(write(HEADER + rows))


def test_a_growing_log_recovers_the_model():
    mdp, errors = st.examples.random(10), []
    true = st.solve(mdp, 0.9)
    for episodes in (30, 3000):
        found = st.solve(st.estimate(st.rollout(mdp, "uniform", episodes, 100)), 0.9)
        errors.append(abs(found.values - true.values).max())
    assert errors[1] < errors[0] / 3
    assert st.evaluate(mdp, found.policy, 0.9).start_value == pytest.approx(
        true.start_value, rel=1e-3
    )


@pytest.mark.parametrize(("name", "discount"), [("random", 0.9), ("grid-4x3", 1)])
def test_the_sampling_interval_covers(name, discount):
    mdp, trials, found = st.examples.named(name), 80, []
    policy = st.solve(mdp, discount).policy
    true = st.evaluate(mdp, policy, discount).start_value
    for seed in range(trials):
        estimated = st.estimate(st.rollout(mdp, "uniform", 300, 100, seed=seed))
        found.append(st.evaluate(estimated, policy, discount).sampling_interval)
    value, low, high, _ = np.transpose(found)
    assert np.mean((low <= true) & (true <= high)) > 0.95 - 3 * math.sqrt(0.05 * 0.95 / trials)
    assert np.median(high - low) < 3 * 3.92 * value.std()  # it allows for a chosen policy


def test_the_cautious_policy_moves_only_what_is_well_known():
    rows = {
        "s": "s",
        "a": ["bad", "good", "lucky"],
        "to": "end",
        "r": [0, 1, 9],
        "count": [60, 38, 2],
    }
    mdp = st.MDP.from_table(rows)
    assert st.solve(mdp, 1).action("s") == "lucky"
    assert st.cautious_policy(mdp, 1)["s"] == pytest.approx({"good": 0.98, "lucky": 0.02})
    assert st.cautious_policy(mdp, 1, minimize=True)["s"] == pytest.approx(
        {"bad": 0.98, "lucky": 0.02}
    )
    assert st.cautious_policy(mdp, 1, min_count=0)["s"] == "lucky"


def test_on_sepsis_the_naive_estimate_overstates(data):
    """The figures of docs/learning.md."""
    folder = data / "icu-sepsis"
    true = st.load(folder / "model.csv.gz", start=folder / "start.csv")
    clinicians = st.Policy.of(true, folder / "clinicians.csv.gz")
    estimated = st.estimate(log := st.rollout(true, clinicians, episodes=2000))
    policies = (
        st.logged_policy(estimated),
        st.solve(estimated, 1).policy,
        st.cautious_policy(estimated, 1),
    )
    claimed = [st.evaluate(estimated, policy, 1).start_value for policy in policies]
    earned = [st.evaluate(true, {**clinicians, **policy}, 1).start_value for policy in policies]
    assert log["reward"].sum() / 2000 == 0.7645 == pytest.approx(claimed[0], rel=1e-6)
    assert np.round(claimed[1:] + earned, 3).tolist() == [0.972, 0.766, 0.781, 0.785, 0.781]
    intervals = [st.evaluate(estimated, policy, 1).sampling_interval for policy in policies]
    assert list(map(str, intervals)) == ["0.765 ± 0.020", "0.972 (0.000 to 1.000)", "0.766 ± 0.022"]


@pytest.mark.parametrize("name", ["model.csv", "model.npz"])
def test_a_log_is_solved_with_no_code_and_keeps_its_warning(command, tmp_path, name):
    log, model = tmp_path / "log.csv", tmp_path / name
    assert command("rollout", "grid-4x3", "--episodes", 300, "--out", log).code == 0
    assert log.read_text() == command("rollout", "grid-4x3", "--episodes", 300).out
    assert "no sign that history matters" in command("estimate", log, "--out", model).out
    shown = command("solve", model, "--discount", 1).out
    assert ("Sampling error" in shown, "proven" in shown) == (True, False)
    low, high = json.loads(command("solve", model, "--discount", 1, "--json").out)[
        "sampling_interval"
    ]
    assert high - low > 0.01
    assert command("solve", model, "--discount", 1, "--cautious", 20, "--out", log).code == 0
    assert command("evaluate", "grid-4x3", "--discount", 1, "--policy", log).code == 0


def markov_log(seed):
    """From a few steps a state to hundreds, with loops, ends and noisy rewards."""
    rng = np.random.default_rng(seed)
    states, episodes, horizon = [
        (5, 1, 300),
        (60, 30, 10),
        (300, 20, 100),
        (10, 100, 20),
        (2, 5, 6),
    ][seed % 5]
    mdp = st.examples.random(states, rng.integers(1, 4), rng.integers(2, 4), seed=seed)
    log = st.rollout(mdp, "uniform", episodes, horizon, seed=seed)
    return log.with_columns(pl.col("reward") + seed % 2 * rng.normal(size=len(log)))


def test_false_alarms_are_as_rare_as_stated():
    alarms = [st.markov_test(markov_log(seed)).p_value <= 0.05 for seed in range(200)]
    assert np.mean(alarms) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / len(alarms))


def second_order_log(seed, steps, in_reward):
    """In state 0, what comes next tends to repeat the state before."""
    rng, path, rewards = np.random.default_rng(seed), [1, 0], []
    for _ in range(steps):
        echo = path[-1] == 0 and rng.random() < 0.5
        rewards.append(rng.normal() + (2 * path[-2] if echo and in_reward else 0))
        path.append(path[-2] if echo and not in_reward else int(rng.integers(4)))
    return {"state": path[1:-1], "next_state": path[2:], "reward": rewards}


@pytest.mark.parametrize("in_reward", [False, True])
def test_a_second_order_process_is_found_and_its_state_named(in_reward):
    tests = [st.markov_test(second_order_log(seed, 2000, in_reward)) for seed in range(30)]
    assert np.mean([test.p_value <= 0.05 for test in tests]) >= 0.9
    large = st.markov_test(second_order_log(0, 40_000, in_reward))
    assert (large.p_value < 1e-10, large.states[0]) == (True, 0)


def test_a_log_with_no_history_proves_nothing(write):
    assert st.markov_test(write(HEADER + "1,a,x,1,b,1\n")).p_value == 1
