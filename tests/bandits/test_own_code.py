"""Policies and environments that users write."""

import os
import random
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steersman as st
from steersman import bandits as b

COINS = b.Bernoulli([0.2, 0.8])
FAVOURITE = 0


def bonus(total, pulls):
    return 2 * np.sqrt(np.log(total + 1) / pulls)


def test_a_users_ucb_plays_as_ours_does():
    class Mine(b.IndexPolicy):
        def score(self, arm, turn):
            return (
                self.means[arm] + bonus(self.total, self.pulls[arm]) if self.pulls[arm] else np.inf
            )

    assert_array_equal(b.play(Mine(), b.Testbed()).arms, b.play(b.UCB(2), b.Testbed()).arms)


def test_a_policy_with_state_parameters_and_array_arithmetic():
    class ExploreFirst(b.Policy):
        rounds: int = 3

        def setup(self, problem):
            self.turns, self.worst = 0, [0.0] * problem.arms

        def choose(self, turn):
            self.turns += 1
            exploring = self.turns <= self.rounds * len(self.means)
            return self.turns % len(self.means) if exploring else np.argmax(self.means - self.worst)

    study = b.sweep(ExploreFirst(), b.Bernoulli([0, 1]), {"rounds": [1, 5]}, horizon=20, runs=3)
    assert [result.total_regret.tolist() for result in study.values()] == [[1] * 3, [5] * 3]


def test_weights_and_posteriors_give_probabilities():
    class Rare(b.WeightPolicy):
        def weight(self, arm, turn):
            return 1 / (1 + self.pulls[arm])

    class Guess(b.ThompsonPolicy):
        def score(self, arm, turn):
            return turn.rng.normal(self.means[arm], 1)

        def posterior(self, turn):
            return b.StudentT(self.means.copy(), np.ones(2))

    for policy, first in (Rare(), 1 / 3), (Guess(), stats.norm.cdf(0.5**0.5)):
        assert_allclose(policy.start(2).fit(None, [0], [1]).probabilities()[0], first, atol=1e-7)


def test_a_users_environment():
    class Tiring(b.Environment):
        arms = 2

        def begin(self, rng):
            self.means[:] = 1.0

        def pull(self, arm, rng):
            self.means[arm] /= 2
            return 2 * self.means[arm]

    class First(b.IndexPolicy):
        def score(self, arm, turn):
            return -arm

    result = b.simulate(First(), Tiring(), horizon=3, runs=2)
    assert (result.reward.tolist(), result.regret.tolist()) == ([1, 0.5, 0.25], [0, 0.5, 1.25])
    with pytest.raises(st.InputError, match=r"paid 0\.5, but Gittins.. needs rewards of 0 or 1"):
        b.simulate(b.Gittins(), Tiring())


def policy_with(**methods):
    return type("Mine", (b.IndexPolicy,), {"count": 0, "__module__": __name__} | methods)()


def count(self, arm, reward, turn):
    self.count += reward


def new_field(self, arm, turn):
    self.fresh = 1.0
    return 0.0


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"score": lambda self, arm, turn: self.mean[arm]}, r"line \d+\): Mine has no .* 'mean'"),
        ({"score": lambda self, arm, turn: stats.norm.ppf(0.9)}, "cannot be compiled .*norm"),
        ({"score": lambda self, arm, turn: np.random.rand()}, "draw them from the given rng"),
        ({"score": lambda self, arm, turn: random.random()}, "draw them from the given rng"),
        ({"score": lambda self, arm: 0.0}, r"takes \(self, arm\), but is given"),
        ({"score": new_field}, "no number named 'fresh'; give it a first value in setup"),
        ({"score": lambda self, arm, turn: 0.0, "learn": count}, "count began as a whole number"),
        ({"score": lambda self, arm, turn: self.sums[arm] / self.pulls[arm]}, "pull 1: .* is NaN"),
        ({"choose": lambda self, turn: 2}, "chose arm 2, which is not available"),
        ({"choose": lambda self, turn: 0.5}, "must return a whole number"),
        ({"score": lambda self, arm, turn: None}, "must return a number"),
        ({}, "Mine needs a method named score"),
    ],
)
def test_what_cannot_run_is_explained_in_a_sentence(methods, message):
    with pytest.raises(st.InputError, match=message) as error:
        b.simulate(policy_with(**methods), COINS, runs=1)
    assert "\n" not in str(error.value)
    assert len(str(error.value)) < 250


