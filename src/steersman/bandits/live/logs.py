"""Logs of decisions: an agent's own, or any table."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from steersman.bandits.live import contexts
from steersman.bandits.live.contexts import Context, Features
from steersman.core.arrays import Floats, Integers, first
from steersman.core.errors import quoted
from steersman.core.files import encoded
from steersman.core.tables import Column, read_table
from steersman.formats.bandit_tables import feature
from steersman.formats.typos import refuse_other_spellings

_ARM = Column("arm", "action item item_id variant choice")
_REWARD = Column("reward", "click clicked converted r", numeric=True, boolean=True, merges=False)
_PROBABILITY = Column("probability", "propensity propensity_score pscore prob p", numeric=True)
_OWN = "among", "arms", "context", "reward_range", "learnt"  # columns that only an agent's log has


class Decisions:
    """The rows of a log. `named` has the log's own names for arm, reward and probability."""

    def __init__(
        self,
        source: Any,
        needs_probability: bool = True,
        *,
        context: Sequence[str] = (),
        sheet: str | None = None,
        encoding: str | None = None,
        **named: str,
    ) -> None:
        keys = [context] if isinstance(context, str) else context
        self.keys = {f"feature {quoted(key)}": key for key in keys}
        columns = [_ARM, _REWARD, _PROBABILITY._replace(required=needs_probability)]
        columns += [Column(name, required=False, numeric=name == "learnt") for name in _OWN]
        columns += [Column(name) for name in self.keys]
        renamed = {name: own for name, own in named.items() if own != name} | self.keys
        source = source.log() if hasattr(source, "warm_up") else source
        self.table = table = read_table(encoded(source, encoding), columns, renamed, sheet)
        self._own = all(name in table for name in _OWN)
        self.notes = () if self._own else table.notes
        self.chosen, (self.arm,) = table.names("arm")
        self.reward = table.numbers("reward", missing=self._own)  # NaN while it is awaited
        self.probability = chance = table.numbers("probability", 1.0)
        if (row := first(~((chance > 0) & (chance <= 1)))) is not None:
            cause = f"the probability is {chance[row]:g}, but must be above 0 and at most 1"
            raise table.error(row, cause)
        if (row := first(~(abs(self.reward) < 1e100) & ~table.empty("reward"))) is not None:
            raise table.error(row, f"the reward is {self.reward[row]}")

    @property
    def arms(self) -> list[Any]:
        """Those of the agent that made the log, in its order. None for any other table."""
        known = self._parsed("arms")[0] if self._own else []
        return list(dict.fromkeys(arm for arms in known for arm in arms))

    @property
    def reward_range(self) -> list[float]:
        return self._parsed("reward_range")[0][0] if self._own else []

    def refuse_typos(self) -> None:
        """For when nothing but the log says what the arms are."""
        refuse_other_spellings(self.table, "arm", "if it is not, list the arms in arms= (--arms)")

    def offers(self) -> tuple[list[list[Any] | None], Integers]:
        """The distinct lists of available arms, with None for all; and which one each row had."""
        if not self._own:
            return [None], np.zeros(len(self.arm), np.uint32)
        lists, codes = self._parsed("among")
        return [None if arms == "all" else arms for arms in lists], codes

    @cached_property
    def contexts(self) -> list[Context] | None:
        """Each row's, as an agent takes them."""
        if self.keys:
            rows = zip(*map(self._cells, self.keys), strict=True)
            return [dict(zip(self.keys.values(), row, strict=True)) for row in rows]
        if not self._own or self.table.empty("context").any():
            return None
        distinct, codes = self._parsed("context", contexts.checked)
        return [distinct[code] for code in codes.tolist()]

    @cached_property
    def features(self) -> Floats:
        """[rows, features]: the contexts as numbers."""
        if self.keys:
            return np.hstack([feature(self.table, column) for column in self.keys])
        if self.contexts is None:
            return np.empty((len(self.arm), 0))
        features = reduce(Features.covering, self.contexts, Features())
        return np.array([features.encode(context) for context in self.contexts])

    def in_learning_order(self) -> Integers:
        """The rows that have a reward."""
        rows = np.flatnonzero(~np.isnan(self.reward))
        return rows[np.argsort(self.table.numbers("learnt", 0.0)[rows], kind="stable")]

    def _cells(self, column: str) -> list[Any]:
        if self.table.is_numeric(column):
            return list(feature(self.table, column)[:, 0].tolist())
        names, (codes,) = self.table.names(column)
        return [str(names[code]) for code in codes.tolist()]

    def _parsed(self, column: str, make: Callable[[Any], Any] = list) -> tuple[list[Any], Integers]:
        texts, (codes,) = self.table.names(column)
        values = []
        for code, text in enumerate(map(str, texts)):
            try:
                values.append(
                    text if (column, text) == ("among", "all") else make(json.loads(text))
                )
            except ValueError, TypeError, RecursionError:
                cause = f"the {column} {quoted(text)} is not as an agent writes it"
                raise self.table.error(first(codes == code), cause) from None
        return values, codes
