import csv
import gzip
import io
from collections import Counter

import pytest
from reading import (
    LabelledTexts,
    read_labelled_texts,
    text_pieces,
)

from echowell.errors import EchowellError, EchowellWarning

TEXTS = ["Fine, really", "Dull", "A joy", "Too long"]
LABELS = ["pos", "neg", "pos", "neg"]
BODY = '"Fine, really",pos\nDull,neg\nA joy,pos\nToo long,neg\n'
TREC = "NUM:dist How far is it , then ?\nHUM:desc Who was Galileo ?\n"


def read_texts(*arguments, **options):
    return [text for piece in text_pieces(*arguments, **options) for text in piece.inputs]


@pytest.mark.parametrize(
    "content",
    [
        "text,label\n" + BODY,
        " Review , SENTIMENT \n" + BODY,
        "Bewertung,Urteil\n" + BODY,
        BODY,
        "```csv\ntext,label\n" + BODY + "```\n",
        "text;label\nFine, really;pos\nDull;neg\nA joy;pos\nToo long;neg",
        "sep=|\ntext|label\nFine, really|pos\nDull|neg\nA joy|pos\nToo long|neg\n",
        "pos\tFine, really\nneg\tDull\npos\tA joy\nneg\tToo long\n",
        'text,label,,\n\n"Fine, really", pos ,,\n,,,\nDull,neg,,\n  \nA joy,pos\nToo long,neg,,\n,,,\n',
        'id, class, text\n1, pos, "Fine, really"\n2, neg, Dull\n3, pos, A joy\n4, neg, Too long\n',
    ],
)
def test_layouts_give_the_same_rows(write, content):
    data = read_labelled_texts(write(content))
    assert (data.texts, data.labels) == (TEXTS, LABELS)
    assert read_texts(write(content)) == TEXTS


@pytest.mark.parametrize("above", ["My reviews\n\n", "My reviews,\n,\n", "Exported,2024-01-31\n"])
def test_rows_above_the_header_are_skipped(write, above):
    with pytest.warns(EchowellWarning, match=r"above the table were skipped \(line 1\)"):
        assert read_labelled_texts(write(above + "text,label\n" + BODY)).texts == TEXTS


@pytest.mark.parametrize(
    "content",
    [
        "why,question\nnice,praise\nhow,question\n",
        "nice one,praise\nwhy,question\nthanks a lot,praise\n",
    ],
)
def test_a_label_with_a_usual_name_is_no_header(write, content):
    assert len(read_labelled_texts(write(content), "1", "2").texts) == 3


def test_joined_files_lose_their_second_header(write):
    with pytest.warns(EchowellWarning, match=r"repeats of the header were skipped \(line 6\)"):
        assert read_labelled_texts(write(("text,label\n" + BODY) * 2)).labels == LABELS * 2


def test_a_text_that_equals_the_header_does_not_hide_it(write):
    assert read_texts(write("id,text\n1,a\n2,text\n3,b\n4,c\n5,d\n")) == ["a", "text", "b", "c", "d"]


def test_a_doubtful_first_row_is_reported(write):
    with pytest.warns(EchowellWarning, match="read as data"):
        assert read_labelled_texts(write("Neither good nor bad,mixed\n" + BODY)).labels == ["mixed", *LABELS]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_awkward_cells_survive_a_csv_writer(write, delimiter):
    texts = ['say "no"', "two\nlines", "a,b;c\td|e", "next\x85line", "", "long " * 50_000 + "end"]
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([("text", "label"), *((text, "a") for text in texts)])
    assert read_labelled_texts(write(stream.getvalue())).texts == texts


@pytest.mark.parametrize(
    "texts", [['" opens', "plain", 'closes "'], ['"Jaws" bites', "plain"], ['"whole"', 'a 5" disk']]
)
def test_tsv_without_quoting_keeps_its_quote_marks(write, texts):
    content = "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert read_labelled_texts(write(content, "data.tsv")).texts == texts


