"""Sums, seeds, threads, workers and refusals."""

import dataclasses
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steersman as st
from steersman import bandits as b
from steersman.core.compiled import live
from steersman.core.jit import kernel
from steersman.core.streams import Random


def assert_same(one, other):
    for field in dataclasses.fields(one):
        assert_array_equal(getattr(one, field.name), getattr(other, field.name))


def test_curves_and_errors_agree_with_the_runs_totals():
    result = b.simulate(b.UCB(), b.Testbed(shift=1e9), horizon=1, runs=333)
    assert_allclose(result.reward, result.total_reward.mean(), rtol=1e-15)
    assert_allclose(result.reward_se, stats.sem(result.total_reward), rtol=1e-6)
    assert_allclose(result.optimal_se, stats.sem(result.total_optimal))
    result = b.simulate(b.UCB(), b.Testbed(), horizon=70, runs=333)
    assert_allclose(result.regret[-1], result.total_regret.mean())
    assert_allclose(result.regret_se[-1], stats.sem(result.total_regret))
    assert_allclose(result.optimal.sum(), result.total_optimal.mean())
    assert result.pulls.sum() == pytest.approx(70)
    interval = stats.ttest_1samp(result.total_regret, 0).confidence_interval()
    value, low, high, _ = result.final_regret
    assert (
        1 < (value - low) / (value - interval.low) < (high - value) / (interval.high - value) < 1.4
    )


def test_play_is_the_first_run_and_one_run_has_no_error():
    one = b.simulate(b.UCB(), b.Testbed(), runs=1, seed=5)
    assert_array_equal(one.reward, b.play(b.UCB(), b.Testbed(), seed=5).rewards)
    assert np.isnan(one.regret_se).all()


def test_policies_face_the_same_problems():
    runs = [b.play(policy, b.Drifting(), seed=3) for policy in (b.UCB(1), b.EpsilonGreedy())]
    assert_array_equal(runs[0].means, runs[1].means)
    study = b.compare([b.UCB(), b.EpsilonGreedy()], b.Testbed(), runs=200)
    best = [r.total_reward + r.total_regret for r in study.values()]  # up to the noise
    assert np.corrcoef(best)[0, 1] > 0.99
    assert_same(study["UCB()"], b.simulate(b.UCB(), b.Testbed(), runs=200))


@pytest.mark.parametrize("threads", [1, 7])
def test_the_number_of_threads_changes_nothing(threads):
    with ThreadPoolExecutor(threads) as pool:
        pooled = b.simulate(b.UCB(), b.Testbed(), 100, runs=501, executor=pool)
    assert_same(pooled, b.simulate(b.UCB(), b.Testbed(), 100, runs=501))


@pytest.mark.filterwarnings("default")
def test_a_dask_cluster_gives_the_same_result():
    from distributed import Client, LocalCluster

    class Timid(b.IndexPolicy):
        def score(self, arm, turn):
            return self.means[arm] - 0.1 * arm

    policies = [b.EpsilonGreedy(lambda t: 1 / t), Timid(), b.UCB()]
    table = b.Oblivious(np.random.default_rng(0).random((200, 3)))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    addresses = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, processes=True, **options, **addresses) as cluster,
        Client(cluster) as client,
    ):
        far = b.compare(policies, table, runs=3000, executor=client.get_executor())
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > len(policies)  # so each one's runs were cut into blocks
    for name, near in b.compare(policies, table, runs=3000).items():
        assert_same(far[name], near)


