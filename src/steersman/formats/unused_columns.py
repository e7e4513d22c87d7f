"""Which column of a table holds the rewards, and whether an unused one could change the answer."""

from collections.abc import Iterator

import polars as pl

from steersman.core.errors import quoted
from steersman.core.tables import Table
from steersman.core.tables.numbers import BOOLEANS, CURRENCY, rough_numbers
from steersman.core.tables.table import holds_numbers
from steersman.formats.title_words import (
    DESCRIPTIONS,
    PROBABILITIES,
    REMARKS,
    REWARDS,
    mentions,
    words,
)


def reward_column(table: Table, of_log: bool = False) -> str | None:
    """The name of the column of rewards or of costs, or None if the table has neither.

    Unless the user has said which it is, an unused column that looks like one is refused. In a
    model with neither, any column of numbers does, unless it describes its row.
    """
    offered = [name for name in ("reward", "cost") if name in table]
    chosen = [name for name in offered if name in table.schema.own] or offered
    if len(chosen) > 1:
        raise table.error(
            None,
            f"has both a reward and a cost, {quoted(table.title('reward'))} and"
            f" {quoted(table.title('cost'))}; make one column of their difference, or choose with"
            " columns= (--columns reward=YOURS)",
        )
    table.ignore([name for name in offered if name not in chosen], noted=True)
    for title, cells in () if chose_reward(table) else _unused_numbers(table):
        derived = of_log and chosen and title.lower() in ("return", "value")  # from the rewards
        alike = like_rewards(title) or _is_money(title, cells) or not (chosen or of_log)
        if alike and not derived:
            raise table.error(None, _rival(table, title, chosen))
    return chosen[0] if chosen else None


def chose_reward(table: Table) -> bool:
    return not table.schema.own.keys().isdisjoint({"reward", "cost"})


def like_rewards(title: str) -> bool:
    return mentions(title, REWARDS)


def refuse_unused_probabilities(table: Table) -> None:
    """With no column of probabilities, every row would be certain."""
    if "probability" in table or "count" in table or "probability" in table.schema.own:
        return
    for title, cells in _unused_numbers(table):
        if _like_probabilities(title, cells):
            rates = " (rates in continuous time must first be converted)" * ("rate" in words(title))
            raise table.error(
                None,
                f"has no probability column, and {quoted(title)} looks like one; if it is{rates},"
                f" say so in columns= (--columns {quoted(f'probability={title}')}), and if every"
                " row is certain, with --columns probability=",
            )


def _like_probabilities(title: str, cells: pl.Series) -> bool:
    numbers = {x for x in rough_numbers(cells.cast(pl.String).to_list()) if x not in (None, 0, 1)}
    fractions = bool(numbers) and all(x is not None and 0 < x < 1 for x in numbers)
    return mentions(title, PROBABILITIES) or "%" in title or (fractions and not like_rewards(title))


def _describes(title: str) -> bool:
    """As "cost code" does, but "no-show cost" does not."""
    telling = words(title)[-1] if like_rewards(title) else title
    return mentions(telling, DESCRIPTIONS + REMARKS) or title.lower() == "year"


def _unused_numbers(table: Table) -> Iterator[tuple[str, pl.Series]]:
    for position, title in table.unused.items():
        if _describes(title):
            continue
        cells = table.unused_cells(position).drop_nulls().head(1000)
        boolean = like_rewards(title) and {str(cell).lower() for cell in cells} <= BOOLEANS.keys()
        if len(cells) and (holds_numbers(cells) or boolean):
            yield title, cells


def _is_money(title: str, cells: pl.Series) -> bool:
    return bool(pl.Series([title]).append(cells.cast(pl.String)).str.contains(CURRENCY).any())


def _rival(table: Table, title: str, chosen: list[str]) -> str:
    if not chosen:
        return (
            f"there is no column for reward or cost, and {quoted(title)} could be one; if it is,"
            f" say so in columns= (--columns {quoted(f'reward={title}')}, or cost=), and if there"
            " is none, with --columns reward="
        )
    used = table.title(chosen[0])
    return (
        f"{quoted(title)} looks like a reward or a cost, and would be dropped beside"
        f" {quoted(used)}; combine them in one column, or choose in columns= (--columns"
        f" {quoted(f'{chosen[0]}={used}')})"
    )
