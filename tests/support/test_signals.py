"""Stop signals, sent to the tests' own process."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from dlstm.support.signals import signals_deferred, stopping_on_signals

DEFAULTS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL, signal.SIGHUP: signal.SIG_DFL}


@pytest.fixture(autouse=True)
def _default_handlers():
    before = {number: signal.signal(number, handler) for number, handler in DEFAULTS.items()}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("number", "expected", "text"),
    [(signal.SIGINT, KeyboardInterrupt, ""), (signal.SIGTERM, SystemExit, "143"), (signal.SIGHUP, SystemExit, "129")],
)
def test_a_signal_stops_the_block_and_more_of_them_leave_the_clean_up_alone(number, expected, text):
    done = []

    def work():
        try:
            signal.raise_signal(number)
            done.append("work")
        finally:
            for again in DEFAULTS:
                signal.raise_signal(again)
            done.append("clean-up")

    with pytest.raises(expected) as raised, stopping_on_signals():
        work()
    assert (done, str(raised.value)) == (["clean-up"], text)
    assert {number: signal.getsignal(number) for number in DEFAULTS} == DEFAULTS


def test_nohup_and_a_programs_own_handler_are_respected():
    handled = []
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: handled.append(number))
    with stopping_on_signals(), signals_deferred():
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGTERM)
        assert handled == []
    assert handled == [signal.SIGTERM]


def test_another_thread_may_run_a_sweep():
    def work():
        with stopping_on_signals(), signals_deferred():
            return signal.getsignal(signal.SIGTERM)

    with ThreadPoolExecutor() as threads:
        assert threads.submit(work).result() == signal.SIG_DFL
