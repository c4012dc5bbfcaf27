import hashlib
import http.server
import io
import tarfile
import threading

import pytest

from asr.data.librispeech import fetch_subset
from asr.errors import AsrError
from tests.support import SAMPLE, settings, toy_run

CHAPTER = "LibriSpeech/dev-clean/1/2"


def archive_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, 0
        if self.path == "/12/md5sum.txt":
            body = f"{server.checksum or hashlib.md5(server.archive).hexdigest()}  dev-clean.tar.gz\n".encode()
        else:
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.takes_ranges else 0
            server.starts.append(start)
            body = server.archive[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: server.breaks.pop(0)] if server.breaks and self.path.endswith(".gz") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("asr.download.ATTEMPTS", 2)
    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.archive = archive_of(
            {f"{CHAPTER}/1-2-0.flac": SAMPLE.read_bytes(), f"{CHAPTER}/1-2.trans.txt": b"1-2-0 THE TRAIN\n"}
        )
        server.checksum, server.takes_ranges, server.breaks, server.starts = None, True, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("takes_ranges", "starts"), [(True, [0, 1000, 6000]), (False, [0, 0, 0])])
def test_a_broken_download_goes_on(mirror, tmp_path, takes_ranges, starts):
    mirror.breaks, mirror.takes_ranges = [1000, 5000], takes_ranges
    assert (fetch_subset("dev-clean", tmp_path, mirror.url) / "1/2/1-2-0.flac").read_bytes() == SAMPLE.read_bytes()
    assert mirror.starts == starts


def test_a_download_that_gave_up_is_resumed_by_the_next_command_which_then_trains(mirror, tmp_path, command):
    mirror.breaks = [7000, 0, 0]
    splits = settings("data.download=true", f"data.mirror={mirror.url}", "data.train=dev-clean", "data.dev=[dev-clean]")
    run = [*toy_run(tmp_path), *splits, "--out", tmp_path / "out", "--max-steps", 1]
    status, _, lines = command(*run)
    assert status == 1 and "goes on from where it broke" in lines[-1] and not (tmp_path / "LibriSpeech").exists()
    assert command(*run)[0] == 0 and mirror.starts[-1] == 7000
    assert command(*run)[0] == 0 and len(mirror.starts) == 4


def test_a_wrong_checksum_or_a_path_that_leads_outside_unpacks_nothing(mirror, tmp_path):
    mirror.checksum = "0" * 32
    with pytest.raises(AsrError, match="MD5"):
        fetch_subset("dev-clean", tmp_path / "data", mirror.url)
    assert not list((tmp_path / "data").iterdir())
    mirror.checksum, mirror.archive = None, archive_of({"../../outside": b"x"})
    with pytest.raises(AsrError, match="outside"):
        fetch_subset("dev-clean", tmp_path / "data", mirror.url)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["dev-clean.tar.gz"]
