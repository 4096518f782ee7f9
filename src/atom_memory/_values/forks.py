"""Tells objects that hold locks or connections when the process forks."""

import os
import threading
from weakref import WeakSet


class ForkAware:
    def __init__(self) -> None:
        with _one_at_a_time:
            _living.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_parent(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        """Only the thread that forked exists here."""


_living: WeakSet[ForkAware] = WeakSet()
# Held from before a fork until after it, so that neither another fork nor a new object comes in between.
_one_at_a_time = threading.RLock()


def _before() -> None:
    _one_at_a_time.acquire()
    for aware in list(_living):
        aware.before_fork()


def _after_in_parent() -> None:
    for aware in list(_living):
        aware.after_fork_in_parent()
    _one_at_a_time.release()


def _after_in_child() -> None:
    for aware in list(_living):
        aware.after_fork_in_child()
    _one_at_a_time.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
