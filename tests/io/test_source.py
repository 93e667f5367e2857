import gzip
import io

import pytest

from echowell.data.source import ReadOptions, peek_source, read_source
from echowell.errors import EchowellError, EchowellWarning

TEXT = "café “5 €”\nnext\n"


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "data.csv").write_bytes(data)
        return read_source(tmp_path / "data.csv", ReadOptions(**options))

    return read


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_line_ends_give_the_same_text(read, encoding, line_end, pack):
    assert read(pack(TEXT.replace("\n", line_end).encode(encoding))).text == TEXT


def test_a_stray_byte_leaves_the_rest_as_utf8(read):
    assert read("naïve ".encode() + b"caf\xe9 \x81").text == "naïve café \x81"


def test_accents_are_composed(read):
    assert read("cafe\u0301".encode()).text == "café"


def test_only_line_feeds_end_lines(read):
    assert read("a\x85b\u2028c\x0cd\n\ne\n".encode()).lines == ["a\x85b\u2028c\x0cd", "", "e"]


def test_another_legacy_script_is_reported(read):
    with pytest.warns(EchowellWarning, match=r"pass its --encoding \(line 2\)"):
        read(b"text\n" + "привет".encode("cp1251"))


def test_nul_padding_is_removed(read):
    with pytest.warns(EchowellWarning, match="NUL"):
        assert read(b"a text from a fixed-width export\0\n").lines == ["a text from a fixed-width export"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "nothing to read"),
        (b"PK\x03\x04\x14\x00", "Excel workbook"),
        (b"PAR1\x15\x04", "Parquet"),
        (b'{"text": "a", "label": "b"}\n', "JSON"),
        (bytes(range(256)), "binary file"),
        (gzip.compress(b"text\n" * 100, mtime=0)[:-9], "cut short"),
        (TEXT.encode("utf-16")[:-1], "not valid UTF-16"),
    ],
)
def test_what_is_not_text_is_refused(read, data, message):
    with pytest.raises(EchowellError, match=f"data.csv: .*{message}"):
        read(data)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv: no such file"):
        read_source(tmp_path / "absent.csv")
    with pytest.raises(EchowellError, match="readable file"):
        read_source(tmp_path)


def test_standard_input_survives_a_peek(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert peek_source("-").text == TEXT
    assert read_source("-").text == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("привет", "cp1251"), ("日本語", "shift_jis"), ("日本語", "utf-16-le"), ("łódź", "cp1250")],
)
def test_a_given_encoding_is_used(read, text, encoding):
    assert read(text.encode(encoding), encoding=encoding).text == text


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "not valid UTF-8.* Pass its --encoding"), ("klingon", "not known"), ("hex", "not known")],
)
def test_a_wrong_encoding_is_refused(read, encoding, message):
    with pytest.raises(EchowellError, match=message):
        read(b"caf\xe9", encoding=encoding)
