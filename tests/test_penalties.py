"""What is said of a solution does not suffer from a huge value in another state."""

import polars as pl
import pytest

import steersman as st


@pytest.fixture
def model():
    rows = [
        ("well", "work", "well", 0.5, 1.25),
        ("well", "work", "worn", 0.5, 1.25),
        ("well", "idle", "well", 1.0, 1.0),
        ("well", "gamble", "ruin", 1.0, 5.0),
        ("worn", "mend", "well", 1.0, 0.625),
        ("ruin", "stay", "ruin", 1.0, -1e12),
    ]
    titles = ["state", "action", "next_state", "probability", "reward"]
    return st.load(pl.DataFrame(rows, titles, orient="row"), start="well")


BEST = (1.25 + 0.99 * 0.5 * 0.625) / (1 - 0.99 * 0.5 - 0.99**2 * 0.5)


def test_each_state_has_its_own_error(model):
    solution = st.solve(model, 0.99)
    assert abs(solution.start_value - BEST) <= solution.start_error + 1e-12 <= 1e-6 * BEST
    assert (solution.errors <= 1e-6 * abs(solution.values)).all()
    assert (solution.errors >= (solution.upper - solution.lower) / 2).all()


def test_the_summary_keeps_the_digits_of_the_small_values(model):
    text = str(st.solve(model, 0.99))
    assert f"Start value  {BEST:.6g} (from well)" in text
    assert "-1e+14" in text
    assert "from the start" in text


def test_a_small_improvement_is_not_called_the_same(model):
    contrast = st.solve(model, 0.99).against(st.evaluate(model, {"well": "idle"}, 0.99))
    assert abs(contrast.start_improvement - (BEST - 100)) <= contrast.start_error + 1e-12 < 1e-3
    assert contrast.differs.tolist() == [True, False, False]
    assert "better than" in contrast._page().answer
