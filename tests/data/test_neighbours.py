"""What Spark, Dask, pandas and R write."""

import gzip
import os

import pytest
from reading import (
    read_labelled_texts,
    text_pieces,
)

from echowell import Data
from echowell.errors import EchowellError, EchowellWarning

pd = pytest.importorskip("pandas")
TEXTS, LABELS = [f"text, number {row}" for row in range(12)], ["a b", "c/d"] * 6
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
BODY = FRAME.to_csv(header=False, index=False)


def rows(path, *columns, **options):
    data = read_labelled_texts(path, *columns, **options)
    return data.texts, data.labels


@pytest.mark.parametrize("name", ["part-{}.json", "{}.part", "part-{:05}-9f3c-c000"])
def test_a_folder_of_parts_is_read_in_order(write, tmp_path, name):
    for row in range(12):
        part = FRAME[row : row + 1]
        write(
            part.to_csv() if ".part" in name else part.to_json(orient="records", lines=True),
            "out/" + name.format(row),
        )
    write("", "out/_SUCCESS")
    assert rows(tmp_path / "out") == (TEXTS, LABELS)
    assert [text for piece in text_pieces(tmp_path / "out") for text in piece.inputs] == TEXTS


@pytest.mark.parametrize("empty", ["", "text,label\n"])
def test_a_part_with_no_rows_is_passed_over(write, tmp_path, empty):
    write(empty, "out/0.part")
    with pytest.raises(EchowellError, match="no rows of data"):
        rows(tmp_path / "out")
    write(FRAME.to_csv(), "out/1.part")
    with pytest.warns(EchowellWarning, match=r"0\.part: the file has no rows"):
        assert rows(tmp_path / "out") == (TEXTS, LABELS)


def test_partitions_give_their_columns(tmp_path):
    folder = tmp_path / "run=1" / "tickets.parquet"
    FRAME.assign(year=2024).to_parquet(folder, partition_cols=["year", "label"])
    for path in folder, f"{folder}/**/*.parquet":
        assert rows(path) == (TEXTS[::2] + TEXTS[1::2], sorted(LABELS))
    assert next(text_pieces(folder)).table.names == ["text", "year", "label"]


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "table"])
def test_the_layouts_of_pandas_json(write, orient):
    assert rows(write(FRAME.to_json(orient=orient), "data.json")) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    "content", ['text,label\n"I paid 10,1\nand then",0\nb,1\n', 'label,text\n0,"I paid\n1,50"\n1,b\n']
)
def test_a_quoted_cell_that_looks_like_rows_is_refused_or_one_cell(write, content):
    with pytest.raises(EchowellError, match=r"line 2: .* stray quote mark, or pass --literal 'quotes'"):
        rows(write(content))
    texts, labels = Data(write(content), literal="quotes").read("TextClassifier").joined()
    assert (texts[0].count("\n"), labels) == (1, ["0", "1"])


@pytest.mark.parametrize("header", ["text,label", "Bewertung,Urteil"])
@pytest.mark.parametrize("above", ["Exported,2024-01-31\nRows,12\n\n", "Author,Ann\nReport\n"])
def test_metadata_above_the_header(write, above, header):
    with pytest.warns(EchowellWarning, match=r"above the table were skipped \(2 lines: 1, 2\)"):
        assert rows(write(f"{above}{header}\n{BODY}")) == (TEXTS, LABELS)


def test_metadata_that_holds_a_label(write):
    with pytest.warns(EchowellWarning, match="above the table"):
        assert rows(write("Version,1\ntext,label\na,1\nb,0\nc,1\n")) == (["a", "b", "c"], ["1", "0", "1"])


def test_a_header_one_name_short(write):
    assert rows(write(FRAME.to_csv(index_label=False))) == (TEXTS, LABELS)
    with pytest.raises(EchowellError, match="3 cells, where line 1 has 2"):
        rows(write("id,text\n1,Fine,pos\n2,Dull,neg\n"))


def test_a_header_of_two_rows(write):
    path = write("text,label\nWhat they wrote,What we chose\n" + BODY)
    with pytest.warns(EchowellWarning, match=r"--header-row both 1 and 2 \(line 2\)"):
        rows(path)
    assert rows(path, header_row=(1, 2)) == (TEXTS, LABELS)
    path = write("text,text,label\nen,de,gold\nyes,ja,x\n")
    assert rows(path, "text de", header_row=(1, 2)) == (["ja"], ["x"])
    with pytest.raises(EchowellError, match="no row begins"):
        rows(path, header_row=(9,))


def test_a_file_said_to_have_no_header(write):
    assert rows(write("text,label\nb,x\n"), "1", "2", header_row=(0,)) == (["text", "b"], ["label", "x"])


@pytest.mark.parametrize("line", [b"\n", b"a,b,c\n"])
def test_a_gzip_bomb_is_refused_before_its_rows_are_parsed(write, monkeypatch, line):
    """The first rows are faulty, so a parser that had seen them would have raised another error."""
    monkeypatch.setattr("echowell.data.size_limits.FREE_EXPANSION", 2**23)
    with pytest.raises(EchowellError, match="200 times its size"):
        rows(write(gzip.compress(b"text,label\na,b,c\n" + line * (2**24 // len(line)))))


def test_a_gzip_of_blank_lines_has_no_rows(write):
    with pytest.raises(EchowellError, match="no rows of data"):
        rows(write(gzip.compress(b"\n" * 2**22)))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_long_pipe_of_parquet(monkeypatch, pack):
    monkeypatch.setattr("echowell.data.source.HEAD_SIZE", 64)
    reading, writing = os.pipe()
    os.write(writing, pack(FRAME.to_parquet()))
    os.close(writing)
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        data = Data("-")
        assert data.read(data.suits()).joined() == (TEXTS, LABELS)
