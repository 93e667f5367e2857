from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, EchowellWarning, Reservoir, plots


@pytest.fixture
def axes():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.mark.parametrize(("units", "shown"), [(3, [0, 2, 4]), (8, [0, 1, 2, 3, 4])])
def test_states_are_spread_over_the_reservoir(axes, units, shown):
    states = np.arange(20.0).reshape(4, 5)
    assert plots.states(states, units, axes=axes) is axes
    assert_array_equal([line.get_ydata() for line in axes.lines], states.T[shown])


def test_the_spectrum_of_a_cycle_is_the_roots_of_unity(axes):
    plots.spectrum(Reservoir(4, topology="cycle", spectral_radius=0.5).fit([[0, 1]]), axes=axes)
    points = np.asarray(axes.collections[0].get_offsets()).round(12).tolist()
    assert sorted(points) == [[-0.5, 0], [0, -0.5], [0, 0.5], [0.5, 0]]
    assert_allclose(np.hypot(*axes.lines[0].get_data()), 1)
    assert axes.get_title() == "spectral radius 0.5"


def test_a_forecast_follows_its_history_inside_its_interval(axes):
    plots.forecast([1, 2, 3], [4, 5], ([3, 3.5], [5, 6.5]), axes=axes)
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[0, 1], [1, 2], [2, 3]], [[3, 4], [4, 5]]]
    band = axes.collections[0].get_paths()[0].vertices
    assert set(map(tuple, band)) == {(3, 3), (3, 5), (4, 3.5), (4, 6.5)}


def test_the_interval_of_a_single_step_can_be_seen(axes):
    plots.forecast([1, 2, 3], [4], ([3], [5]), axes=axes)
    assert axes.collections[0].get_linewidth()[0] >= 4


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=60, freq="MS"),
        pd.date_range("2020-01-01", periods=60, freq="MS", tz="Asia/Tokyo"),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.RangeIndex(2000, 2060),
    ],
    ids=["dates", "zoned dates", "periods", "numbers"],
)
def test_a_pandas_index_labels_the_time(axes, index):
    series = pd.Series(np.arange(60.0), index)
    plots.forecast(series.iloc[:50], series.iloc[50:], axes=axes).figure.draw_without_rendering()
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert any(label.startswith("202") for label in labels)
    assert len(labels) < 15


def test_hours_are_those_of_the_series_own_time_zone(axes):
    series = pd.Series(range(7), pd.date_range("2020-01-01 10:00", periods=7, freq="h", tz="Asia/Tokyo"))
    plots.forecast(series.iloc[:5], series.iloc[5:], axes=axes).figure.draw_without_rendering()
    assert [label.get_text() for label in axes.get_xticklabels()] == [f"{hour}:00" for hour in range(10, 17)]


def test_new_axes_are_made_if_none_are_given():
    pyplot.switch_backend("agg")
    first, second = plots.states([1, 2]), plots.states([1, 2])
    assert first.figure is not second.figure
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.states(np.ones((2, 3, 4))), r"states must be \(time, channels\)"),
        (lambda: plots.spectrum([Reservoir()]), "reservoir must be a fitted Reservoir"),
        (lambda: plots.forecast(np.ones((5, 2)), [1]), "history has 2 channels"),
        (lambda: plots.forecast([1, 2], [3], times=[0, 1]), "times must be 3 times"),
        (lambda: plots.forecast([1, 2], [3, 4, 5], ([1, 2], [3, 4])), "interval must be .* 3 steps"),
        (lambda: plots.forecast([1, 2], [3, 4, 5], [1, 2, 3]), "interval must be a pair"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(EchowellError, match=message):
        call()


def test_confusion_shades_shares_and_writes_counts():
    axes = plots.confusion([2, 2, 10], [2, 10, 10], [3, 1, 5], axes=Figure().subplots())
    assert [label.get_text() for label in axes.get_yticklabels()] == ["2", "10"]
    assert axes.images[0].get_array().tolist() == [[0.75, 0.25], [0, 1]]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0, 0): "3",
        (1, 0): "1",
        (1, 1): "5",
    }


def test_confusion_of_many_classes_keeps_the_most_mistaken(monkeypatch):
    monkeypatch.setattr(plots, "MOST_CLASSES_DRAWN", 2)
    axes = plots.confusion(list("abcd"), list("abdd"), axes=Figure().subplots())
    assert [label.get_text() for label in axes.get_xticklabels()] == ["c", "d"]
    assert axes.get_title() == "the 2 most mistaken of 4 classes"


def test_a_saved_svg_is_valid_and_keeps_its_text(tmp_path):
    axes = Figure().subplots()
    axes.set_title("売上 <&>")
    plots.save_figure(axes.figure, tmp_path / "a.svg")
    assert "売上 <&>" in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()


def test_letters_that_the_font_lacks_give_one_warning(tmp_path):
    axes = Figure().subplots()
    axes.set_title("売上")
    with pytest.warns(EchowellWarning, match="draw a .svg file") as caught:
        plots.save_figure(axes.figure, tmp_path / "a.PNG")
    assert len(caught) == 1
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")


def test_each_series_of_a_panel_gets_its_own_axes():
    history = pd.DataFrame({"unique_id": list("aabbb"), "ds": [1, 2, 5, 6, 7], "y": [1, 2, 30, 40, 50]})
    coming = pd.DataFrame({"unique_id": list("ba"), "ds": [8, 3], "y": [60, 3]})
    grid = plots.forecast(history, coming, (coming, coming), axes=Figure().subplots(2))
    assert [axes.get_ylabel() for axes in grid] == ["b", "a"]
    assert [line.get_xydata().tolist() for line in grid[1].lines] == [[[1, 1], [2, 2]], [[3, 3]]]