def test_memory_does_not_grow_with_runs_times_horizon():
    b.simulate(b.Greedy(), b.Testbed(), 1, 1)
    tracemalloc.start()
    b.simulate(b.Greedy(), b.Testbed(), horizon=5000, runs=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 20_000 / 5  # a fifth of a byte a pull


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_long_study_shows_a_bar_and_stops_at_ctrl_c():
    code = """
import signal, sys
from steersman import bandits as b
signal.signal(signal.SIGINT, signal.default_int_handler)
b.simulate(b.UCB(), b.Testbed(), 1, 1)
try:
    b.simulate(b.UCB(), b.Testbed(arms=100_000), horizon=10**6, runs=100, progress=True)
except KeyboardInterrupt:
    sys.exit(7)
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as child:
        try:
            assert "-] 0 of 100 runs" in child.stderr.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(timeout=10) == 7
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("epsilon", "expected"),
    [
        (b.LinearDecay(1, 0.2), [1, 0.8, 0.6, 0.4, 0.2]),
        (b.LinearDecay(1, 0.2, steps=3), [1, 0.6, 0.2, 0.2, 0.2]),
        (b.ExponentialDecay(0.8, 0.05), [0.8, 0.4, 0.2, 0.1, 0.05]),
        (lambda t: 1 / t, [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    ],
)
def test_schedules(epsilon, expected):
    player = b.EpsilonGreedy(epsilon).start(2, horizon=5).fit(None, [0], [1])
    for value in expected:
        assert 2 * player.probabilities()[1] == pytest.approx(value)
        player.choose()


def test_a_falling_temperature_tends_to_greedy():
    player = b.Softmax(b.ExponentialDecay(1, 0.01, 3)).start(2).fit(None, [0], [1])
    for temperature in (1, 0.1, 0.01):
        assert player.probabilities()[1] == pytest.approx(1 / (1 + np.exp(1 / temperature)))
        player.choose()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: b.simulate(b.KLUCB(), b.Testbed()), r"KLUCB\(\) does not fit Testbed"),
        (lambda: b.simulate(b.LinUCB(), b.Testbed()), "needs a context"),
        (lambda: b.simulate(b.PrimalDual(), b.Bernoulli([0.5])), "needs budgets"),
        (lambda: b.simulate(b.Gittins(), b.Oblivious([[0.5, 1]])), "rewards of 0 or 1"),
        (lambda: b.simulate(b.BayesOptimal(), b.Bernoulli(arms=500)), "beliefs"),
        (lambda: b.simulate(b.UCB, b.Testbed()), r"did you mean UCB\(\)"),
        (lambda: b.simulate(b.Testbed(), b.UCB()), "expected a bandit Policy"),
        (lambda: b.simulate(b.UCB(), b.Testbed(), horizon=0), "horizon must be"),
        (lambda: b.simulate(b.UCB(), b.Testbed(), runs=1e12), "runs must be"),
        (lambda: b.simulate(b.UCB(), b.Testbed(), seed=-1), "seed must be"),
        (lambda: b.simulate(b.UCB(), b.Testbed(arms=0)), "arms must be"),
        (lambda: b.simulate(b.UCB(), b.Oblivious(np.eye(3)), 4), "longer than the 3 rows"),
        (lambda: b.compare([], b.Testbed()), "no policy"),
        (lambda: b.sweep(b.UCB(), b.Testbed(), {"k": [1]}), "no parameter 'k'"),
        (lambda: b.sweep(b.GaussianThompson(), b.Testbed(), {"noise": [1]}), "policy.noise"),
        (lambda: b.EpsilonGreedy(1.5), "epsilon must be"),
        (lambda: b.Softmax(b.LinearDecay(1, 0)), "temperature at step 2 must be"),
        (lambda: b.Bernoulli([0.5, 1.2]), "arm 1 has 1.2"),
        (lambda: b.Knapsack([0.5, 0.5], [1], 3), "2 arms, but 1 costs"),
        (lambda: b.UCB().start(2).learn(2, 1), "arm 2 is not one"),
        (lambda: b.UCB().start(2).choose(among=[]), "no arm"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(st.InputError, match=message):
        call()


def test_a_wider_range_of_rewards_can_be_stated():
    rewards = np.random.default_rng(0).integers(2, size=(200, 3))
    unit = b.play(b.Exp3(), b.Oblivious(rewards))
    wide = b.play(b.Exp3(reward_range=(-2, 6)), b.Oblivious(8 * rewards - 2))
    assert_array_equal(unit.arms, wide.arms)


@kernel
def _draw(rng, shapes, out):
    rng.seed(1, 2)
    rng.normals(out[0])
    for i in range(len(shapes)):
        rng.gammas(shapes[i], out[6 + i])
    for i in range(out.shape[1]):
        out[1, i], out[2, i], out[3, i] = rng.normal(), rng.random(), rng.gamma(0.3)
        out[4, i], out[5, i] = rng.beta(1, 40), rng.chisquare(5)


def test_random_draws_have_their_distributions():
    draws, shapes = np.empty((9, 2_000_000)), [0.5, 1.0, 30.0]
    _draw(live(Random())[0], np.outer(shapes, np.ones(2_000_000)), draws)
    laws = stats.norm, stats.norm, stats.uniform, stats.gamma(0.3), stats.beta(1, 40), stats.chi2(5)
    tails = np.geomspace(1e-5, 0.01, 8)
    edges = np.concatenate([[0], tails, np.linspace(0.02, 0.98, 97), 1 - tails[::-1], [1]])
    for sample, law in zip(draws, [*laws, *map(stats.gamma, shapes)], strict=True):
        counts = np.histogram(sample, law.ppf(edges))[0]
        assert stats.chisquare(counts, len(sample) * np.diff(edges)).pvalue > 1e-4
        assert abs(np.corrcoef(sample[1:], sample[:-1])[0, 1]) < 4 / np.sqrt(len(sample))
