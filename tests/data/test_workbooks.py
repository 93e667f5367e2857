import datetime

import pytest
from reading import (
    text_pieces,
)

from echowell.data.answer import Answer, Part
from echowell.errors import EchowellError

openpyxl = pytest.importorskip("openpyxl")
MOMENTS = [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 1, 31, 14, 30), datetime.time(14, 30)]


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text"], ["first"]):
        book.active.append(row)
    sheet = book.create_sheet("New tickets")
    for row in (["text", "day", "moment", "time"], ["second", *MOMENTS]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize("sheet", ["New tickets", "new TICKETS", "2"])
def test_a_sheet_is_given_by_name_or_number(book, sheet):
    assert [piece.inputs for piece in text_pieces(book, sheet=sheet)] == [["second"]]


def test_an_unknown_sheet_is_refused_with_the_choices(book):
    with pytest.raises(
        EchowellError, match=r"no sheet '3'\. Pass --sheet with one of 'Sheet', 'New tickets'"
    ):
        list(text_pieces(book, sheet="3"))


def test_dates_are_read_as_iso_text_and_written_back_as_dates(book, tmp_path):
    table = next(text_pieces(book, sheet="2")).table
    cells = [column[0] for column in table.columns]
    assert cells == ["second", "2024-01-31", "2024-01-31 14:30:00", "14:30:00"]
    Answer([Part(table.names, table.columns)]).write(tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1] == ("second", *MOMENTS)
