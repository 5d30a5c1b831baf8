"""Signals and a closed log during training, deferred to a step at which every host can save."""

import os
import select
import signal
import stat
import threading
import time
from typing import Any, NoReturn, Self

import jax
import numpy as np

from common.system import devices

PATIENCE_SECONDS = 5  # the longest that hosts go without comparing their signals


class StopRequests:
    """Collects the signals while it is entered. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self._received: list[int] = []
        self._handlers: dict[int, Any] = {}
        self._last_meeting: tuple[int, float] | None = None  # its step and time
        self._next_meeting = 0

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            numbers = [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
            self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def poll(self, step: int, is_logged: bool, overdue: bool = False) -> tuple[int, bool]:
        """The signal to stop for, or 0, and whether any host finds a checkpoint overdue. All hosts agree.

        Asking other hosts waits for the devices, so it is left to log steps unless those are far apart.
        """
        own = max(self._received, default=signal.SIGPIPE if _log_pipe_is_closed() else 0)
        if jax.process_count() == 1:
            return own, overdue
        if not is_logged and step < self._next_meeting:
            return 0, False
        last_step, last_time = self._last_meeting or (step, 0.0)
        self._last_meeting = step, time.monotonic()
        affordable = PATIENCE_SECONDS * (step - last_step) / (time.monotonic() - last_time)
        numbers, late, gaps = devices.gather_from_hosts(np.array([[own, overdue, affordable]], np.int32)).T
        self._next_meeting = step + int(gaps.min())
        return int(numbers.max()), bool(late.any())

    def _note(self, number: int, _: object) -> None:
        if number == signal.SIGINT and number in self._received:
            raise KeyboardInterrupt
        self._received.append(number)


def _log_pipe_is_closed() -> bool:
    """As when ssh drops, which sends no signal. A disowned job outlives its terminal, so that is left out."""
    watch = select.poll()
    watch.register(2, select.POLLOUT)
    is_closed = any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))
    return is_closed and not stat.S_ISCHR(os.fstat(2).st_mode)


def stop(number: int) -> NoReturn:
    """Several hosts leave by `SystemExit`, which `entry_point` takes for an exit that all agreed on."""
    if number == signal.SIGINT and jax.process_count() == 1:
        raise KeyboardInterrupt
    raise SystemExit(128 + number)
