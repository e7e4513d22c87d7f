"""What a reader passed over or assumed is said wherever the result is shown."""

import json

import pytest
from conftest import workbook

import steersman as st
from steersman import bandits

MODEL = "state,action,next_state,reward,<owner>\na,go,b,1,x\na,stay,a,0,x\nb,go,end,2,x\n"
POLICY, START = "state,action,why\na,go,x\n", "state,p,whence\na,1,x\n"


@pytest.fixture
def model(write):
    return st.load(write(MODEL), start=write(START, "start.csv"))


def test_every_view_of_a_solution_has_the_notes_of_all_its_tables(model, write, tmp_path):
    last = write("state,value,basis\nb,1,x\n", "last.csv")
    solution = st.evaluate(model, write(POLICY, "p.csv"), horizon=2, terminal_values=last)
    solution.report(tmp_path / "r.html")
    pages = solution._repr_html_(), (tmp_path / "r.html").read_text(encoding="utf-8")
    for text in str(solution), *pages:
        assert all(word in text for word in ("owner", "whence", "why", "basis"))
    assert not any("<owner>" in page for page in pages)


def test_notes_follow_a_model_and_a_policy(model, write, tmp_path):
    policy = write(POLICY, "p.csv")
    model.under(policy).save(tmp_path / "m.npz")
    results = [
        st.solve(st.load(tmp_path / "m.npz"), 0.9),
        st.evaluate(model, policy, 0.9, epsilon=0.1),
        st.solve(model, 0.9).against(st.evaluate(model, policy, 0.9)),
        st.predict(model, policy, discount=0.9, episodes=10),
    ]
    assert all("owner" in str(result) and "why" in str(result) for result in results)
    assert "owner" in str(st.learn(model, discount=0.9, episodes=10))


def test_a_column_with_no_title_and_another_sheet_are_noted(write):
    book = workbook(m=[["s", None, "to", "r"], ["a", "x", "b", 1]], scratch=[[1, 2]])
    notes = " ".join(st.load(write(book)).notes)
    assert ("(no title)" in notes, "sheet(s) 'scratch'" in notes) == (True, True)


def test_another_start_takes_the_notes_of_the_old_one_away(model):
    assert [len(each.notes) for each in (model, model.with_start("b"))] == [2, 1]


def test_the_notes_of_logs_and_bandit_tables(write):
    assert "owner" in str(st.markov_test(write(MODEL)))
    assert "owner" in str(bandits.assess(write("arm,reward,p,owner\na,1,1,x\n"), "a"))
    world = bandits.Oblivious(write("day,a,b\n1,0,1\n2,1,0\n"))
    assert "'day'" in str(bandits.simulate(bandits.UCB(), world, runs=2))


@pytest.mark.parametrize(
    "line",
    [
        "solve --discount 0.9",
        "reach end",
        "learn --discount 0.9 --episodes 10",
        "estimate --terminal end",
    ],
)
def test_the_command_prints_each_note_once_and_puts_it_in_json(command, write, line):
    verb, *rest = line.split()
    path = write("Plan for May\n" + MODEL)
    _, out, err = command(verb, path, *rest)
    assert (out.count("owner"), out.count("Plan for May"), "owner" in err) == (1, 1, False)
    assert len(json.loads(command(verb, path, *rest, "--json").out)["notes"]) == 2


def test_commands_with_no_solution_give_the_notes_too(command, write, tmp_path):
    path = write(MODEL)
    assert "owner" in command("explain", path).out
    assert "owner" in command("explain", path, "--state", "a").out
    assert "owner" in command("convert", path, tmp_path / "m.npz").err
    assert "why" in command("rollout", path, "--policy", write(POLICY, "p.csv")).err
