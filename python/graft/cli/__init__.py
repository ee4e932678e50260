"""The `graft` command."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from graft.cli.arguments import split_arguments
from graft.cli.help import command_help, overview
from graft.errors import GraftError, InputError
from graft.options import resolve_options
from graft.options.names import suggest
from graft.options.table import COMMANDS
from graft.support.console import drop_unwritten_output, open_closed_streams, say
from graft.support.stopping import handling
from graft.version import __version__

_HELP_FLAGS = {"-h", "--help"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    if argv is not None:
        return _run([str(word) for word in argv], owns_process=False)
    open_closed_streams()
    try:
        return _run(sys.argv[1:], owns_process=True)
    finally:
        drop_unwritten_output()


def _run(words: list[str], *, owns_process: bool) -> int:
    try:
        with _interrupt_on_signals():
            _dispatch(words, owns_process=owns_process)
            sys.stdout.flush()
    except GraftError as error:
        say(f"graft: error: {error}")
        return error.exit_status
    except KeyboardInterrupt as interrupt:
        say("graft: interrupted")
        return 128 + int(interrupt.args[0] if interrupt.args else signal.SIGINT)
    except BrokenPipeError:
        # The reader has left, as `head` does.
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(f"graft: error: {error}")
        return GraftError.exit_status
    return 0


def _dispatch(words: list[str], *, owns_process: bool) -> None:
    if not words:
        raise InputError(f"name a command\n\n{overview()}")
    command, *arguments = words
    if command in _HELP_FLAGS:
        print(overview())
    elif command == "--version":
        print(f"graft {__version__}")
    elif command == "checkpoint":
        from graft.cli.checkpoint import run_checkpoint_command

        run_checkpoint_command(arguments)
    elif command not in COMMANDS:
        names = [*COMMANDS, "checkpoint"]
        hint = suggest(command, names) or f"; the commands are {', '.join(names)}"
        raise InputError(f"unknown command {command}{hint}")
    elif _HELP_FLAGS.intersection(arguments):
        print(command_help(command))
    else:
        options = resolve_options(command, *split_arguments(arguments))
        # Imported late, to keep `--help` and mistyped options quick.
        from graft.cli.commands import HANDLERS
        from graft.support.worker import hide_pytorch

        if command == "data" and owns_process and not options.trust_remote_code:
            hide_pytorch()
        HANDLERS[command](options)


@contextmanager
def _interrupt_on_signals() -> Iterator[None]:
    """Makes `kill` and a hangup unwind like Ctrl-C, which cleans up children and files."""

    def interrupt(number: int, _frame: object) -> None:
        # A terminal that closes sends it again, which would cut the cleaning short.
        if number == signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt(number)

    with handling((signal.SIGTERM, signal.SIGHUP), interrupt):
        yield
