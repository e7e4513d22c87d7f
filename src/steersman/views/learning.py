"""What was learnt or estimated, as frames and as text."""

import numpy as np
import polars as pl

from steersman.core.arrays import owners
from steersman.core.errors import printable
from steersman.core.intervals import ENOUGH
from steersman.learning.sources import GymSource
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.views.frames import names_series, pair_frame
from steersman.views.page import Listing, Page, noted
from steersman.views.summary import about_model, count, start
from steersman.views.text import aligned, chart
lazy from steersman.learning.learnt import Learnt
lazy from steersman.learning.markov import MarkovTest
lazy from steersman.learning.prediction import Prediction

THIN = 10  # steps; a pair with fewer is barely known
STRETCHES = 60  # of episodes, whose means are charted


def learnt_frame(learnt: Learnt) -> pl.DataFrame:
    """Its columns state, action and probability make it a table of the policy."""
    source, chosen = learnt.source, np.zeros(len(learnt.q))
    chosen[learnt.greedy_pairs] = 1
    columns = {"q": learnt.q, "visits": learnt.visits, "probability": chosen}
    if not isinstance(source, GymSource):
        assert source.model is not None
        return pair_frame(source.model, **columns)
    states = names_series(source.states)[owners(source.state_ptr)]
    actions = np.resize(source.actions, len(chosen))
    return pl.DataFrame({"state": states, "action": actions} | columns)


def learnt_page(learnt: Learnt) -> Page:
    curve, runs = learnt.curve, len(learnt.runs)
    episodes = f"{count(len(curve), 'episode')}, {learnt.cut_off.mean():.0%} of them cut off"
    facts = [
        ("Method", f"{learnt.method}, at discount {learnt.discount!r}"),
        ("Episodes", episodes + (f", in each of {runs:,} runs" if runs > 1 else "")),
        (
            "Tried",
            f"{np.count_nonzero(learnt.visits):,} of {count(len(learnt.q), 'state-action pair')}",
        ),
    ]
    if learnt.optimum is None:
        facts.append(
            ("Loss", "not known, as the model is not; q is an estimate with no proven bound")
        )
    else:
        over_runs = f"; {learnt.mean_loss} over the runs" if runs > 1 else ""
        over_runs += ", and more runs would bound that" * over_runs.endswith("inf) over the runs")
        best = f"the optimum's {learnt.optimum.start_value:.6g}"
        facts.append(("Loss", f"{learnt.loss:.4g} from the start, against {best}{over_runs}"))
    means = np.array([part.mean() for part in np.array_split(curve, min(STRETCHES, len(curve)))])
    frame = learnt_frame(learnt).filter(pl.col("probability") > 0, pl.col("visits") > 0)
    drawn = chart(means.repeat(-(-len(curve) // len(means)))[: len(curve)], "episodes")

    def row(i: int) -> list[str]:
        state, action, q, visits, _ = frame.row(i)
        return [printable(state), printable(action), f"{q:.5g}", f"{visits:,}"]

    table = Listing(["state", "action", "q", "visits"], len(frame), row, right=[2, 3])
    answer = f"The policy's loss is {facts[-1][1]}."
    sketch = ["Reward of an episode", *drawn]
    panels = {"Learning": learnt.plot}
    return Page(
        "A learnt policy", answer, facts, table, lambda: panels, sketch=sketch, notes=learnt.notes
    )


def prediction_frame(prediction: Prediction) -> pl.DataFrame:
    columns = {name: getattr(prediction, name) for name in ("low", "high", "se", "visits")}
    states = names_series(prediction.states)
    return pl.DataFrame({"state": states, "value": prediction.values} | columns).fill_nan(None)


def prediction_page(found: Prediction) -> Page:
    seen = np.flatnonzero(found.visits)

    def row(i: int) -> list[str]:
        state = found.states[seen[i]]
        return [printable(state), str(found.value(state)), f"{found.visits[seen[i]]:,}"]

    facts = [
        ("Method", found.method),
        ("Cut off", count(found.cut_off, "episode")),
        ("Intervals", "95%, with TD's bias" if found.method == "td" else "95%"),
    ]
    if unbounded := int(np.isinf(found.high - found.low).sum()):
        facts.append(("Unbounded", f"in {count(unbounded, 'state')}; {_remedy(found)}"))
    answer = f"The episodes give values for {len(seen):,} of {count(len(found.states), 'state')}."
    table = Listing(["state", "value", "visits"], len(seen), row, right=[2])
    panels = {"Values": found.plot}
    return Page("The values of a policy", answer, facts, table, lambda: panels, notes=found.notes)


def _remedy(found: Prediction) -> str:
    """What would close the infinite sides."""
    endless = "a discount below 1"
    if found.model_known:
        return f"episodes may go on for ever, so that needs {endless}"
    more = f"more episodes, until {ENOUGH} of a state's returns differ from its commonest"
    if found.discount == 1 and found.cut_off:
        return f"that needs a horizon that cuts no episode off, or {endless}; and perhaps {more}"
    return f"that needs a known model, or {more}"


def estimate_summary(model: Model, test: MarkovTest) -> str:
    counts = model.counts if model.counts is not None else np.zeros(1)
    what = "state-action pairs" if isinstance(model, MDP) else "states"
    thin = f"{np.count_nonzero(counts < THIN):,} of {len(counts):,} {what} have under {THIN} steps"
    facts = [
        *about_model(model),
        ("Start", start(model)),
        ("Thin data", thin),
        ("Markov test", printable(test.verdict)),
        *noted(model.notes),
    ]
    return "\n".join(aligned(facts))
