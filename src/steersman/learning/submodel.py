"""Solving all that a search has met, where backups along trials would converge slowly or never.

In an end component that pays nothing, each state's upper bound rests on the next one's, so no
backup can lower it. `solve` collapses such components.
"""

from collections.abc import Iterator
from operator import attrgetter

from steersman.core.errors import InputError, NotConverged
from steersman.learning.explored import Explored, Node, tighten
from steersman.models.model import MDP
from steersman.planning.solution import Solution
from steersman.planning.solve import solve

_END = None  # the state that follows a node that is not expanded


def solve_explored(explored: Explored, root: Node, tol: float) -> None:
    """Tighten every node's bounds, and the root's to within `tol` of all that is known."""
    for side in "lower", "upper":
        model = _submodel(root, side, len(explored.nodes))
        for solution in _solutions(model, explored.discount, tol):
            bounds = solution.lower.tolist(), solution.upper.tolist()
            for node, low, high in zip(model.states, *bounds, strict=True):
                if node is not _END:
                    tighten(node, *((low, node.upper) if side == "lower" else (node.lower, high)))
                    node.error = max(high - low, node.error if side == "upper" else 0.0)


def _submodel(root: Node, side: str, size: int) -> MDP:
    """Each node that is not expanded pays its lower or its upper bound, and ends."""
    bound = attrgetter(side)

    def actions(node: Node | None) -> range:
        return range(0 if node is _END else 1 if node.moves is None else len(node.moves))

    def outcomes(node: Node, move: int) -> list[tuple[float, Node | None, float]]:
        return [(1.0, _END, bound(node))] if node.moves is None else [*node.moves[move].outcomes]

    return MDP.from_function(root, actions, outcomes, max_states=size + 1)


def _solutions(model: MDP, discount: float, tol: float) -> Iterator[Solution]:
    """The default tolerance comes first, as one huge given bound can put `tol` out of reach."""
    for asked in None, tol:
        try:
            solution = solve(model, discount, tol=asked, progress=False)
        except NotConverged as error:
            solution = error.solution
        except InputError:  # a total has no limit, so there is nothing to learn
            return
        yield solution
        if solution.upper[0] - solution.lower[0] <= tol:
            return
