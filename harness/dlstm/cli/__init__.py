"""The `dlstm` command. Each subcommand imports what it needs when it runs, so that the rest start quickly."""

import os
import sys

from dlstm.cli.arguments import parser
from dlstm.support.errors import DlstmError
from dlstm.support.memory import light_garbage_collection


@light_garbage_collection()
def main() -> None:
    """Run the command line. The exit status is 2 for a bad value, 1 for any other error, and 130 after Ctrl-C."""
    words = sys.argv[1:] or ["--help"]
    try:
        arguments = parser(words).parse_args(words)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; the null device stops Python from complaining at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DlstmError, OSError) as error:
        print(f"dlstm: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ValueError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
