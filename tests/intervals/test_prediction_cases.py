"""Cases H7, H8 and H13: the intervals of `predict`, and learning at discount 1."""

import math
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from prediction_models import (
    Shop,
    blackjack,
    chain,
    corridor,
    cycle,
    named,
    random_walk,
    rare_loss,
    true_values,
)

import steersman as st
from steersman.learning.control import RULES


def covered(found, model, discount):
    """The share of the visited states."""
    truth = true_values(model, discount)
    return ((found.low <= truth + 1e-9) & (truth - 1e-9 <= found.high))[found.visits > 0].mean()


@pytest.mark.parametrize("method", ["first-visit", "every-visit"])
def test_h7_a_loss_that_has_not_come_is_allowed_for(method):
    found = st.predict(rare_loss(), None, method, discount=1, episodes=1000).value(0)
    # By the rule of three: no loss in 1,000 leaves it a probability of up to 0.0037.
    assert found[:3] == pytest.approx((1, 1 - 20_001 * 0.0037, 1), rel=0.01)


def test_h7_the_default_horizon_sees_a_whole_lap():
    found = st.predict(cycle(), discount=0.99, episodes=500)
    assert found.value(0)[:3] == pytest.approx([43.16] * 3, abs=0.5)
    assert (found.visits.min(), covered(found, cycle(), 0.99)) == (500, 1)
    assert st.predict(cycle(), discount=0.99, episodes=500, horizon=100).high[0] > 43.16


@pytest.mark.parametrize("discount", [0.999, 1])
def test_h7_the_default_horizon_lets_long_episodes_end(discount):
    model = chain((0, 0, 0.9995, 1), (0, 1, 0.0005, 1))
    found, truth = st.predict(model, discount=discount, episodes=500), 1 / (1 - 0.9995 * discount)
    assert 0.8 * truth < found.low[0] < truth < found.high[0] < 1.2 * truth


def test_at_discount_1_a_state_that_will_never_pay_again_is_an_end():
    found = st.predict(st.MRP([[0.5, 0.5], [0, 1]], [1, 0], start=0), discount=1)
    assert (found.cut_off, *found.value(0)[1:3]) == pytest.approx((0, 2, 2), abs=0.1)


def test_an_environment_with_a_table_uses_it_for_the_actions_that_were_taken():
    def along_the_cliff(state):
        return 0 if state == 36 else 2 if state % 12 == 11 else 1

    found = st.predict("gym:CliffWalking-v1", along_the_cliff, discount=1, episodes=50).value(36)
    assert found[:3] == pytest.approx([-13] * 3, abs=1.5)


@pytest.mark.parametrize("method", ["first-visit", "td"])
def test_with_no_model_a_side_is_open_until_enough_is_seen(method):
    few, many = (st.predict(Shop(), "uniform", method, discount=0.9, episodes=n) for n in (40, 500))
    assert (few.high[0], few.to_frame()["high"][0]) == (math.inf, math.inf)
    assert "more episodes" in str(few)
    assert 0 < many.low[0] < Shop.value(0.9) < many.high[0] < 4 * Shop.value(0.9)
    assert "more episodes" not in str(many)


class Recorded(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **options):
        self.state, info = super().reset(**options)
        return self.state, info

    def step(self, action):
        after, reward, ended, *rest = super().step(action)
        self.steps.append((self.state, reward, after, ended))
        self.state = after
        return after, reward, ended, *rest


@pytest.mark.parametrize(
    ("initial", "start"), [(None, 0), (0.5, 0.5), ({2: 0.7}, [0, 0, 0.7, 0, 0, 0, 0])]
)
def test_h8_td_is_the_textbooks(initial, start):
    env = Recorded(random_walk(5).to_gymnasium())
    found = st.predict(env, "uniform", "td", discount=1, episodes=100, step=0.1, initial=initial)
    values = np.zeros(7) + start
    for state, reward, after, ended in env.steps:
        values[state] += 0.1 * (reward + (0 if ended else values[after]) - values[state])
    assert sum(ended for *_, ended in env.steps) == 100
    assert_allclose(found.values[found.visits > 0], values[found.visits > 0], rtol=1e-12)


def test_h8_example_6_2():
    options = {"discount": 1, "episodes": 100, "step": 0.1}
    runs = [st.predict(random_walk(5), None, "td", seed=seed, **options) for seed in range(20)]
    assert np.mean([run.value(3).value for run in runs]) == pytest.approx(0.45, abs=0.05)


