"""The columns of model, policy and start tables, and the names that people give them."""

import numpy as np

from steersman.core.arrays import Integers
from steersman.core.errors import InputError
from steersman.core.tables import Column, Table
from steersman.models.names import Names

STATE = Column(
    "state",
    "s from source src origin from_state state_from source_state current_state current"
    " idstatefrom idstate state_id 状态 当前状态",
)
ACTION = Column("action", "a act decision choice control idaction action_id 动作 行动")
NEXT_STATE = Column(
    "next_state",
    "s' sp s2 s_prime s_next next_s ns next to target destination dest dst successor state'"
    " to_state state_to state_next target_state new_state idstateto 下一状态 下一个状态",
)
PROBABILITY = Column(
    "probability",
    "p pr prob proba probs probabilities chance transition_probability transition_prob"
    " 概率 转移概率",
    numeric=True,
)
REWARD = Column(
    "reward",
    "r rew rewards payoff profit utility immediate_reward 奖励 回报"
    " | revenue revenues income qaly qalys",
    required=False,
    numeric=True,
    boolean=True,
)
COST = Column("cost", "costs 成本", required=False, numeric=True, boolean=True)
COUNT = Column("count", "counts", required=False, numeric=True, merges=False)
TERMINATED = Column("terminated", "terminal is_terminal ended 终止", required=False)
START = Column("start_probability", required=False, numeric=True)
CUT_COUNT = Column("cut_count", required=False, numeric=True, merges=False)
START_COUNT = Column("start_count", required=False, numeric=True)

TOTAL = r"((grand|row|column|col)[ _]?)?(totals?|sums?)|all|average|mean|Σ|合计|总计"


def optional(column: Column) -> Column:
    return column._replace(required=False)


def foreign(column: Column) -> Column:
    return column._replace(foreign=True)


def known(table: Table, column: str, names: Names) -> Integers:
    """Each cell of a column as a position among a model's states or actions."""
    found, (codes,) = table.names(column)
    positions = np.empty(len(found), np.intp)
    for code, name in enumerate(found):
        try:
            positions[code] = names.index(name)
        except InputError as error:
            raise table.error(int(np.argmax(codes == code)), str(error)) from None
    return positions[codes]
