"""What the commands that train have in common."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from dlstm.support.signals import stopping_on_signals


@contextmanager
def training_command() -> Iterator[None]:
    """Keep standard output for results while the block trains, and say how to resume if a signal stops it."""
    try:
        with stopping_on_signals(ends_process=True), redirect_stdout(sys.stderr):  # Ray prints notices to stdout
            yield
    except (KeyboardInterrupt, SystemExit):
        with suppress(OSError):  # after SIGHUP the terminal may be gone
            print("Stopped. Finished trials are saved: run the same command again to resume.", file=sys.stderr)
        raise
