from math import nan

import pytest
from numpy.testing import assert_array_equal
from reading import (
    read_series,
)

from echowell.errors import EchowellError


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return read_series(tmp_path / "data.csv", **options).values.T.tolist()

    return read


@pytest.mark.parametrize(
    "cells",
    [
        ("1234.5", "-7"),
        ("1234,5", "-7"),
        ("1.2345E+03", "-7e0"),
        ("1,234.5", "(7.00)"),
        ("1.234,5", "7-"),
        ("1\N{NARROW NO-BREAK SPACE}234,5", "\N{MINUS SIGN}7"),
        ("1'234.5", "-7."),
        ("$1,234.50", "-$7.00"),
        ("1.234,50 €", "-7,00 €"),
        ("+1234.5 kg", "-7 kg"),
        ("1234.5%", "-7%"),
    ],
)
def test_spellings_of_the_same_numbers(read, cells):
    assert read("a;b\n" + "".join(f"{cell};5\n" for cell in cells)) == [[1234.5, -7], [5, 5]]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;b\n1.234;5\n0.567;5\n", [1.234, 0.567]),
        ("a;b\n1.234;5\n1.234.567;5\n", [1234, 1234567]),
        ("a;b\n1.234;5,5\n987;5\n", [1234, 987]),
        ("a;b\n1,234;5.5\n12,34,567;5\n", [1234, 1234567]),
        ("a,b\n1.234,5\n2.345,5\n", [1.234, 2.345]),
        ("a\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(read, text, values):
    assert read(text)[0] == values


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("a;b\n1.234;5\n987;5\n", [1.234, 987], [1234, 987]),
        ('a,b\n"1,234",5\n987,5\n', [1234, 987], [1.234, 987]),
        ("4,5\n7,25\n", [4, 7], [4.5, 7.25]),
    ],
)
def test_an_open_decimal_mark_needs_the_option(read, text, with_point, with_comma):
    with pytest.raises(EchowellError, match=r"line [12]: .*--decimal"):
        read(text)
    assert read(text, decimal=".")[0] == with_point
    assert read(text, decimal=",")[0] == with_comma


@pytest.mark.parametrize(
    "cell", ["inf", "1e308", "#DIV/0!", "about 3", "3k", "3,5", "1.2.3", "--3", "(3", "1_0"]
)
def test_a_cell_that_is_no_number_like_the_rest_is_refused(read, cell):
    with pytest.raises(EchowellError, match=r"line 4: .* in column 'a'"):
        read(f"a;b\n1.5;5\n2.5;5\n{cell};5\n")


@pytest.mark.parametrize("code", ["-999", "-9999.0", "-99.99", "9999.9", "99999"])
def test_a_code_for_missing_is_refused_and_can_be_declared(read, code):
    text, short = f"a\n1.5\n{code}\n3.5\n4.5\n", code.removesuffix(".0")
    with pytest.raises(EchowellError, match=rf"\(line 3\). Pass --missing {short} .* --literal 'codes'"):
        read(text)
    assert read(text, literal="codes")[0][1] == float(code)
    assert_array_equal(read(text, missing=[short]), [[1.5, nan, 3.5, 4.5]])


def test_nines_among_their_like_are_values(read):
    assert read("a\n500\n999\n870\n") == [[500, 999, 870]]


def test_words_for_missing_can_be_declared(read):
    assert_array_equal(read("a\n1\nM\n3\n6\nx\n8\n", missing=["M", "x"]), [[1, nan, 3, 6, nan, 8]])


def test_true_and_yes_are_one(read):
    assert_array_equal(
        read("t,a,b\n1,TRUE,no\n2,false,\n3,True,Yes\n", column=["a", "b"]), [[1, 0, 1], [0, nan, 1]]
    )


def test_python_is_told_its_own_settings(read, own_spelling):
    with pytest.raises(EchowellError, match=r"Pass Data\(decimal='\.'\) for the first") as caught:
        read("--sheet;b\n1.234;5\n")
    assert "column '--sheet'" in str(caught.value)
    assert "Pass --decimal '.' for the first" in caught.value.spelt()


def test_bounds_are_read_as_values(read):
    assert read("a,b\n<0.05,5\n< 0.05,5\n0.3,5\n>=2,5\n", literal="bounds")[0] == [0.05, 0.05, 0.3, 2]
