"""A plan for a horizon keeps its steps wherever it goes, and solutions compare by value."""

import json
import pickle

import numpy as np
import polars as pl
import pytest

import steersman as st

HORIZON = 4
# To grow doubles the stock, up to 16, and to sell pays it. So grow first, and sell last.
STOCKS = [1, 2, 4, 8, 16]


def table(price=1.0):
    rows = [(s, "grow", min(2 * s, 16), 1.0, 0.0) for s in STOCKS]
    rows += [(s, "sell", 1, 1.0, price * s) for s in STOCKS]
    titles = ["state", "action", "next_state", "probability", "reward"]
    return pl.DataFrame(rows, titles, orient="row")


def orchard(price=1.0):
    return st.load(table(price), start=1)


def earned(model, policy, **options):
    return st.evaluate(model, policy, horizon=HORIZON, **options).start_value


@pytest.fixture
def plan():
    return st.solve(orchard(), horizon=HORIZON).policy


@pytest.fixture
def saved(tmp_path):
    table().write_csv(tmp_path / "orchard.csv")
    return tmp_path / "orchard.csv"


def test_its_first_step_alone_earns_nothing(plan):
    assert (earned(plan.mdp, plan), earned(plan.mdp, plan.at(0))) == (8, 0)


def test_it_survives_a_pickle(plan):
    assert earned(plan.mdp, pickle.loads(pickle.dumps(plan))) == 8


def test_it_applies_to_another_model_by_names(plan):
    assert earned(orchard(), plan) == 8
    assert earned(orchard(price=3), plan) == 24
    assert earned(st.load(table().reverse(), start=1), plan) == 8


def test_it_explores_at_every_step(plan):
    v = dict.fromkeys(STOCKS, 0.0)
    for step in reversed(range(HORIZON)):
        q = {s: {"grow": v[min(2 * s, 16)], "sell": s + v[1]} for s in STOCKS}
        v = {s: 0.8 * q[s][plan.at(step)[s]] + 0.1 * sum(q[s].values()) for s in STOCKS}
    assert earned(orchard(), plan, epsilon=0.2) == pytest.approx(v[1], rel=1e-12)


def test_a_rollout_follows_it(plan):
    log = st.rollout(orchard(), pickle.loads(pickle.dumps(plan)), episodes=1, horizon=HORIZON)
    assert log["action"].to_list() == ["grow"] * 3 + ["sell"]


@pytest.mark.parametrize(
    "use",
    [
        lambda plan: plan.mdp.under(plan),
        lambda plan: st.chain(plan.mdp, plan),
        lambda plan: st.evaluate(plan.mdp, plan, 0.9),
        lambda plan: st.evaluate(plan.mdp, plan, horizon=HORIZON + 1),
    ],
)
def test_it_is_refused_where_its_steps_have_no_meaning(plan, use):
    with pytest.raises(st.InputError, match="horizon"):
        use(plan)


@pytest.mark.parametrize("most_rows", [1000, 10])
@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_its_frame_reads_back(plan, monkeypatch, most_rows, epsilon):
    monkeypatch.setattr("steersman.views.frames.MAX_PLAN_ROWS", most_rows)
    frame = (plan := plan.exploring(epsilon)).to_frame()
    assert frame.columns[0] == ("step" if most_rows == 1000 else "from_step")
    read = pickle.loads(
        pickle.dumps(st.Policy.of(orchard(), frame.sample(fraction=1, seed=0, shuffle=True)))
    )
    for step in range(HORIZON):
        assert read.at(step).probabilities == pytest.approx(plan.at(step).probabilities)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_command_writes_every_step(command, saved, suffix):
    out, asked = saved.with_name(f"plan.{suffix}"), ["--horizon", HORIZON, "--start", 1]
    assert command("solve", saved, *asked, "--out", out).code == 0
    answer = json.loads(command("evaluate", saved, *asked, "--policy", out, "--json").out)
    assert answer["start_value"] == 8
    assert len(answer["plan"]) == HORIZON * len(STOCKS)
    assert "horizon" in command("evaluate", saved, "--discount", 0.9, "--policy", out).err


def typed(tmp_path, steps, leave_out=None):
    lines = [
        f"{step if s == 1 else ''},{s},{'sell' if step == steps[-1] else 'grow'}"
        for step in steps
        for s in STOCKS
        if (step, s) != leave_out
    ]
    (path := tmp_path / "typed.csv").write_text("\n".join(["Period,State,Action", *lines]))
    return path


def test_a_typed_plan_may_count_from_1(tmp_path):
    solution = st.evaluate(orchard(), typed(tmp_path, range(1, 5)), horizon=HORIZON)
    assert solution.start_value == 8
    assert "took step 1 to be the first" in str(solution)


@pytest.mark.parametrize(
    ("steps", "leave_out", "cause"),
    [
        (range(5), (3, 8), r"after 3 step\(s\): state 8: no action is given"),
        ([0, 1, 3, 4], None, r"after 2 step\(s\): state 1: no action is given"),
        (range(2020, 2025), None, "the first step must be 0 or 1"),
        ([0, 0.5, 1], None, "line 7.*the step is 0.5"),
    ],
)
def test_a_gap_in_a_plan_is_refused(tmp_path, steps, leave_out, cause):
    with pytest.raises(st.InputError, match=cause):
        st.Policy.of(orchard(), typed(tmp_path, steps, leave_out))


def test_solutions_compare_after_a_pickle_or_a_second_load(saved):
    best, other = st.solve(st.load(saved), 0.9), st.evaluate(st.load(saved), "uniform", 0.9)
    for ours, theirs in (best, other), pickle.loads(pickle.dumps((best, other))):
        assert np.array_equal(ours.against(theirs).improvements, best.values - other.values)
    assert pickle.loads(pickle.dumps(best)).against(other).start_improvement > 0


@pytest.mark.parametrize(
    ("other", "part"),
    [
        (table(price=2), "rewards"),
        (table().with_columns(next_state=pl.col("next_state").replace(16, 8)), "transitions"),
        (table().head(9), "states or actions"),
    ],
)
def test_solutions_of_different_models_do_not_compare(other, part):
    with pytest.raises(st.InputError, match=f"differ in their {part}"):
        st.solve(orchard(), 0.9).against(st.solve(st.load(other, start=1), 0.9))
