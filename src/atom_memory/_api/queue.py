"""Which messages wait to be organised."""

from collections.abc import Iterable

import numpy as np

from .._commit.cutting import Waiting
from .._index.arrays import Array
from .._model.periods import MESSAGE, STEPS, BacklogStatus, Failure
from .._model.revision import ACTIVE
from .._model.where import Where
from .._recall.scope import Scope
from .._storage.periods import Periods
from .view import View


def waiting(view: View, roots: Iterable[int], where: Where | None) -> list[Waiting]:
    """Those of these atoms that are active and match. `view` is of one policy."""
    with view.scopes(view.indexes(vectors=False), where) as [scope]:
        columns = scope.index.columns
        heads = _heads(scope, roots)
        heads = heads[scope.allowed[heads] & (columns["state"][heads] == ACTIVE)]
        values = (columns["time"][heads], scope.slots.seqs[scope.roots(heads)], columns["thread"][heads])
        return list(map(Waiting, *(column.astype(np.int64).tolist() for column in (*values, columns["size"][heads]))))


def _heads(scope: Scope, roots: Iterable[int]) -> Array:
    heads: Array = scope.frame.head[scope.slots.of(list(roots))]
    return heads


def _count_messages(view: View, roots: Iterable[int], where: Where | None) -> int:
    passages = [message.root for message in waiting(view, roots, where)]
    with view.scopes(view.indexes(vectors=False), None) as [scope]:
        return len(np.unique(scope.index.columns["message"][_heads(scope, passages)]))


def backlog_status(view: View, where: Where | None) -> BacklogStatus:
    [policy] = view.policies
    periods = Periods(view.store.db, policy.id)
    roots, failures = periods.uncovered(0, policy.position), []
    for period in periods.unfinished():
        members = periods.roots(period.id, MESSAGE)
        roots += members
        if period.failure is not None:
            count = _count_messages(view, members, None)
            failures.append(Failure(policy.name, period.id, STEPS[period.step], count, period.failure))
    return BacklogStatus(policy.name, _count_messages(view, roots, where), periods.count_done(), failures)
