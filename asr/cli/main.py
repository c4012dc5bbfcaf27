"""The `asr` command."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from asr.cli import align, app, compare, convert, download, evaluate, export, live, prepare, recipes, train, transcribe
from asr.cli.console import OutputLost, say, show
from asr.cli.migration import translated
from asr.cli.process import Terminated, interrupted_by_sigterm, tune_process
from asr.cluster import Cluster
from asr.errors import AsrError, UsageError, cause

_COMMANDS = transcribe, align, convert, live, app, download, evaluate, train, export, prepare, recipes, compare


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: object) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        show(f"asr {version('lockstep-asr')}\n")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="asr", description="Lockstep speech recognition.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when all went well, 1 when an input failed, and 2 for wrong use."""
    logger = logging.getLogger("asr")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO if Cluster.from_environment().is_rank_zero else logging.ERROR)
    try:
        parsed = build_parser().parse_args(translated(sys.argv[1:] if arguments is None else arguments))
        tune_process()
        with interrupted_by_sigterm():
            return parsed.run(parsed)
    except AsrError as error:
        for line in str(error).split("\n"):
            say(line)
        return error.exit_status
    except KeyboardInterrupt as error:
        say("interrupted")
        return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)
    except OutputLost as error:
        if not isinstance(error.__cause__, BrokenPipeError):  # then the reader has seen enough, as `head` does
            say(str(error))
        return 1
    except OSError as error:  # as when a disk fills under a library's own files
        say(f"{error.filename}: {cause(error)}" if error.filename else cause(error))
        return 1
