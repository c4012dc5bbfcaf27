import pytest

from asr.errors import AsrError
from asr.files import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["Grüße\nzwei", "世界", "一", ""])
def test_a_byte_order_mark_names_the_encoding(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(f"\ufeff{text}".replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "a.txt") == text


@pytest.mark.parametrize(("content", "cause"), [("a\nGrüße".encode("cp1252"), "2: not UTF-8"), (bytes(64), "1: .*NUL")])
def test_a_code_page_or_a_file_of_zeros_is_refused_by_line(tmp_path, content, cause):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(AsrError, match=f"a.txt:{cause}"):
        read_text(tmp_path / "a.txt")
