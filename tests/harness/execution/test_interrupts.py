import os
import signal
import time
from signal import SIGHUP, SIGINT, SIGTERM

import pytest

from harness.execution import interrupts
from harness.execution.interrupts import defer_interrupts, handle_interrupts, install_interrupt_handlers
from infra.errors import ClusterError, HangupInterrupt
from tests.harness.signals import DEFAULT_HANDLERS, send_signal, use_default_handlers


@pytest.fixture(autouse=True)
def default_handlers(monkeypatch):
    with use_default_handlers(monkeypatch):
        yield


def is_interrupted_by(number):
    try:
        send_signal(number)
    except KeyboardInterrupt:
        return True
    return False


@pytest.mark.parametrize("first_signal", [SIGINT, SIGTERM, SIGHUP])
def test_cleanup_after_an_interrupt_ignores_further_signals(first_signal, capfd):
    with handle_interrupts():
        try:
            send_signal(first_signal)
        except KeyboardInterrupt as interrupt:
            error_type = type(interrupt)
            try:
                raise ClusterError("an error that the cleanup handles")
            except ClusterError:
                assert not any(map(is_interrupted_by, [SIGINT, SIGTERM, SIGHUP]))
        assert is_interrupted_by(SIGINT)  # the caller has handled the first one, and continues
    assert error_type is (HangupInterrupt if first_signal == SIGHUP else KeyboardInterrupt)
    assert capfd.readouterr().err.count("Cleaning up") == 1


def test_a_command_ignores_every_signal_after_the_first():
    install_interrupt_handlers()
    assert [is_interrupted_by(number) for number in (SIGTERM, SIGINT, SIGHUP)] == [True, False, False]
    for number, handler in DEFAULT_HANDLERS.items():
        signal.signal(number, handler)


def test_only_sigint_aborts_a_cleanup_after_the_grace_period(monkeypatch):
    with handle_interrupts(), pytest.raises(KeyboardInterrupt), defer_interrupts():  # noqa: PT012
        assert not is_interrupted_by(SIGINT)
        later = time.monotonic() + interrupts.CLEANUP_GRACE_S + 1
        monkeypatch.setattr(interrupts.time, "monotonic", lambda: later)
        outcomes = [is_interrupted_by(SIGTERM), is_interrupted_by(SIGINT)]
    assert outcomes == [False, True]


def test_the_applications_handler_is_kept_and_gets_a_deferred_signal():
    events = []
    signal.signal(SIGTERM, lambda *_: events.append("signal"))
    with handle_interrupts():
        send_signal(SIGTERM)
        with defer_interrupts():
            send_signal(SIGTERM)
            events.append("teardown")
    signal.signal(SIGTERM, signal.SIG_DFL)
    assert events == ["signal", "teardown", "signal"]


def test_an_ignored_hangup_stays_ignored():
    signal.signal(SIGHUP, signal.SIG_IGN)
    with handle_interrupts(), defer_interrupts():
        assert signal.getsignal(SIGHUP) == signal.SIG_IGN
    signal.signal(SIGHUP, signal.SIG_DFL)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_dies_of_sigterm_without_unwinding_its_parents_block():
    with handle_interrupts():
        pid = os.fork()
        if not pid:
            try:
                send_signal(SIGTERM)
            finally:
                os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -SIGTERM
