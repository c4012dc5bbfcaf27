"""`asr app`."""

import argparse
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr.cli.console import say
from asr.cli.shared import add_decoding_flags, add_style_flags, decoding_options, whole_number
from asr.errors import UsageError
from asr.families import AUTO, ROLES, model_cards
from asr.families.hub import is_here, locate
from asr.serve.limits import Limits
from asr.serve.listener import checked_origin, checked_tls, is_loopback, listen_on, page_address
from asr.text.languages import chinese_script

_DEFAULT_MODELS = list(model_cards())


def register(commands: Any) -> None:
    parser = commands.add_parser("app", help="serve the web app, and OpenAI's audio routes")
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="default: 127.0.0.1, this machine alone")
    parser.add_argument("--port", type=whole_number(0, 65535), default=7860, metavar="P", help="default: 7860")
    models = f"repeat it to offer several; the first is the default (default: {', '.join(_DEFAULT_MODELS)})"
    parser.add_argument("--model", action="append", metavar="NAME|DIR", help=models)
    parser.add_argument("--password", metavar="TEXT", help="for every route; or set LOCKSTEP_PASSWORD")
    parser.add_argument("--tls-cert", type=Path, metavar="FILE", help="serve HTTPS, which a remote microphone needs")
    parser.add_argument("--tls-key", type=Path, metavar="FILE", help="the certificate's key, if it is a separate file")
    origin = "let that site's pages call this server; may be repeated"
    parser.add_argument("--allow-origin", action="append", default=[], metavar="URL", help=origin)
    for flag, default, meaning in (
        ("--max-upload-mb", Limits.upload_megabytes, "of one upload"),
        ("--max-streams", Limits.streams, "live streams at once"),
        ("--grace-seconds", Limits.grace_seconds, "for running requests to finish after SIGTERM"),
    ):
        described = f"{meaning} (default: {default})"
        parser.add_argument(flag, type=whole_number(1, 10**6), default=default, metavar="N", help=described)
    parser.add_argument("--speaker-model", dest="speaker_weights", metavar="FILE|ID", help="default: downloaded once")
    add_style_flags(parser)
    add_decoding_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    options, tls = decoding_options(flags), checked_tls(flags.tls_cert, flags.tls_key)
    origins = list(map(checked_origin, flags.allow_origin))
    password = os.environ.get("LOCKSTEP_PASSWORD") if flags.password is None else flags.password
    if password == "":
        raise UsageError("the password is empty")
    with listen_on(flags.host, flags.port) as listener:
        for model in {*(flags.model or ())} - {AUTO}:
            locate(model)

        from asr.recognizer import loader_for
        from asr.serve.registry import ModelRegistry
        from asr.speakers.download import locate_speaker_model
        from asr.web.server import build_server
        from asr.web.service import Service

        if flags.speaker_weights:
            locate_speaker_model(flags.speaker_weights)
        loader = loader_for(flags.device, flags.precision, flags.threads)
        registry = ModelRegistry(flags.model or _DEFAULT_MODELS, loader.models)
        for label in registry.labels if flags.model else registry.labels[:1]:
            if not (models := registry.get(label)).named:
                models.helper("light")  # these two, so that live captions start at once
                if is_here(ROLES["live"][0]) and models.keeps_up:
                    models.helper("live")
        if options.language and not chinese_script(options.language):
            options = replace(options, language=registry.get(None).check_language(options.language))
        limits = Limits(
            upload_megabytes=flags.max_upload_mb, streams=flags.max_streams, grace_seconds=flags.grace_seconds
        )
        service = Service(registry, options, limits, speaker_model=flags.speaker_weights)
        server = build_server(service, listener, password, tls, origins)

        host = listener.getsockname()[0]
        if not is_loopback(host) and not password:
            say("warning: anyone who can reach this machine can use the app; set a --password")
        if not is_loopback(host) and not tls:
            say("warning: without --tls-cert, nothing is encrypted, and other machines' browsers refuse the microphone")
        say(f"open {page_address(listener, flags.host, tls)} (Ctrl-C stops it)")
        with suppress(KeyboardInterrupt):
            server.run([listener])
    return 0