def test_an_index_out_of_range_is_an_error_and_not_a_crash():
    with pytest.raises(IndexError):
        b.play(policy_with(score=lambda self, arm, turn: self.means[arm + 10**9]), COINS)


def test_random_scores_are_not_passed_off_as_certain():
    player = policy_with(score=lambda self, arm, turn: turn.rng.random()).start(2)
    with pytest.raises(st.InputError, match="needs to be a ThompsonPolicy"):
        player.probabilities()


def test_a_changed_global_is_seen_as_in_a_notebook(monkeypatch):
    policy = policy_with(score=lambda self, arm, turn: arm == FAVOURITE)
    assert set(b.play(policy, COINS).arms) == {0}
    monkeypatch.setitem(globals(), "FAVOURITE", 1)
    assert set(b.play(policy, COINS).arms) == {1}


def test_an_edit_is_never_hidden_by_the_cache_and_a_rerun_uses_it(tmp_path):
    (tmp_path / "main.py").write_text("""
import helper
from steersman import bandits as b
from steersman.bandits.game import _play_runs

class Mine(b.IndexPolicy):
    def score(self, arm, turn):
        return arm == helper.favourite()

print(b.play(Mine(), b.Bernoulli(arms=3)).arms[-1], sum(_play_runs.stats.cache_hits.values()))
""")

    def run(favourite):
        (tmp_path / "helper.py").write_text(
            f"ARM = {favourite}\ndef favourite():\n    return ARM\n"
        )
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "main.py"], cwd=tmp_path, env=env, capture_output=True
        )
        return done.stdout.decode().split() or done.stderr.decode()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


WEIGHTS = [0.5, 2.0]


def test_properties_static_methods_and_lists_run_as_in_python():
    class Mine(b.IndexPolicy):
        @property
        def bonus(self):
            return 2 / (1 + self.total)

        @staticmethod
        def twice(x):
            return 2 * x

        def score(self, arm, turn):
            return self.twice(WEIGHTS[0]) * self.bonus if arm == 0 else 0.105

    assert b.simulate(Mine(), COINS, 200, runs=2).pulls.tolist() == [19, 181]


def test_floats_are_not_cut_to_fit_an_array_of_whole_numbers():
    def learn(self, arm, reward, turn):
        self.q[arm] += reward

    with pytest.raises(st.InputError, match="holds whole numbers, but line"):
        b.play(policy_with(q=[0, 0], score=lambda self, arm, turn: 0.0, learn=learn), COINS)


def test_our_methods_check_their_indices_when_users_call_them():
    def learn(self, arm, reward, turn):
        self.tally(arm + 2, reward)

    with pytest.raises(IndexError):
        b.play(policy_with(score=lambda self, arm, turn: 0.0, learn=learn), COINS)


def test_slips_that_would_give_a_wrong_regret_are_refused():
    with pytest.raises(st.InputError, match=r"UCB\.learn cannot be replaced"):
        type("Mine", (b.UCB,), {"learn": count, "__module__": __name__})

    class Blind(b.Environment):
        arms = 2

        def pull(self, arm, rng):
            return rng.normal(loc=arm) + rng.integers(1, 3)

    with pytest.raises(st.InputError, match=r"must set self\.means"):
        b.play(b.UCB(), Blind())


def test_a_parameter_that_is_set_later_counts():
    changed = b.Gaussian([0, 1])
    changed.noise = 100
    assert_array_equal(b.play(b.UCB(), changed).arms, b.play(b.UCB(), b.Gaussian([0, 1], 100)).arms)


def test_a_users_lazy_imports_are_compiled_in(tmp_path, monkeypatch):
    (tmp_path / "lazy_settings.py").write_text("ARM = 2")
    (tmp_path / "lazy_policy.py").write_text("""
lazy from lazy_settings import ARM
from steersman import bandits as b

class Mine(b.IndexPolicy):
    def score(self, arm, turn):
        return arm == ARM
""")
    monkeypatch.syspath_prepend(tmp_path)
    assert b.play(import_module("lazy_policy").Mine(), b.Bernoulli(arms=4)).arms[-1] == 2
