import gzip
import io

import pytest

from echowell.data.schema import Settings
from echowell.data.source import File, peek_source, read_source
from echowell.errors import EchowellError

TEXT = "café “5 €”\nnext\n"


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "data.csv").write_bytes(data)
        return read_source(File.at(tmp_path / "data.csv"), Settings(**options))

    return read


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_line_ends_give_the_same_text(read, encoding, line_end, pack):
    assert read(pack(TEXT.replace("\n", line_end).encode(encoding))).text == TEXT


@pytest.mark.parametrize(
    "text", ["naïve ", "где моя посылка\n" * 50, "It\N{RIGHT SINGLE QUOTATION MARK}s fine\n" * 200]
)
def test_a_stray_byte_in_utf8_is_refused(read, text):
    with pytest.raises(EchowellError, match=r"not valid UTF-8.*--encoding"):
        read(text.encode() + b"caf\xe9 \xff\n")


def test_accents_are_composed(read):
    assert read("cafe\u0301".encode()).text == "café"


def test_only_line_feeds_end_lines(read):
    assert read("a\x85b\u2028c\x0cd\n\ne\n".encode()).lines == ["a\x85b\u2028c\x0cd", "", "e"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("text\n" + "где моя посылка\n", "cp1251"),
        ("text,label\nProszę o zwrot pieniędzy,a\nGdzie jest moja przesyłka,b\n", "cp1250"),
        ("text,label\n荷物はどこですか,配送\n返金してください,請求\n", "cp932"),
        ("month,sales\n" + "2019-01,£123\n" * 30, "cp1252"),
        ("t,µg/m³,Temp °C\n" + "1,2,3\n" * 30, "cp1252"),
        ("name,x\nJosé,1\nZoë,2\nMuñoz,3\n", "cp1252"),
    ],
)
def test_older_encodings_are_recognised(read, text, encoding):
    assert read(text.encode(encoding)).text == text


def test_nul_padding_is_refused_with_its_line(read):
    with pytest.raises(EchowellError, match="line 2: there is a NUL"):
        read(b"text\na text from a fixed-width export\0\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK\x03\x04\x14\x00", "binary file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "an .xls workbook"),
        (bytes(range(256)), "binary file"),
        (gzip.compress(b"text\n" * 100, mtime=0)[:-9], "cut short"),
        (TEXT.encode("utf-16")[:-1], "not valid UTF-16"),
    ],
)
def test_what_is_not_text_is_refused(read, data, message):
    with pytest.raises(EchowellError, match=f"data.csv.*{message}"):
        read(data)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv: no such file"):
        read_source(File.at(tmp_path / "absent.csv"), Settings())
    with pytest.raises(EchowellError, match="readable file"):
        read_source(File.at(tmp_path), Settings())


def test_standard_input_survives_a_peek(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert peek_source(file := File.at("-"), Settings()).text == TEXT
    assert read_source(file, Settings()).text == TEXT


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
