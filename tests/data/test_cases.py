import gzip
import io

import numpy as np
import pytest
from reading import (
    holds_cases,
    read_cases,
)

from echowell import Data
from echowell.errors import EchowellError, EchowellWarning

LABELLED = "# Two moves\n@problemName Moves\n@timeStamps false\n@classLabel true Up Down\n@data\n"


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "data").write_bytes(gzip.compress(text.encode()))
        return tmp_path / "data"

    return write


def as_lists(cases):
    return [sequence.tolist() for sequence in cases.inputs]


def test_ts_with_channels_and_unequal_lengths(write):
    path = write(LABELLED + "1,2,3:4,5,6e-1:Up\n\n7, 8:9, 10: down\n")
    assert holds_cases(path)
    cases = read_cases(path)
    assert as_lists(cases) == [[[1, 4], [2, 5], [3, 0.6]], [[7, 9], [8, 10]]]
    assert cases.labels == ["Up", "Down"]


def test_ts_with_targets(write):
    cases = read_cases(write("@TARGETLABEL TRUE\n@DATA\n1,2:0.5\n3,4:-2\n"), "SequenceRegressor")
    assert cases.labels.tolist() == [0.5, -2]


@pytest.mark.parametrize(
    "text", ["@classLabel false\n@data\n1,2:3,4\n", "@targetlabel false\n@data\n1,2:3,4:\n"]
)
def test_ts_without_labels(write, text):
    cases = read_cases(write(text), labelled=False)
    assert (as_lists(cases), cases.labels) == ([[[1, 3], [2, 4]]], None)
    with pytest.raises(EchowellError, match="has no class labels"):
        read_cases(write(text))


def test_missing_values_stay_missing_and_padding_goes(write):
    (case,) = read_cases(write(LABELLED + "1,?,NaN,4,?:?,6,7,?,?:Up\n")).inputs
    assert np.nan_to_num(case).tolist() == [[1, 0], [0, 6], [0, 7], [4, 0]]


@pytest.mark.parametrize(
    "content",
    [
        "1\t0.5\t1.5\t2.5\n-1\t3\t4\tNaN\n",
        "1.0,0.5,1.5,2.5\n-1.0,3,4\n",
        "  1.0000000e+00  5.0e-01  1.5  2.5\n -1.0000000e+00  3  4  NaN\n",
    ],
)
def test_ucr_tables_lose_their_padding(write, content):
    assert holds_cases(write(content))
    cases = read_cases(write(content))
    assert (as_lists(cases), cases.labels) == ([[[0.5], [1.5], [2.5]], [[3], [4]]], ["1", "-1"])


def test_a_code_for_missing_is_refused(write):
    with pytest.raises(EchowellError, match=r"-999 in the cases .* \(line 7\)"):
        read_cases(write(LABELLED + "1,2,3:Up\n4,-999,6:Down\n"))


def test_a_header_of_step_numbers_is_no_case(write):
    with pytest.warns(EchowellWarning, match="header"):
        assert read_cases(write("label,0,1\nup,3,4\n")).labels == ["up"]


@pytest.mark.parametrize(
    "content",
    [
        "text,label\nhello,1\n",
        "1\thello there\n0\t42\n",
        "7\tgood\t1\n",
        "@you thanks\n@me hello\n",
        "NUM:dist How far ?\n",
        "call 555 1234\n",
        "date,a,b\n2020-01-01,1,2\n",
    ],
)
def test_other_files_hold_no_cases(write, content):
    assert not holds_cases(write(content))


def test_standard_input_can_be_tested_and_then_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a\t1\t2\n")))
    data = Data("-")
    assert data.read(data.suits()).joined()[1] == ["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LABELLED, "no cases"),
        (LABELLED + "1,2\n", "line 6: '1,2' has no label"),
        (LABELLED + "1,2:Left\n", "line 6: the label 'Left' is not listed"),
        (LABELLED + "1,x:Up\n", "line 6: 'x' is not a finite number"),
        (LABELLED + "1,inf:Up\n", "line 6: 'inf' is not a finite number"),
        (LABELLED + "1:2:Up\n1:Up\n", "line 7: 1 channels, where line 6 has 2"),
        (LABELLED + "1,2:3:Up\n", "line 6: the channels have from 1 to 2 values"),
        (LABELLED + "1,2:?,?:Up\n", "line 6: .* a channel with no values"),
        ("@targetLabel true\n@data\n1,2:?\n", "line 3: the case has no target"),
        ("@timeStamps true\n@data\n(0,1.5),(2,3.5)\n", "time stamps"),
        ("@relation x\n@attribute a numeric\n@data\n1,2\n", "ARFF"),
        ("@relation x\n@attribute name string\n@frequency daily\n@data\nT1:1,2\n", "Use `echowell forecast`"),
        ("1\t2\t3\n\t4\t5\n", "line 2: the case has no label"),
    ],
)
def test_bad_files_are_refused(write, content, message):
    with pytest.raises(EchowellError, match=message):
        read_cases(write(content))


@pytest.mark.parametrize(
    ("name", "count", "channels", "longest", "classes"),
    [
        ("JapaneseVowels/JapaneseVowels_TEST.ts", 370, 12, 29, 9),
        ("OSULeaf/OSULeaf_TEST.ts.gz", 242, 1, 427, 6),
    ],
)
def test_public_files(shared_data, name, count, channels, longest, classes):
    cases = read_cases(shared_data / "series" / name)
    assert (len(cases.inputs), len(set(cases.labels))) == (count, classes)
    assert max(sequence.shape for sequence in cases.inputs) == (longest, channels)
