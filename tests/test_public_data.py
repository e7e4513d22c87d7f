"""Other people's models, against values computed independently of this package."""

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