def test_columns_by_name_number_and_preference(write):
    path = write("text,title,label,mood\na,b,c,d\n")
    assert read_labelled_texts(path) == LabelledTexts(["a"], ["c"], "text", "label")
    assert read_labelled_texts(path, "TITLE", "4") == LabelledTexts(["b"], ["d"], "title", "mood")
    assert read_labelled_texts(path, preferred=("title", "absent")).texts == ["b"]
    assert read_labelled_texts(path, None, "label", preferred=("title", "mood")).labels == ["c"]
    assert read_texts(path, preferred=("title", "mood")) == ["b"]


def test_trec(write):
    path = write(TREC, "questions.txt")
    texts = ["How far is it , then ?", "Who was Galileo ?"]
    assert read_labelled_texts(path) == LabelledTexts(texts, ["NUM", "HUM"], "text", "coarse")
    assert read_labelled_texts(path, label_column="fine").labels == ["NUM:dist", "HUM:desc"]
    assert read_labelled_texts(path, preferred=("text", "fine")).label_column == "fine"
    assert read_texts(path) == texts


def test_a_label_with_a_slip_takes_the_usual_spelling(write):
    assert read_labelled_texts(write("text,label\n" + BODY + "Good,Pos.\n")).labels[-1] == "pos"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\n"a\nb",x\nc,y,z\n', "line 4: 3 cells"),
        ("text,label\nFine, really,pos\n", "line 2: 3 cells, where line 1 has 2"),
        ('text,label\na,x\n"b,y\nc,x\n', "line 3: a quote mark"),
        ("text,label\n", "no rows of data"),
        ("\n\n", "no rows of data"),
        ("text\nhello, you\n", "holds the labels. Add one"),
        ("id,text\n1,a\n2,b\n", "--label-column with one of 'id', 'text'"),
        ("review,comment,label\na,b,c\n", "--text-column"),
        ("text,text,label\na,b,c\n", "columns 1 and 2"),
        (TREC + "What is this ?\n", "line 3: 'What is this \\?' has no label"),
    ],
)
def test_bad_files_are_refused(write, content, message):
    with pytest.raises(EchowellError, match=message):
        read_labelled_texts(write(content))


def test_bad_columns_are_refused(write):
    path = write("text,label\n" + BODY)
    with pytest.raises(EchowellError, match=r"no column '3'\. Choose among 'text', 'label'"):
        read_labelled_texts(path, "3")
    with pytest.raises(EchowellError, match="both texts and labels"):
        read_labelled_texts(path, "text", "1")


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('Fine, really\n\n"Dull, too\n\n', ["Fine, really", "", '"Dull, too', ""]),
        ("text, and then some more\nb\n", ["text, and then some more", "b"]),
        ("URGENT:call me\n", ["URGENT:call me"]),
        ('text\nFine, really\n"Dull, too"\n', ["Fine, really", "Dull, too"]),
        ("id,text\n7,Dull\n", ["Dull"]),
        ("The customer's full name,text\nAnn,Dull\n", ["Dull"]),
    ],
)
def test_plain_text_from_a_file_and_standard_input(write, monkeypatch, content, texts):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert read_texts("-") == texts
    assert read_texts(write(content, "data.txt")) == texts


def test_plain_text_that_looks_like_a_table(write):
    path = write("Dull\tneg\nToo long\tneg\n", "data.txt")
    assert read_texts(path, "1") == ["Dull", "Too long"]
    with pytest.warns(EchowellWarning, match="--text-column"):
        assert read_texts(path) == ["Dull\tneg", "Too long\tneg"]


@pytest.mark.slow
def test_public_trec_and_sst2(shared_data):
    trec = shared_data / "text/trec/train_5500.label"
    assert Counter(read_labelled_texts(trec).labels)["ABBR"] == 86
    assert len(set(read_labelled_texts(trec, label_column="fine").labels)) == 50
    sst2 = read_labelled_texts(shared_data / "text/sst2/train.tsv.gz")
    assert Counter(sst2.labels) == {"0": 29_780, "1": 37_569}


@pytest.mark.parametrize("name", ["imdb/test.csv.gz", "ag_news/test.csv.gz"])
@pytest.mark.slow
def test_public_csv_files_match_the_csv_module(shared_data, name):
    with gzip.open(shared_data / "text" / name, "rt", encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    data = read_labelled_texts(shared_data / "text" / name)
    assert data.texts == [row["text"].strip() for row in rows]
    assert data.labels == [row["label"] for row in rows]
