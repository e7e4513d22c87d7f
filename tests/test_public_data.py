"""Other people's models, against values computed independently of this package."""

import csv

import pytest
from numpy.testing import assert_allclose

import steersman as st

CRAAM = {
    "riverswim_mdp": (0.99, "56687.648917 58596.323965 61205.489182 64136.001802 67272.300683"
                      " 70582.794272"),
    "machine_replacement_mdp": (0.9, "-5.338297 -6.079727 -6.924133 -7.885818 -8.981071 -10.601071"
                                " -16.601071 -16.601071 -12.491482 -5.175090"),
    "simple_mdp": (0.9, "-12.775844 -20.095786 -16.329581 -8.072218 -4.714682"),
}  # fmt: skip


@pytest.mark.parametrize("name", CRAAM)
def test_craam(data, name):
    discount, values = CRAAM[name]
    solution = st.solve(st.load(data / "craam" / f"{name}.csv"), discount, tol=1e-8)
    assert_allclose(solution.values, list(map(float, values.split())), rtol=0, atol=5.1e-7)


@pytest.mark.parametrize("name", ["mdpsjl_riverswim", "small_oneaction"])
def test_craam_files_of_several_models_are_refused(data, name):
    with pytest.raises(
        st.InputError, match=r"line \d+: the idoutcome column tells \d+ models apart"
    ):
        st.load(data / "craam" / f"{name}.csv")


def test_icu_sepsis(data):
    folder = data / "icu-sepsis"
    mdp = st.load(folder / "model.csv.gz", start=folder / "start.csv")
    assert (mdp.n_states, mdp.n_transitions) == (715, 1_528_525)
    assert set(mdp.terminal_states) == {"died", "survived"}
    best = st.solve(mdp, 0.99, tol=1e-10)
    assert best.start_value == pytest.approx(0.801334390, abs=6e-10)
    assert best.value("s0") == pytest.approx(0.82238515, abs=6e-9)
    clinicians = st.evaluate(mdp, folder / "clinicians.csv.gz", 0.99, tol=1e-10)
    assert clinicians.start_value == pytest.approx(0.722158039, abs=6e-10)


def test_icu_sepsis_at_discount_1(data):
    folder = data / "icu-sepsis"
    mdp = st.load(folder / "model.csv.gz", start=folder / "start.csv")
    best = st.solve(mdp, 1, tol=1e-10)
    others = [
        st.evaluate(mdp, policy, 1, tol=1e-10)
        for policy in (folder / "clinicians.csv.gz", "uniform")
    ]
    values = [solution.start_value for solution in (best, *others)]
    assert values == pytest.approx([0.875141700, 0.781844890, 0.780070905], abs=1e-9)
    assert best.value("s0") == pytest.approx(0.9207042, abs=5.1e-8)


@pytest.mark.parametrize(
    ("name", "target", "chance", "end", "reward", "total"),
    [
        ("storm/die.tra", "one", 1 / 6, "done", None, 11 / 3),
        ("storm/two_dice.tra", "two", 1 / 36, "done", "flip.state", 22 / 3),
        ("storm/two_dice.tra", "two", 1 / 36, "done", "flip.trans", 22 / 3),
        ("storm/two_dice.drn", "two", 1 / 36, "done", None, 22 / 3),
        ("prism/dice.tra", "six", 1 / 6, "end", "coin_flips", 11 / 3),
        ("prism/dice.tra.gz", "six", 1 / 6, "end", None, 11 / 3),
        ("prism/dice.exact.tra", "six", 1 / 6, "end", None, 11 / 3),
        ("prism/robot.tra", "goal2", 1, "goal2", "time", 19 / 15),
    ],
)
def test_the_model_checkers_own_figures(data, name, target, chance, end, reward, total):
    model = st.load(data / name)
    assert st.reach(model, target).start_value == pytest.approx(chance)
    assert st.solve(model, 1, until=end, reward=reward, minimize=True).start_value == pytest.approx(
        total
    )


def test_their_odd_files(data):
    robot = st.load(data / "prism/robot.tra")
    assert st.solve(robot, 1, until="goal2", reward="time").start_value == float("inf")
    for name in ("dtmc-deadlocks.tra", "mdp-deadlocks.tra"):
        assert st.load(data / "prism" / name).terminal_states == (2, 3, 5)
    assert st.load(data / "storm/brp-16-2.drn.gz").n_states == 677


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("prism/irobot.tra", "IMDP"),
        ("prism/maze.tra", "POMDP"),
        ("prism/poll2.tra", "CTMC"),
        ("storm/other-model-types/ctmc-cluster2.drn", "CTMC"),
        ("storm/other-model-types/imdp-tiny-01.drn", "interval"),
        ("storm/other-model-types/ma-jobscheduler.drn", "Markov automaton"),
        ("storm/other-model-types/pdtmc-die.drn", "parametric"),
        ("storm/other-model-types/pomdp-maze2_sl0.drn", "POMDP"),
    ],
)
def test_other_types_of_model_are_refused_by_name(data, name, kind):
    with pytest.raises(st.InputError, match=f"this is .*{kind}"):
        st.load(data / name)


def test_the_verification_benchmarks_of_up_to_150_000_states(data):
    queries = csv.DictReader((data / "qvbs/expected.csv").read_text().splitlines())
    for query in (query for query in queries if int(query["states"]) < 150_000):
        model, options = (
            st.load(data / "qvbs" / query["file"]),
            {"minimize": query["direction"] == "min"},
        )
        if query["objective"] == "reach":
            solution = st.reach(model, query["target"], **options)
        else:
            solution = st.solve(model, 1, until=query["target"], reward=query["reward"], **options)
        true, start = float(query["published_value"]), model.start.argmax()
        assert solution.start_value == pytest.approx(true, rel=1e-6, abs=0), query
        # The files give their probabilities to 17 digits.
        assert solution.lower[start] * (1 - 1e-12) <= true <= solution.upper[start] * (1 + 1e-12), (
            query
        )
