"""Models from dense and sparse arrays, in the layouts that other tools use."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from steersman.core.arrays import (
    Floats,
    Integers,
    as_floats,
    as_indices,
    extremes,
    first,
    owners,
    pointers,
)
from steersman.core.errors import InputError, quoted
from steersman.models.draft import NO_ACTIONS, Draft
from steersman.models.names import Names, by_label, own_labels

type Given = Iterable[Hashable] | None
type Layout = Literal["action-first", "state-first"]


def of_pairs(P: Any, r: Any, state_ptr: Any, states: Given, actions: Given) -> Draft:
    P, state_ptr = _rows(P, "P"), _integers(state_ptr, "state_ptr")
    n_pairs, n_states = P.shape
    if len(state_ptr) != n_states + 1:
        raise InputError(
            f"P has {n_states} columns, so state_ptr needs {n_states + 1} entries,"
            f" not {len(state_ptr)}"
        )
    fewest, most = extremes(state_ptr[1:] - state_ptr[:-1]) if n_states else (0, 0)
    if state_ptr[0] != 0 or state_ptr[-1] != n_pairs or fewest < 0:
        raise InputError(f"state_ptr must rise from 0 to {n_pairs}, the number of rows of P")
    names = Names.given("action", actions, most)
    return _draft(P, r, Names.given("state", states, n_states), names, state_ptr, None)


def of_listed_pairs(P: Any, r: Any, s: Any, a: Any, states: Given, actions: Given) -> Draft:
    """QuantEcon's sparse form: row i of P belongs to state s[i] and action a[i]."""
    P, s, a = _rows(P, "P"), _integers(s, "s_indices"), _integers(a, "a_indices")
    r = as_floats(r, "R")
    n_pairs, n_states = P.shape
    if not s.shape == a.shape == r.shape == (n_pairs,):
        raise InputError(f"R, s_indices and a_indices need one entry for each of {n_pairs} rows")
    if (row := first((s < 0) | (s >= n_states) | (a < 0) | (a >= 2**31))) is not None:
        raise InputError(f"row {row}: state {s[row]} or action {a[row]} is out of range")
    order = np.lexsort((a, s))
    s, a = s[order], a[order]
    if (row := first((np.diff(s) == 0) & (np.diff(a) == 0))) is not None:
        raise InputError(f"state {s[row]}, action {a[row]} has more than one row")
    state_ptr = pointers(np.bincount(s, minlength=n_states))
    names = Names.given("action", actions, int(a.max(initial=0)) + 1)
    return _draft(P[order], r[order], Names.given("state", states, n_states), names, state_ptr, a)


def of_arrays(P: Any, R: Any, layout: Layout | None, states: Given, actions: Given) -> Draft:
    P, layout = _stacked(P, "P", layout)
    n_pairs, n_states = P.shape
    n_actions = n_pairs // n_states
    names = Names.given("state", states, n_states), Names.given("action", actions, n_actions)
    state_ptr = np.arange(n_states + 1) * n_actions
    R = by_label(R, "R", *names) if hasattr(R, "axes") and len(R) == n_states else R
    return _draft(P, _rewards(R, layout, n_states, n_actions), *names, state_ptr, None)


def of_chain(P: Any, r: Any, states: Given) -> Draft:
    states = own_labels(P) if states is None else states
    if states is not None:
        states = Names.given("state", states)
        P = by_label(P, "P", states, states)
    P = _rows(P, "P")
    if P.shape[0] != P.shape[1]:
        raise InputError(f"P must be square, not {P.shape}")
    names = Names.given("state", states, P.shape[0])
    r = np.zeros(len(names)) if r is None else by_label(r, "r", names, names)
    return _draft(P, r, names, NO_ACTIONS, np.arange(len(names) + 1), None)


def _draft(
    P: Any, r: Any, states: Names, actions: Names, state_ptr: Integers, action_of: Integers | None
) -> Draft:
    """`r` has a reward for each row of P, or for each entry."""
    r = r if _is_sparse(r) else as_floats(r, "the rewards")
    if r.shape not in (P.shape, P.shape[:1]):
        raise InputError(f"the rewards have shape {r.shape}, not {P.shape[:1]} or {P.shape}")
    pair_actions = None if action_of is None else as_indices(action_of)
    parts = states, actions, as_indices(state_ptr), pair_actions
    successors = P.indices if P.indices.itemsize == 4 else np.clip(P.indices, -1, 2**31 - 1)
    entries = P.indptr, successors, as_floats(P.data, "P")
    if r.ndim == 1:
        draft = Draft.of_rows(*parts, *entries, pair_rewards=as_floats(r, "the rewards"))
    else:
        draft = Draft.of_rows(*parts, *entries, outcome_rewards=_at_entries(r, P))
        if not _is_sparse(r):
            draft.rewards[(r == -np.inf).all(axis=1)] = -np.inf
    return _ending_at_blank_states(draft)


def _ending_at_blank_states(draft: Draft) -> Draft:
    """A state whose rows are all zeros and pay nothing is how an array says "terminal"."""
    blank = draft.rows.begin == draft.rows.end
    if not np.count_nonzero(blank):
        return draft
    state_of = owners(draft.state_ptr)
    alive = np.zeros(len(draft.states), np.bool_)
    alive[state_of[~blank | (draft.rewards != 0)]] = True
    return replace(draft, ends=np.flatnonzero(~alive).tolist())


