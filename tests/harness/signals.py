"""Real signal handling, for the tests that send signals to their own process."""

import signal
from contextlib import contextmanager

from harness.execution.interrupts import SIGNALS

set_handler = signal.signal  # the fixtures of commands replace it
DEFAULT_HANDLERS = dict.fromkeys(SIGNALS, signal.SIG_DFL) | {signal.SIGINT: signal.default_int_handler}


def get_handlers():
    return {number: signal.getsignal(number) for number in SIGNALS}


def send_signal(number):
    assert signal.getsignal(number) != signal.SIG_DFL, "the signal would kill the process"
    signal.raise_signal(number)


@contextmanager
def use_default_handlers(monkeypatch):
    """Start with the handlers of a new interpreter, and fail unless the block restores them."""
    monkeypatch.setattr("signal.signal", set_handler)
    inherited_handlers = {
        number: set_handler(number, handler) for number, handler in DEFAULT_HANDLERS.items()
    }
    try:
        yield
        assert get_handlers() == DEFAULT_HANDLERS
    finally:
        for number, handler in inherited_handlers.items():
            set_handler(number, handler)
