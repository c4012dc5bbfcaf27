"""What a server takes. Imports no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    upload_megabytes: int = 2048
    streams: int = 4
    requests: int = 64  # arriving, waiting or running
    long_recordings: int = 32  # among those, so that short ones always find room
    grace_seconds: float = 25  # for running requests to finish after SIGTERM; Kubernetes kills after 30
    silent_seconds: float = 240  # before a byte is sent; OpenAI's clients wait 300 s in Node, and 600 s in Python
    hours: float = 12  # of one recording or one stream
    backlog_seconds: float = 600  # of a stream's audio that is not yet decoded
    idle_seconds: float = 60  # for which a stream or an upload may send nothing
    session_idle_seconds: float = 900  # the same for OpenAI's realtime protocol, whose clients may push to talk
    text_bytes: int = 8 << 20  # in one field
    message_bytes: int = 21 << 20  # on a WebSocket; OpenAI allows 15 MiB of audio, which goes as Base64
    transcript_bytes: int = 32 << 20  # in the field that holds one; an hour takes under 1 MB
