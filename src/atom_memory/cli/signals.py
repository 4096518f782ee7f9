"""Makes SIGTERM and SIGHUP end a command as Ctrl-C does: it unwinds, closes its store and removes unfinished files."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

# Seconds that a server gets to finish. With closing the store, that stays under the ten after which Docker kills.
_GRACE = 6.0
_ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def ending_cleanly(*, owns_process: bool) -> Iterator[None]:
    """After a signal, the exit status is 128 plus its number, even when the terminal has gone and printing fails."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        # A closing terminal sends SIGHUP twice. Only a person who presses Ctrl-C again may cut the unwinding short.
        if len(received) == 1 or number == signal.SIGINT:
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    # `nohup` hands down an ignored signal, and it stays ignored.
    taken = [number for number in _ENDING if in_main_thread and signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, interrupt) for number in taken}
    try:
        yield
    finally:
        if received and owns_process:
            # Python's own shutdown can hang or abort on a stalled pipe, or on a thread that is inside the model.
            os._exit(128 + received[0])
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            raise SystemExit(128 + received[0])


def run_aside(serve: Callable[[], object], stop: Callable[[], None] | None = None) -> None:
    """Runs a server in another thread, so that a signal interrupts only our wait. With `stop`, it may finish first."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(serve())
        except BaseException as error:  # noqa: BLE001 - raised again in the main thread
            outcome.set_exception(error)

    def finish(deadline: float = math.inf) -> None:
        # Short waits let the handler run. A long one is not ended by a signal to another thread, or by any on Windows.
        while not wait([outcome], 0.2).done and time.monotonic() < deadline:
            pass

    threading.Thread(target=run, daemon=True).start()
    try:
        finish()
    except KeyboardInterrupt:
        if stop is not None:
            stop()
            finish(time.monotonic() + _GRACE)
        raise
    outcome.result()
