"""What the words in the title of a column suggest that it holds."""

import re


def words(title: str) -> list[str]:
    """The words of "Net revenue (k$)", "net_revenue" or "NetRevenue", in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())


REWARDS = words(
    "reward rew payoff payout pay payment profit margin revenue rev income earning sale turnover"
    " return gain benefit bonus prize point score value utility util disutility qaly daly qol ly"
    " life cost expense expenditure spend spending price fee charge fine penalty penalties loss"
    " losses damage amount cash cashflow money usd eur gbp npv ltv clv gewinn kosten umsatz ertrag"
    " coût costo coste recompensa récompense 奖励 回报 收益 收入 利润 成本 费用"
)
PROBABILITIES = words(
    "p pr prob proba probability probabilities chance likelihood rate hazard intensity odds risk"
    " weight share fraction proportion percent percentage pct freq frequency wahrscheinlichkeit"
    " probabilité probabilidad 概率"
)
#: These describe or number a row, even in a title such as "cost code" or "reward sd".
DESCRIPTIONS = words(
    "id index idx row line no nr number code centre center type date version page ref reference"
    " source n obs sample sd se std stdev error variance ci lower upper min max"
)
REMARKS = words("note comment remark description")
#: What a log follows through time.
SUBJECTS = words(
    "id customer client user patient subject person member participant account loan order ticket"
    " case machine unit device asset visitor employee student player firm company obligor"
)
#: From the coarsest to the finest, which is the order in which they sort.
TIMES = words(
    "year quarter month week period cycle wave visit day date 日期 datetime timestamp hour time"
    " 时间"
)


def mentions(title: str, vocabulary: list[str]) -> bool:
    """In the singular or the plural."""
    return any(word in vocabulary or word.removesuffix("s") in vocabulary for word in words(title))
