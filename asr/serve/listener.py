"""Where a server listens. This is settled before any model loads, so that a port in use is known at once."""

import os
import socket
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from asr.errors import UsageError, cause

Tls = tuple[Path, Path]  # a certificate and its key


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def listen_on(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host or "127.0.0.1", port))
        listener.listen()
    except (OSError, UnicodeError, TypeError) as error:
        listener.close()
        raise UsageError(f"cannot listen on {host}:{port}: {cause(error)}; choose another --host or --port") from error
    return listener


def page_address(listener: socket.socket, host: str, tls: Tls | None) -> str:
    """What to open on this machine, for a listener that was asked to bind to `host`."""
    bound, port = listener.getsockname()[:2]
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(bound, f"[{bound}]" if ":" in host else host or bound)
    return f"{'https' if tls else 'http'}://{shown}:{port}"


def checked_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if certificate is None:
        if key:
            raise UsageError("--tls-key needs --tls-cert")
        return None
    files = certificate, key or certificate
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*files, password="")
    except OSError as error:
        reason = "not a PEM certificate with its unencrypted key" if isinstance(error, ssl.SSLError) else cause(error)
        raise UsageError(f"{' and '.join(map(str, dict.fromkeys(files)))}: {reason}") from error
    return files


def checked_origin(url: str) -> str:
    """As a browser writes it in the header."""
    with suppress(ValueError):
        parts = urlsplit(url.strip().lower())
        if parts.scheme and parts.hostname and not {*"*@"} & {*parts.netloc} and parts.port != 0:
            default = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
            return f"{parts.scheme}://{parts.netloc.removesuffix(default)}"
    raise UsageError(f"--allow-origin takes the address of one site, such as https://example.org, and not {url!r}")
