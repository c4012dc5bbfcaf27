"""Takes a command line that was written for OpenAI's `whisper` command, and gives ours."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from asr.cli.console import say
from asr.errors import UsageError
from asr.files import is_audio

_COMMANDS = "transcribe align convert live app eval train export prepare recipes compare -h --help --version"
_SHORT = {"-o": "--output_dir", "-f": "--output_format"}
_SWITCHES = ("--word-timestamps", "--highlight-words", "--verbose")  # theirs take True or False
_VALUED = """output_dir output_format beam_size initial_prompt clip_timestamps max_line_width max_line_count
max_words_per_line"""
_UNSET = {"--language": "None", "--threads": "0"}
_MEANINGLESS = """model_dir fp16 best_of patience length_penalty suppress_tokens condition_on_previous_text
carry_initial_prompt temperature_increment_on_fallback compression_ratio_threshold logprob_threshold
no_speech_threshold prepend_punctuations append_punctuations hallucination_silence_threshold"""


def translated(arguments: Sequence[str]) -> list[str]:
    """With no command, or with any flag in their spelling, their defaults hold too: all formats, into this folder."""
    first = arguments[0] if arguments else "-h"
    is_bare = first not in _COMMANDS.split() and (
        first.startswith("-") or os.path.isfile(first) or is_audio(Path(first))
    )
    if not is_bare and first != "transcribe":
        return list(arguments)
    given, ignored = list(arguments[not is_bare :]), list[str]()
    given = [
        f"{each[:2]}={each[2:]}" if re.match(r"-[of][^=]", each) and not os.path.exists(each) else each
        for each in given
    ]
    ours = list(_rewritten(given.copy(), ignored))
    if ignored:
        say(f"ignoring {', '.join(dict.fromkeys(ignored))}: no meaning here (see docs/transcribing.md)")
    names = {each.partition("=")[0] for each in takewhile("--".__ne__, given)}
    is_theirs = is_bare or ignored or any(name in _SHORT or (name.startswith("--") and "_" in name) for name in names)
    if not is_theirs:
        return ["transcribe", *(each for each in ours if each != "--no-verbose")]
    defaults = ["--output-dir=.", "--output-format=all", *["--verbose"] * ("--no-verbose" not in ours)]
    return ["transcribe", *defaults, *(each for each in ours if each != "--no-verbose")]


def _rewritten(rest: list[str], ignored: list[str]) -> Iterator[str]:
    while rest and rest[0] != "--":
        name, has_value, value = (argument := rest.pop(0)).partition("=")
        name = _SHORT.get(name, name)
        flag, key = name.replace("_", "-"), name[2:].replace("-", "_") if name.startswith("--") else ""
        following = value if has_value else rest[0] if rest else None
        if flag in _SWITCHES:
            truth = (following or "").lower()
            if truth not in ("true", "false") and (has_value or "_" in name) and not (following or "-").startswith("-"):
                raise UsageError(f"{name} takes True or False")
            del rest[: truth in ("true", "false") and not has_value]
            yield from [flag] if truth != "false" else ["--no-verbose"] * (flag == "--verbose")
        elif following is None or not (key in (_VALUED + " " + _MEANINGLESS).split() or flag in _UNSET):
            yield argument
        else:
            del rest[: not has_value]
            if key in _MEANINGLESS.split():
                ignored.append(name)
            elif following != "None" or key in ("initial_prompt", "output_dir"):
                yield from [f"{flag}={following}"] * (following != _UNSET.get(flag))
    yield from rest
