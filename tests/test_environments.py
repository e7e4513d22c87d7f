"""Gymnasium's wrappers and action masks."""

from abc import abstractmethod

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import steersman as st
from steersman.learning.control import RULES


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


def shaped(env, action):
    state, reward, *rest = env.step(action)
    return state, reward - 1, *rest


class Shaped(gym.Wrapper):
    def step(self, action):
        return shaped(self.env, action)


class ShapedLimit(gym.wrappers.TimeLimit):
    def step(self, action):
        return shaped(super(), action)


class Elsewhere(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.unwrapped.s = 14
        return 14, {}


class ShapedLake(FrozenLakeEnv):
    def step(self, action):
        return shaped(super(), action)


def patched(env, layer):
    step = layer.step
    layer.step = lambda action: step(3 - action)
    return env


CHANGED = {
    "Shaped": lambda: gym.wrappers.RecordEpisodeStatistics(Shaped(lake())),
    "ShapedLimit": lambda: ShapedLimit(lake(), 50),
    "Elsewhere": lambda: Elsewhere(lake()),
    "TransformReward": lambda: gym.wrappers.TransformReward(lake(), lambda reward: 2 * reward),
    "StickyAction": lambda: gym.wrappers.StickyAction(lake(), 0.5),
    "ShapedLake.step": lambda: gym.wrappers.TimeLimit(ShapedLake(), 50),
    "TimeLimit": lambda: patched(env := lake(), env),
    "FrozenLakeEnv.step": lambda: patched(env := lake(), env.unwrapped),
    "the fickle passenger": lambda: gym.make("Taxi-v4", fickle_passenger=True),
}


@pytest.mark.parametrize("change", CHANGED)
def test_a_table_is_not_taken_from_under_what_may_change_it(change):
    env = CHANGED[change]()
    with pytest.raises(st.InputError, match=f"leaves out {change},.* trust_table=True"):
        st.load(env)
    assert st.MDP.from_gymnasium(env, trust_table=True).notes[0].endswith(f"without {change}")
    assert st.learn(env, discount=0.9, episodes=5).loss is None


def test_wrappers_and_subclasses_that_change_nothing_are_passed_through():
    class Drawn(gym.Wrapper):
        def render(self):
            return "lake"

    class Small(FrozenLakeEnv):
        def __init__(self):
            super().__init__(is_slippery=False)

    listing = gym.make("FrozenLake-v1", is_slippery=False, render_mode="ansi_list")
    for env in Drawn(lake()), Small(), listing, gym.wrappers.Autoreset(lake()):
        mdp = st.load(env)
        assert (st.solve(mdp, 0.9).start_value, mdp.notes) == (pytest.approx(0.9**5), ())


class Tabular(gym.Env):
    @abstractmethod
    def step(self, action): ...


class Corridor(Tabular):
    """Each step costs 1. The table has a paying jump to the end, which the masks forbid."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(3)

    def __init__(self, masks=lambda state, rng: [0, 1, 1]):
        self.masks = masks
        self.P = {
            s: {0: [(1, 3, 9, True)], 1: [(1, s, -1, False)], 2: [(1, s + 1, -1, s >= 2)]}
            for s in range(5)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, self.enter(0)

    def enter(self, state):
        self.state, self.mask = state, self.masks(state, self.np_random)
        return {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action]
        [(_, state, reward, ended)] = self.P[self.state][action]
        return state, reward, ended, False, self.enter(state)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize("exploring", [{}, {"temperature": 0.1}])
def test_learners_take_and_count_on_only_available_actions(method, exploring):
    learnt = st.learn(Corridor(), method, discount=1, episodes=300, horizon=20, **exploring)
    assert learnt.policy == {0: 2, 1: 2, 2: 2}
    assert learnt.q[2] < -2.9  # a target that counted the untried action would make it −1
    assert (learnt.optimum.start_value, learnt.loss) == pytest.approx((-3, 0), abs=1e-5)


@pytest.mark.parametrize("method", RULES)
def test_the_target_at_a_cut_obeys_the_mask(method):
    stuck = Corridor(lambda state, rng: np.array([False, True, False]))
    learnt = st.learn(stuck, method, discount=0.5, episodes=50, horizon=1, step=1)
    assert learnt.q[1] == pytest.approx(-2)


def test_where_masks_vary_the_policy_takes_an_action_that_is_always_available():
    env = Corridor(lambda state, rng: [rng.integers(2), 1, 1])
    learnt = st.learn(env, discount=0.9, episodes=300)
    assert (learnt.visits[0] > 0, 0 in learnt.policy.values()) == (True, False)


def test_a_state_with_no_available_action_ends_the_episode():
    env = Corridor(lambda state, rng: [0, 0, state < 2])
    learnt = st.learn(env, discount=1, episodes=20)
    assert (learnt.policy, set(learnt.curve), learnt.loss) == ({0: 2, 1: 2}, {-2}, 0)


def test_the_uniform_policy_is_over_the_available_actions():
    found = st.predict(Corridor(), "uniform", discount=1, episodes=2000)
    assert found.values[0] == pytest.approx(-6, abs=4 * found.se[0])
    onward = Corridor(lambda state, rng: [0, 0, 1])
    found = st.predict(onward, "uniform", "td", discount=1, episodes=100, step=1)
    assert found.values[0] == -3


def test_a_policy_or_a_mask_at_fault_is_named():
    with pytest.raises(st.InputError, match=r"takes 0 at the observation 0, .* allows 1, 2"):
        st.predict(Corridor(), lambda state: 0, discount=1)
    with pytest.raises(st.InputError, match="a 0 or 1 for each of the 3 actions"):
        st.learn(Corridor(lambda state, rng: [1, 2]), discount=1)


def test_a_policy_learnt_in_our_environment_fits_the_model():
    rows = {"state": [0, 1, 1, 2], "action": ["a", "b", "c", "c"], "next_state": [1, 3, 0, 3]}
    mdp = st.MDP.from_table(rows | {"probability": [1] * 4, "reward": [-1, -2, -1, -1]}, start=0)
    learnt = st.learn(mdp.to_gymnasium(), discount=1, episodes=200)
    policy = {mdp.states[s]: mdp.actions[a] for s, a in learnt.policy.items()}
    assert st.evaluate(mdp, policy, 1).start_value == pytest.approx(-3)
    assert learnt.loss < 1e-5


def test_taxis_policy_is_within_the_mask_of_every_state():
    env = gym.make("Taxi-v4")
    learnt = st.learn(env, discount=0.9, episodes=20)
    assert all(env.unwrapped.action_mask(s)[learnt.policy[s]] for s in range(500))
    assert learnt.optimum.start_value == pytest.approx(-1.263323, abs=1e-5)