@pytest.mark.parametrize(
    ("make", "discount", "episodes"),
    [
        (lambda: named("gridworld"), 0.999, 1000),
        (lambda: named("gym:Taxi-v4"), 0.99, 500),
        (lambda: random_walk(400), 1, 30),
    ],
    ids=["grid", "taxi", "chain"],
)
def test_h8_the_interval_of_td_includes_its_bias(make, discount, episodes):
    found = st.predict(make(), "uniform", "td", discount=discount, episodes=episodes)
    assert covered(found, make(), discount) > 0.95
    assert np.isfinite((found.high - found.low)[found.visits > 0]).all()


def test_where_td_has_converged_its_interval_is_narrow_however_short_the_episodes():
    found = st.predict(named("gridworld"), "uniform", "td", discount=0.9, horizon=10)
    assert covered(found, named("gridworld"), 0.9) > 0.9
    errors = abs(found.values - true_values(named("gridworld"), 0.9))
    assert (found.high - found.low < errors + 0.5).all()  # Monte Carlo's are about 50 wide


def test_initial_values_on_the_command(command, write):
    model = write("state,next_state,probability,reward\na,end,1,0\n")
    flags = "learn", model, "--discount", 1, "--episodes", 1, "--step", 0.5, "--json", "--initial"
    for initial in -8, write("state,value\na,-8\n", "values.csv"):
        assert '"value":-4.0' in command(*flags, initial, "--method", "td").out.replace(" ", "")
    assert "--initial is for" in command(*flags, 1).err
    with pytest.raises(st.InputError, match="initial= is for the method 'td'"):
        st.predict(cycle(), discount=0.9, initial=1)


@pytest.mark.parametrize("start", ["a", 0], ids=["bars", "line"])
def test_h13_a_prediction_with_a_cut_episode_is_shown(start):
    found = st.predict(st.MRP([[1.0]], [1.0], states=[start]), discount=1, episodes=1)
    assert (found.cut_off, found.high[0]) == (1, math.inf)
    assert all(words in str(found) for words in ("to inf", "a discount below 1"))
    marker = found.plot().collections[-1].get_offsets()
    assert found.values[0] < marker.max() < math.inf


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *product(["gym:FrozenLake-v1", "blackjack"], RULES),
        ("gambler", "q-learning"),
        ("gambler", "sarsa"),
    ],
)
def test_h13_the_defaults_close_most_of_the_gap_at_discount_1(name, method):
    game = blackjack() if name == "blackjack" else named(name)
    learnt = st.learn(game, method, discount=1)
    uniform = true_values(game, 1) @ game.start
    assert learnt.loss < 0.1 * (learnt.optimum.start_value - uniform)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize("sign", [1, -1], ids=["rewards", "costs"])
def test_h13_a_policy_leaves_a_corridor_with_a_free_way_back(method, sign):
    options = {"discount": 1, "episodes": 300, "minimize": sign < 0}
    for run in st.learn(corridor(prize=sign), method, runs=3, **options).runs:
        assert set(run.policy.values()) == {"on"}
    assert st.learn(corridor(prize=-sign), method, **options).loss == 0  # by never leaving


def test_h13_so_does_one_from_an_environment():
    learnt = st.learn(corridor(4).to_gymnasium(), discount=1, episodes=60, step=1)
    assert (learnt.optimum.start_value, learnt.loss) == pytest.approx((1, 0))


def test_a_free_cycle_does_not_keep_a_lucky_q():
    rows = {"s": "s", "a": ["wait", "bet", "bet"], "to": ["s", "end", "end"], "r": [0, 1, 0]}
    learnt = st.learn(
        st.MDP.from_table(rows | {"p": [1, 0.5, 0.5]}), discount=1, episodes=3000, runs=100
    )
    assert max(run.q.max() for run in learnt.runs) < 0.62


def test_runs_that_all_succeed_leave_room_for_one_that_fails():
    found = st.learn(corridor(2), "sarsa", discount=1, episodes=50, runs=4).mean_loss
    assert found[:3] == pytest.approx((0, 0, 1 - 0.025 ** (1 / 4)), abs=0.35)


def test_h13_where_steps_cost_the_default_does_not_give_up_early():
    cliff = st.examples.grid("............\n............\n............\nSXXXXXXXXXXG")
    assert st.learn(cliff, discount=1, episodes=5000).loss == 0
