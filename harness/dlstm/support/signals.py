"""Ctrl-C, SIGTERM and SIGHUP, each of which asks a sweep to save its work and stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dlstm.support.errors import DlstmError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CLEAN_UP_SECONDS = 15  # for this long after a signal, more of them are ignored


class _StopHandler:
    """A signal handler that raises KeyboardInterrupt, and then leaves the clean-up undisturbed for a while."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._ignore_until = 0.0

    def __call__(self, number: int, _: object) -> None:
        if time.monotonic() >= self._ignore_until:
            self._ignore_until = time.monotonic() + _CLEAN_UP_SECONDS
            self.received = number
            raise KeyboardInterrupt


@contextmanager
def stopping_on_signals(*, ends_process: bool = False) -> Iterator[None]:
    """Turn a stop signal into an exception, so that every `finally` in the block runs.

    Ctrl-C leaves the block as KeyboardInterrupt, and the others as SystemExit with the shell's usual status. A signal
    that the program handles itself, or ignores as under nohup, is left alone. With `ends_process`, further signals
    stay ignored after the block.
    """
    handler = _StopHandler()
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    before = {number: old for number, old in _current_handlers().items() if old in defaults}
    try:
        _set_handlers(dict.fromkeys(before, handler))
        yield
    except BaseException as error:
        # A library that is interrupted may raise another error in place of KeyboardInterrupt, as imports do.
        if handler.received is None or isinstance(error, DlstmError):
            raise
        if handler.received == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise SystemExit(128 + handler.received) from None
    finally:
        if ends_process and handler.received is not None:
            _set_handlers(dict.fromkeys(before, signal.SIG_IGN))
        else:
            _set_handlers(before)


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold back stop signals until the block has ended, and undo any change that it makes to their handlers."""
    received: list[int] = []

    def remember(number: int, _: object) -> None:
        received.append(number)

    before = _current_handlers()
    try:
        _set_handlers({number: remember for number, old in before.items() if old != signal.SIG_IGN})
        yield
    except SystemExit as stop:
        if stop.code == signal.SIGTERM:  # from the handler that `ray.init` installs
            received.append(signal.SIGTERM)
        raise
    finally:
        _set_handlers(before)
        if received:
            signal.raise_signal(received[0])


def _current_handlers() -> dict[int, Any]:
    """The handlers of the stop signals that this thread may replace. Only the main thread may replace any."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {number.value: signal.getsignal(number) for number in _STOP_SIGNALS}
    return {number: handler for number, handler in handlers.items() if handler is not None}  # None: set outside Python


def _set_handlers(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)
