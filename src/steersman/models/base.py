"""What Markov reward and decision processes share."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes
lazy from scipy.sparse import csr_array

from steersman.core.arrays import Floats, Indices, Mask, frozen, owners
from steersman.core.checks import one_or_many
from steersman.core.errors import InputError, listed, quoted
from steersman.core.intervals import UNBOUNDED, Limits
from steersman.models.draft import Draft
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.names import Names
from steersman.models.selection import selected
from steersman.models.start import start_distribution
lazy from steersman.formats.gym import ModelEnv
lazy from steersman.formats.model_table import read_model
lazy from steersman.models.model import MDP, MRP
lazy from steersman.views.model_frame import model_frame
lazy from steersman.views.plots.graphs import transition_graph
lazy from steersman.views.saving import save

type Labels = Iterable[Hashable]
type Joint = dict[tuple[Any, float], float]


class Model:
    """What MRPs and MDPs share. A model owns its numbers, and never changes.

    A reward is paid on the step that leaves a state, and the first step is not discounted.
    A terminal state has no actions, and its value is 0. Every builder takes:

    - `terminal`: states to make terminal, whatever transitions they were given;
    - `start`: a state, a mapping of states to probabilities, one for every state, or a table.
    """

    states: Names
    actions: Names
    dynamics: Dynamics
    rounding: Rounding
    rescaled: int  #: how many rows did not quite sum to 1, and were divided by their sum
    costs: bool  #: whether the table called its rewards costs, which `solve` then minimises
    notes: tuple[str, ...]  #: what the readers of its files passed over or assumed
    counts: Floats | None = None  #: if it was estimated: from how many steps, for each pair
    cut_counts: Floats | None = None  #: how many of those have a future that the log cut off
    start_count: int = 0  #: from how many episodes its start was estimated
    reward_range: Limits = UNBOUNDED  #: the least and the most that `estimate` was told a step pays
    _start_notes: tuple[str, ...] = ()  # those of `notes` that go when the start is replaced
    _labels: dict[str, Mask]
    _rewards: dict[str, Floats]
    _pair_actions: Indices | None

    @staticmethod
    def from_table(
        table: Any,
        *,
        columns: Mapping[str, str | None] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        terminal: Labels = (),
        start: Any = None,
    ) -> MDP | MRP:
        """From a Polars or pandas frame, or a CSV, TSV, Excel or Parquet file.

        The table has a row for each outcome, or is a transition matrix. A dict of frames holds a
        matrix for each action. The other arguments are those of `steersman.load`.

        >>> table = {"state": ["well", "ill"], "well": [0.9, 0.5], "ill": [0.1, 0.5]}
        >>> Model.from_table(table).transitions("well")
        {'well': 0.9, 'ill': 0.1}
        """
        return read_model(table, columns, sheet, encoding, terminal, start)

    @classmethod
    def from_draft(cls, draft: Draft, terminal: Labels = (), start: Any = None) -> Self:
        """For builders: validate a draft, and copy it."""
        model = cls.__new__(cls)
        model._adopt(draft, terminal, start)
        return model

    @classmethod
    def from_checked(cls, **fields: Any) -> Self:
        """For builders: from fields that are known to be valid, and are no one else's."""
        model = cls.__new__(cls)
        vars(model).update(fields)
        return model

    def _adopt(self, draft: Draft, terminal: Labels, start: Any) -> None:
        draft = draft.without_idle_pairs(one_or_many(terminal))
        dynamics, rounding, rescaled = draft.checked()
        fields = vars(self)
        fields.update(states=draft.states, actions=draft.actions, _pair_actions=draft.pair_actions)
        fields.update(dynamics=dynamics, rounding=rounding, rescaled=rescaled)
        fields.update(costs=draft.costs, notes=draft.notes, counts=_refrozen(draft.counts))
        fields.update(cut_counts=_refrozen(draft.cut_counts))
        named = dict(zip(draft.named_rewards, [dynamics.rewards], strict=False))
        fields.update(
            _labels=_refrozen(draft.labels), _rewards=_refrozen({**draft.named_rewards, **named})
        )
        if start is not None:
            fields.update(self._starting(start))

    def with_start(self, start: Any) -> Self:
        """The same model with another start distribution."""
        return self._changed(**self._starting(start))

    def _starting(self, start: Any) -> dict[str, Any]:
        distribution, added = start_distribution(self.states, start)
        notes = (*(note for note in self.notes if note not in self._start_notes), *added)
        return {"start": distribution, "start_count": 0, "notes": notes, "_start_notes": added}

    def with_notes(self, notes: Iterable[str]) -> Self:
        """For readers of other tables about this model: with more for its summaries to say."""
        return self._changed(notes=(*self.notes, *notes))

    def with_start_count(self, episodes: int) -> Self:
        """For builders: with its start known to be the shares of so many episodes."""
        return self._changed(start_count=episodes)

    def with_reward_range(self, limits: Limits) -> Self:
        """For builders: with the least and the most that a step of the real process can pay."""
        return self._changed(reward_range=limits)

    @property
    def labels(self) -> Mapping[str, Mask]:
        """Named sets of states, each as a mask."""
        return dict(self._labels)

    def with_labels(self, labels: Mapping[str, Any]) -> Self:
        """The same model with more labels. Each is a set of states, in any form of `select`."""
        added = {str(name): self.select(states) for name, states in labels.items()}
        return self._changed(_labels=self._labels | added)

    def select(self, states: Any) -> Mask:
        """A mask of states, from a label, a state, a list of those, a mask or a test."""
        return frozen(selected(self.states, self._labels, states))

    @property
    def reward_names(self) -> tuple[str, ...]:
        """The rewards that a file named. If there are several, a solve must be told which."""
        return tuple(self._rewards)

    def with_reward(self, name: str | None) -> Self:
        """The same model with just one of its named rewards. None stands for its only reward."""
        if name is None and len(self._rewards) <= 1:
            return self
        if name not in self._rewards:
            asked = "has several rewards" if name is None else f"has no reward {quoted(name)}"
            known = f"choose with reward= (--reward): {listed(self._rewards)}"
            raise InputError(f"the model {asked}; {known if self._rewards else 'it names none'}")
        paid = self._rewards[name]
        return self._changed(dynamics=self.dynamics._replace(rewards=paid), _rewards={name: paid})

    def _changed(self, **fields: Any) -> Self:
        return self.from_checked(**vars(self) | fields)

    @cached_property
    def start(self) -> Floats:
        """The probability to start in each state: uniform over those not terminal, unless given."""
        return frozen(~self.is_terminal / np.count_nonzero(~self.is_terminal))

    @property
    def n_states(self) -> int:
        """The number of states, terminal ones included."""
        return len(self.states)

    @property
    def n_pairs(self) -> int:
        """The number of state-action pairs. In an MRP, each state but the terminals has one."""
        return len(self.dynamics.rewards)

    @cached_property
    def n_transitions(self) -> int:
        """The number of outcomes, over all the pairs."""
        return int(self.dynamics.lengths().sum())

    @cached_property
    def is_terminal(self) -> Mask:
        """For each state, whether it has no actions."""
        return frozen(self.dynamics.is_terminal)

    @property
    def terminal_states(self) -> tuple[Any, ...]:
        """The names of the states that have no actions."""
        return tuple(self.states[s] for s in np.flatnonzero(self.is_terminal))

    @cached_property
    def pair_states(self) -> Indices:
        """For each pair, the position of its state in `states`."""
        return frozen(owners(self.dynamics.state_ptr))

    def pairs_in(self, state: Hashable) -> slice:
        """Where a state's pairs are in any array that has an entry for each pair."""
        s = self.states.index(state)
        return slice(*self.dynamics.state_ptr[s : s + 2].tolist())

    def transition_matrix(self) -> csr_array:
        """A new sparse matrix p(s' | s, a), with a row for each pair."""
        return self.dynamics.matrix()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as .npz (whole, and fast to load), .drn, or a table.

        A `UserWarning` names whatever the file cannot hold, such as labels in a table.
        """
        return save(self, path)

    def to_gymnasium(self) -> Any:
        """The model as a Gymnasium environment, whose states and actions are their positions."""
        return ModelEnv(self)

    def to_frame(self) -> pl.DataFrame:
        """The model as a table of outcomes, which `from_table` reads.

        A column `terminated` marks the steps into terminal states, and `start_probability`
        holds the start, unless it is the default.
        """
        return model_frame(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the transition graph or, of a large model, the part nearest to its start."""
        return transition_graph(ax, self)

    def pair_outcomes(self, pair: int) -> Joint:
        """p(s', r | s, a) for the pair in this position, as {(next state, reward): probability}."""
        joint: Joint = defaultdict(float)
        for p, successor, reward in zip(*self.dynamics.outcomes(pair), strict=True):
            joint[self.states[successor], float(reward)] += float(p)
        return dict(joint)

    def _expected_reward(self, joint: Joint, next_state: Hashable) -> float:
        target = self.states[self.states.index(next_state)]
        paid = {reward: p for (state, reward), p in joint.items() if state == target}
        if not paid:
            raise InputError(f"the chance of going to {quoted(target)} is 0, so it has no reward")
        return sum(reward * (p / sum(paid.values())) for reward, p in paid.items())

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a model is immutable, so its {name!r} cannot be changed")

    __delattr__ = __setattr__

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """A copy, or a model sent to another process, is read-only too."""
        vars(self).update({name: _refrozen(value) for name, value in fields.items()})

    def __repr__(self) -> str:
        actions = f"{len(self.actions):,} actions, " if self.actions else ""
        sizes = f"{self.n_states:,} states, {actions}{self.n_transitions:,} transitions"
        return f"<{'MDP' if self.actions else 'MRP'} with {sizes}>"


def _refrozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return frozen(value)
    if isinstance(value, dict):
        return {name: _refrozen(item) for name, item in value.items()}
    return value._make(map(_refrozen, value)) if hasattr(value, "_make") else value
