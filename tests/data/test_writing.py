"""A column that is written whole reads as its cells do one by one."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from echowell.data.answer import Answer, Part
from echowell.data.cells import Values, rounded
from echowell.data.escaping import no_formula, no_formulas

MOMENTS = pd.DatetimeIndex(["2024-03-31 00:00", "2024-03-31 14:30", None])


@given(st.lists(st.text("'=+-@;\t\n 1.a")))
def test_a_column_is_escaped_as_its_cells_are(cells):
    assert list(no_formulas(cells)) == list(map(no_formula, cells))


@pytest.mark.parametrize(
    "column",
    [
        Values(np.array([1.0, -0.0, -2.5, np.nan, 1e20, 1e-7])),
        Values(np.array([True, False])),
        Values(np.arange(10_000)),
        Values(MOMENTS),
        Values(MOMENTS[:2]),
        Values(MOMENTS[:2].tz_localize("Europe/Berlin")),
        Values(MOMENTS[:2] + pd.to_timedelta([0, 500], "ms")),
        Values(pd.Index(["007", "a, b"]), "s"),
        rounded([0.12345, -1], ".4f"),
    ],
)
def test_a_column_is_spelt_as_its_cells_are(column):
    answer = Answer([Part(["own"], [column])])
    assert list(csv.reader(io.StringIO(answer.csv()))) == [["own"], *([cell] for cell in column)]


@given(st.lists(st.lists(st.text('a," \n'), min_size=2, max_size=2)))
def test_cells_are_quoted_where_they_need_it(rows):
    answer = Answer([Part(["a", "b"], [[row[at] for row in rows] for at in (0, 1)])])
    assert list(csv.reader(io.StringIO(answer.csv()))) == [["a", "b"], *rows]


def test_the_lists_of_json_may_be_arrays():
    answer = Answer([Part(["own"], [["a"]], {"shares": np.array([[0.25, 0.75]])})] * 2)
    assert answer.json() == {"shares": [[0.25, 0.75]] * 2}
