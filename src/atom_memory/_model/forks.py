"""Tells objects that hold locks or connections when the process forks."""

import os
from contextlib import suppress
from functools import partial
from weakref import WeakSet


class ForkAware:
    def __init__(self) -> None:
        _living.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_parent(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        """Only the thread that forked exists here."""


_living: WeakSet[ForkAware] = WeakSet()


def _tell(method: str) -> None:
    living = None
    while living is None:
        # Another thread may be opening a store.
        with suppress(RuntimeError):
            living = list(_living)
    for aware in living:
        getattr(aware, method)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=partial(_tell, "before_fork"),
        after_in_parent=partial(_tell, "after_fork_in_parent"),
        after_in_child=partial(_tell, "after_fork_in_child"),
    )
