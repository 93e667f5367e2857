import gzip
import io
import json
import sys
import zipfile

import pytest
from reading import (
    holds_cases,
    read_labelled_texts,
    read_series,
    text_pieces,
)

from echowell import Data
from echowell.errors import EchowellError, EchowellWarning

TEXTS, LABELS = ["Café, really", "NA", "007", "=1+1"], ["neg", "neg", "pos", "pos"]
RECORDS = [{"id": row, "Text": TEXTS[row], "label": LABELS[row]} for row in range(4)]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def parquet(records):
    pyarrow, file = pytest.importorskip("pyarrow"), io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


def workbook(*sheets):
    book, file = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(file)
    return file.getvalue()


FORMATS = {
    "json lines": lambda: json_lines(RECORDS),
    "json lines in utf-16": lambda: json_lines(RECORDS).decode().encode("utf-16"),
    "json array": lambda: json.dumps(RECORDS).encode(),
    "indented json": lambda: json.dumps(RECORDS, indent=2).encode(),
    "wrapped json": lambda: json.dumps({"version": 1, "data": RECORDS}).encode(),
    "json column": lambda: json.dumps(COLUMNS).encode(),
    "pandas json": lambda: json.dumps({key: dict(enumerate(row)) for key, row in COLUMNS.items()}).encode(),
    "parquet": lambda: parquet(RECORDS),
    "excel": lambda: workbook([list(COLUMNS), [], *(list(record.values()) for record in RECORDS)]),
    "fasttext": lambda: "".join(map("__label__{} {}\n".format, LABELS, TEXTS)).encode(),
    "fasttext, labels last": lambda: "".join(map("{}\t__label__{}\n".format, TEXTS, LABELS)).encode(),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_rows_from_a_file_and_a_pipe(write, monkeypatch, kind, pack):
    content = pack(FORMATS[kind]())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    for path in write(content, "data"), "-":
        data = Data(path)
        assert data.suits() == "TextClassifier"
        assert data.read("TextClassifier").joined() == (TEXTS, LABELS)
    assert [piece.inputs for piece in text_pieces(write(content, "data"))] == [TEXTS]


def test_a_series_may_be_json(write):
    rows = [
        {"date": f"2024-01-0{day}", "sales": sales, "open": sales > 0} for day, sales in [(1, 1.234), (2, 0)]
    ]
    for source in write(json.dumps(rows)), rows:
        series = read_series(source, input_column="open")
        assert (series.values.tolist(), series.inputs.tolist()) == ([[1.234], [0]], [[1], [0]])


@pytest.mark.parametrize(("kind", "module"), [("parquet", "pyarrow.parquet"), ("excel", "openpyxl")])
def test_a_missing_library_names_its_extra(write, monkeypatch, kind, module):
    path = write(FORMATS[kind]())
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(EchowellError, match="extra 'tables'"):
        read_labelled_texts(path)


def test_a_folder_for_each_class(write, tmp_path):
    for row, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        write(text.encode("cp1252") + b"\r\n", f"reviews/{label}/{row}.txt")
    write(bytes(20), "reviews/pos/.DS_Store")
    write("About these files", "reviews/README")
    assert not holds_cases(tmp_path / "reviews")
    with pytest.warns(EchowellWarning, match=r"no label in column 'label' were skipped \(file 1\)"):
        data = read_labelled_texts(tmp_path / "reviews")
    assert (data.texts, data.labels) == (TEXTS, LABELS)
    (piece,) = text_pieces(tmp_path / "reviews")
    assert piece.table.columns[0][:2] == ["README", "neg/0.txt"]
    with pytest.raises(EchowellError, match="Give the folder that holds the classes"):
        read_labelled_texts(tmp_path)


def test_patterns_lists_and_folders_of_shards(write, tmp_path):
    paths = [
        write(json_lines(RECORDS[:3]), "parts/a.jsonl"),
        write("label,text\npos,=1+1\n", "parts/b[1].csv"),
    ]
    write("", "parts/_SUCCESS")
    for given in paths, str(tmp_path / "parts/*.*"), tmp_path / "parts":
        data = read_labelled_texts(given)
        assert (data.texts, data.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize("make", [json_lines, parquet])
def test_numbers_are_labels_and_nulls_are_none(write, make):
    path = write(make([{"text": "a", "label": label} for label in (1.0, None, 2.5, float("nan"))]))
    with pytest.warns(EchowellWarning, match=r"no label in column 'label' were skipped \(2 \w+s: 2, 4\)"):
        labels = read_labelled_texts(path).labels
    assert (labels, {*map(type, labels)}) == (["1", "2.5"], {str})


@pytest.mark.parametrize("make", [json_lines, parquet])
def test_lists_are_several_labels(write, make):
    path = write(make([{"text": "a", "labels": labels} for labels in (["x", " y", "x"], ["x"], [])]))
    assert read_labelled_texts(path).labels == [("x", "y"), ("x",), ()]


def test_a_missing_text_is_empty(write):
    assert read_labelled_texts(
        write('```\n{"text": "a", "label": 1}\n{"label": 2}\n```', "data.jsonl")
    ).texts == ["a", ""]


def test_other_ways_to_write_several_labels(write):
    assert read_labelled_texts(write("__label__x __label__y a\n\n__label__x b\n")).labels == [("x", "y"), "x"]
    assert read_labelled_texts(write("text,label\na,\"['x', 'y']\"\nb,[]\n")).labels == [("x", "y"), ()]
    path = write("text,label\na,x | y\nb,x|\n")
    assert read_labelled_texts(path, label_separator="|").labels == [("x", "y"), ("x",)]
    assert read_labelled_texts(path).labels == ["x | y", "x|"]


def test_a_table_of_fasttext_labels_stays_a_table(write):
    for content in "label\ttext\n__label__x\ta b\n__label__x\tc d\n", "__label__x,a b\n__label__x,c d\n":
        assert read_labelled_texts(write(content), "2", "1").texts == ["a b", "c d"]


def test_weights_and_groups_are_not_taken_for_labels(write):
    path = write("text;mood;w;who\na;x;0,5;ann\nb;;;bo\nc;y;2;bo\n")
    with pytest.warns(EchowellWarning, match="no label"):
        data = read_labelled_texts(path, weight_column="w", group_column="who")
    assert (data.labels, data.weights, data.groups) == (["x", "y"], [0.5, 2], ["ann", "bo"])
    for weight in "-1", "nan", "1,000", "":
        with pytest.raises(EchowellError, match=f"line 2: '{weight}' in column 'w' is not a weight"):
            read_labelled_texts(write(f"text;label;w\na;x;{weight}\n"), weight_column="w")


def test_labels_that_differ_in_spaces_across_files(write):
    paths = write("text,label\na,no way\nb,no way\n", "a.csv"), write("text,label\nc,No  way\n", "b.csv")
    assert read_labelled_texts(paths).labels == ["no way"] * 3


def test_a_workbook_with_a_title_a_note_and_a_cover_sheet(write):
    rows = [["Tickets"], [], ["text", "label"], ["one_x000D_\ntwo", 1], ["three", 2.0, None, "check"]]
    with pytest.warns(EchowellWarning) as caught:
        data = read_labelled_texts(write(workbook([["Exported on Monday"]], rows)))
    assert (data.texts, data.labels) == (["one\ntwo", "three"], ["1", "2"])
    assert ["above the table" in str(each.message) for each in caught] == [True]


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", "text,label\n")
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: json_lines(RECORDS)[:-9], "line 4: .* is not valid JSON"),
        (lambda: json.dumps(RECORDS)[:-1], "array is not closed"),
        (lambda: '[{"text": "a"}, 3]', "'3' is not an object"),
        (lambda: '{"text": ' + "[" * 5000, "is not valid JSON"),
        (lambda: '{"text": "a", "label": [0, 1, 0]}', "marks labels by their places"),
        (lambda: '{"text": "a", "label": {"x": 1}}', "neither a label nor a list"),
        (lambda: parquet(RECORDS)[:-9], "Parquet file is damaged"),
        (lambda: FORMATS["excel"]()[:-99], "workbook is damaged"),
        (lambda: workbook(), "no rows of data"),
        (zipped, "unpack it"),
    ],
)
def test_bad_files_are_refused(write, make, message):
    with pytest.raises(EchowellError, match=message):
        read_labelled_texts(write(make()))


@pytest.mark.filterwarnings("ignore::echowell.errors.EchowellWarning")
def test_a_file_with_no_label_at_all(write):
    with pytest.raises(EchowellError, match="no row has a label in column 'label'"):
        read_labelled_texts(write("text,label\na,\nb,\n"))


@pytest.mark.parametrize("kind", ["parquet", "excel"])
def test_the_limits_on_unpacked_size(write, monkeypatch, kind):
    path = write(FORMATS[kind]())
    for limit in "FREE_EXPANSION", "MOST_EXPANSION", "LARGEST_WHOLE":
        monkeypatch.setattr(f"echowell.data.size_limits.{limit}", 0)
    with pytest.raises(EchowellError, match="limit"):
        read_labelled_texts(path)