def _at_entries(r: Any, P: Any) -> Floats:
    # An index out of range is reported later, with its state and action.
    columns = np.clip(P.indices, 0, P.shape[1] - 1)
    r = sparse.csr_array(r) if _is_sparse(r) else r
    return as_floats(r[owners(P.indptr), columns] if P.nnz else [], "the rewards")


def _rewards(R: Any, layout: Layout, n_states: int, n_actions: int) -> Any:
    """Rewards by state, pair or transition, with a row for each pair, state by state."""
    n_pairs, by_pair = n_states * n_actions, (n_states, n_actions)
    if _is_matrix_list(R):
        return _stacked(R, "R", layout)[0]
    if _is_sparse(R) and R.shape == (n_pairs, n_states) != by_pair:
        return _by_state(R.tocsr(), layout, n_states)
    R = as_floats(R.toarray() if _is_sparse(R) else R, "R")
    by_transition = (*(by_pair[::-1] if layout == "action-first" else by_pair), n_states)
    if R.shape == (n_states,):
        return np.repeat(R, n_actions)
    if R.shape == by_pair:
        return R.ravel()
    if R.shape == (n_pairs,):
        return _by_state(R, layout, n_states)
    if R.shape == by_transition:
        return _by_state(R.reshape(n_pairs, n_states), layout, n_states)
    raise InputError(
        f"R has shape {R.shape}, but needs {(n_states,)} by state, {by_pair} by pair"
        f" or {by_transition} by transition"
    )


def _stacked(P: Any, what: str, layout: Layout | None) -> tuple[Any, Layout]:
    """One sparse matrix with a row for each pair, state by state, and the layout that P had."""
    if layout not in (None, "action-first", "state-first"):
        raise InputError(f"layout must be 'action-first' or 'state-first', not {quoted(layout)}")
    if _is_sparse(P) and P.ndim == 2:
        if layout is None and P.shape[0] > P.shape[1] > 1:
            raise InputError(f"say in which order the rows of {what} come, with layout=")
        rows, layout = _rows(P, what), layout or "state-first"
    elif _is_matrix_list(P):
        matrices = [_rows(matrix, what) for matrix in P]
        if len({matrix.shape for matrix in matrices}) > 1:
            raise InputError(f"the matrices of {what} differ in shape")
        layout = _layout((len(P), *matrices[0].shape), what, layout)
        rows = sparse.vstack(matrices, format="csr")
    else:
        P = as_floats(P.toarray() if _is_sparse(P) else P, what)
        layout = _layout(P.shape, what, layout)
        rows = _rows(P.reshape(P.shape[0] * P.shape[1], P.shape[2]), what)
    n_pairs, n_states = rows.shape
    if not n_states or n_pairs % n_states:
        raise InputError(f"{what} has {n_pairs} rows, not a multiple of its {n_states} states")
    return _by_state(rows, layout, n_states), layout


def _layout(shape: tuple[int, ...], what: str, layout: Layout | None) -> Layout:
    axes: dict[Layout, int] = {"action-first": 1, "state-first": 0}
    fits = [name for name, axis in axes.items() if len(shape) == 3 and shape[axis] == shape[2]]
    if layout in fits:
        return layout
    if layout is None and (len(fits) == 1 or shape == (1, 1, 1)):
        return fits[0]
    forms = "'action-first' is (actions, states, states), 'state-first' (states, actions, states)"
    problem = "both layouts, so pass layout=" if len(fits) == 2 else "no layout"
    problem = f"no {layout!r} layout" if layout else problem
    raise InputError(f"{what} has shape {shape}, which fits {problem}: {forms}")


def _by_state(rows: Any, layout: Layout, n_states: int) -> Any:
    """Rows that come in the order of `layout`, state by state."""
    if layout == "state-first":
        return rows
    return rows[np.arange(rows.shape[0]).reshape(-1, n_states).T.ravel()]


def _is_matrix_list(P: Any) -> bool:
    if isinstance(P, np.ndarray):
        return P.dtype == object and P.ndim == 1 and len(P) > 0 and np.ndim(P[0]) == 2
    return isinstance(P, list | tuple) and any(_is_sparse(matrix) for matrix in P)


def _rows(P: Any, what: str) -> Any:
    """Compressed sparse rows whose pointers can be trusted. SciPy does not check them."""
    P = P if _is_sparse(P) else as_floats(P, what)
    if P.ndim != 2:
        raise InputError(f"{what} must be a matrix, but has shape {P.shape}")
    P = P.tocsr() if _is_sparse(P) else sparse.csr_array(P)
    ptr = P.indptr
    sized = len(ptr) == P.shape[0] + 1 and ptr[0] == 0 and ptr[-1] <= len(P.data) == len(P.indices)
    if not sized or np.count_nonzero(ptr[1:] < ptr[:-1]):
        raise InputError(f"{what} is a damaged sparse matrix: its indptr does not fit its entries")
    return P


def _is_sparse(P: object) -> bool:
    return sparse.issparse(P)


def _integers(values: Any, what: str) -> Integers:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise InputError(f"{what} must be a list of whole numbers")
    return array.astype(np.int64, copy=False)
