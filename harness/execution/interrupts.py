"""Turning SIGINT, SIGTERM and SIGHUP into exceptions, and protecting the cleanup from further signals."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from infra.errors import HangupInterrupt

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CLEANUP_GRACE_S = 60
CLEANUP_NOTICE = b"Cleaning up. After one minute, another Ctrl-C aborts the cleanup.\n"
STDERR_DESCRIPTOR = 2


class _InterruptHandler:
    """Raises KeyboardInterrupt, unless `is_cleaning_up()`.

    Only a SIGINT that comes CLEANUP_GRACE_S after the signal that began the cleanup interrupts it.
    """

    def __init__(self, is_cleaning_up: Callable[[], bool]) -> None:
        self.has_raised = False
        self._interrupted_at: float | None = None
        self.ignored_signal: int | None = None
        self._is_cleaning_up = is_cleaning_up
        self._pid = os.getpid()

    def __call__(self, signal_number: int, _frame: FrameType | None) -> None:
        if os.getpid() != self._pid:  # a forked child, such as a worker of `multiprocessing`, owns no cluster
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)
        now = time.monotonic()
        if self._interrupted_at is None:
            self._interrupted_at = now
        is_sigint = signal_number == signal.SIGINT
        if not self._is_cleaning_up() or (is_sigint and now > self._interrupted_at + CLEANUP_GRACE_S):
            self._interrupted_at = now
            self.has_raised = True
            raise HangupInterrupt if signal_number == signal.SIGHUP else KeyboardInterrupt
        self.ignored_signal = signal_number
        if is_sigint:
            with suppress(OSError):  # `sys.stderr` is not reentrant, and in Jupyter may have no descriptor
                os.write(STDERR_DESCRIPTOR, CLEANUP_NOTICE)


def install_interrupt_handlers() -> None:
    """For a command, which ends after an interrupt: all that follows the first signal counts as cleanup."""
    handler: _InterruptHandler = _InterruptHandler(lambda: handler.has_raised)
    for signal_number in SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # under nohup, SIGHUP stays ignored
            signal.signal(signal_number, handler)


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """For a library call: in the block, a signal raises unless an earlier interrupt is still being handled.

    Signals for which the application has its own handler are left to it.
    """
    default_handlers = (signal.SIG_DFL, signal.default_int_handler)
    with _replace_handlers(_InterruptHandler(_is_handling_interrupt), default_handlers.__contains__):
        yield


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Deliver a signal that arrives during the block after it, unless the block raises."""
    handler = _InterruptHandler(lambda: True)
    # `getsignal` returns None for a handler that C code has installed, which cannot be restored.
    with _replace_handlers(handler, lambda previous: previous not in (signal.SIG_IGN, None)):
        yield
    if handler.ignored_signal and not _is_handling_interrupt():
        signal.raise_signal(handler.ignored_signal)


@contextmanager
def _replace_handlers(handler: _InterruptHandler, is_replaceable: Callable[[Any], bool]) -> Iterator[None]:
    previous_handlers = {}
    try:
        # Only the main thread can set a handler, and only it receives the exception.
        if threading.current_thread() is threading.main_thread():
            for signal_number in SIGNALS:
                if is_replaceable(previous := signal.getsignal(signal_number)):
                    previous_handlers[signal_number] = previous
                    signal.signal(signal_number, handler)
        yield
    finally:
        for signal_number, previous in previous_handlers.items():
            if signal.getsignal(signal_number) is handler:  # Jupyter sets its own between two cells
                signal.signal(signal_number, previous)


def _is_handling_interrupt() -> bool:
    """Return whether an `except`, `finally` or `__exit__` is running because of a KeyboardInterrupt."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
