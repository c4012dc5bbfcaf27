"""The `asr` command."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from asr.cli import align, app, compare, evaluate, export, live, prepare, recipes, train, transcribe
from asr.cli.console import say
from asr.cli.process import tune_process
from asr.cluster import Cluster
from asr.errors import AsrError, UsageError


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: object) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="asr", description="Lockstep speech recognition.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (transcribe, align, live, app, evaluate, train, export, prepare, recipes, compare):
        command.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when all went well, 1 when an input failed, and 2 for wrong use."""
    logger = logging.getLogger("asr")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO if Cluster.from_environment().is_rank_zero else logging.ERROR)
    try:
        parsed = build_parser().parse_args(arguments)
        tune_process()
        return parsed.run(parsed)
    except AsrError as error:
        for line in str(error).split("\n"):
            say(line)
        return error.exit_status
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
