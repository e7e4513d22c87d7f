"""A few of the models of `benchmarks/ordinary_models.py`, against the oracle."""

import numpy as np
import ordinary
import pytest
import trials

import steersman as st
from steersman.planning.tolerance import Bounds


@pytest.mark.parametrize("seed", range(15))
def test_ordinary_models_meet_the_tolerance_in_every_state(seed):
    model = ordinary.generate(seed, most=200)
    for criterion in trials.CRITERIA:
        trials.attempt(model, criterion, seed)


@pytest.mark.parametrize("seed", [161, 291, 309, 4861])
def test_a_costly_exit_is_weighed_against_a_small_cost_for_ever(seed):
    trials.attempt(ordinary.generate(seed), trials.average, seed)


def test_a_gain_does_not_depend_on_how_long_the_end_takes():
    trials.attempt(ordinary.generate(790), trials.average, 790)


def test_visits_where_the_chance_to_leave_a_state_is_subnormal():
    trials.attempt(ordinary.generate(4358), trials.visits, 4358)


@pytest.mark.parametrize(
    ("lower", "upper", "kind"), [(1e-9, 1e-9, "false bound"), (-1e-5, 1e-5, "tolerance missed")]
)
def test_the_oracle_notices_a_fault(lower, upper, kind):
    trial = trials.Trial(ordinary.generate(1, most=60), np.random.default_rng(0), ending=False)
    found = trial.solved(st.solve, trial.mdp, 0.9, rtol=1e-12)
    truth = trial.optimum(found, trial.r, 1 - trial.oracle.number(0.9))
    trial.judge(found, *truth)
    v = found.values
    with pytest.raises(trials.FaultError, match=kind):
        trial.judge(Bounds(v + lower * abs(v), v + upper * abs(v), found.choices), *truth)
