"""What a policy would have earned on a log, as a page."""

import math

from steersman.bandits.live.weighted import Weighted
from steersman.core.errors import printable
from steersman.views.page import Page

GUIDE = (
    "The target is the policy that was judged. Each logged reward is weighted by how much likelier"
    " the target is to choose that arm than the log was. IPS is the mean of weight × reward. SNIPS"
    " divides by the mean weight, which is steadier, and is the one quoted above. Doubly robust"
    " starts from a prediction of the reward. Replay keeps the rows where a learning policy chose"
    " as the log did, and is the mean of many such runs. Brackets hold 95% intervals."
)


def assessment_page(found: Weighted) -> Page:
    worth = f", worth {found.effective_size:,.1f} of the target's own"
    is_open = any(math.isinf(x.high - x.low) for x in found.estimates.values())
    facts = [
        ("Target", printable(found.target)),
        ("Rows", f"{found.rows:,}" + worth * found.identified),
        *([("Beware", found.doubt)] if found.doubt else []),
        *((name, str(estimate)) for name, estimate in found.estimates.items()),
        *([(f"Over {printable(gain[0])}", str(gain[1]))] if (gain := found._compared) else []),
        ("As logged", str(found.logged)),
        ("Intervals", "95%" + "; reward_range= would close an open side" * is_open),
    ]
    answer = (
        f"The target would have earned {found.snips} a decision; the log earned {found.logged}."
    )
    answer = (
        f"This log cannot be trusted to judge the target ({found.doubt})."
        if found.doubt
        else answer
    )
    return Page(
        "A policy judged on a log",
        answer,
        facts,
        None,
        lambda: {"Estimates": found.plot},
        GUIDE,
        notes=found.notes,
    )
