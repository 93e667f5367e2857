import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import AnomalyDetector, EchowellError, EchowellWarning, load

NAMES = ["speed", "flow", "pressure", "hum"]
FAULT = slice(300, 400)


def machine(steps, seed, periods=20):
    """A rhythm, two channels that move together, and noise."""
    random = np.random.default_rng(seed)
    rhythm = np.sin(2 * np.pi * np.cumsum(np.ones(steps) / periods))
    load = np.convolve(random.normal(size=steps + 4), np.ones(5) / 5**0.5, "valid")
    noise = random.normal(size=(steps, 4)) * [0.05, 0.1, 0.1, 1]
    return (
        pd.DataFrame(noise + np.column_stack([rhythm, load, load, 0 * load]), columns=NAMES)
        * [1, 50, 1e-3, 1]
        + 7
    )


@pytest.fixture(scope="module")
def detector():
    return AnomalyDetector(random_state=0).fit(machine(3000, 0))


def faulty(kind):
    series = machine(600, 1)
    if kind == "stuck":
        series.loc[300:399, "hum"] = 7.0
    elif kind == "shift":
        series.loc[300:399, "hum"] += 3
    elif kind == "frequency":
        series = machine(600, 1, np.repeat([20, 12.5, 20], [300, 100, 200]))
    elif kind == "relation":
        series.loc[300:399, "pressure"] = machine(600, 2)["pressure"][FAULT]
    return series


@pytest.mark.parametrize(
    ("kind", "culprits"),
    [("stuck", {"hum"}), ("shift", {"hum"}), ("frequency", {"speed"}), ("relation", {"flow", "pressure"})],
)
def test_a_lasting_fault_is_found_and_blamed_on_its_channels(detector, kind, culprits):
    series = faulty(kind)
    alarms = detector.predict(series)
    assert alarms[320:400].mean() > 0.9
    assert np.r_[alarms[:300], alarms[440:]].mean() < 0.04
    longest = max(detector.episodes(series), key=lambda episode: episode.end - episode.start)
    assert 290 <= longest.start <= 320
    assert 399 <= longest.end <= 440
    assert set(longest.channels) == culprits


def test_a_spike_is_found_at_its_step(detector):
    series = machine(600, 1)
    series.loc[300, "speed"] += 0.6  # This stays within the channel's range.
    worst = max(detector.episodes(series), key=lambda episode: episode.score)
    assert (worst.start, worst.channels) == (300, ("speed",))
    assert worst.peak in (300, 301)  # The way back is a surprise too.
    assert worst.score == detector.anomaly_score(series).max() > 1.5 * detector.threshold_
    assert detector.blame(series)[300].argmax() == 0


@pytest.mark.parametrize("rate", [0.005, 0.05])
def test_normal_running_raises_alarms_at_about_the_stated_rate(rate):
    detector = AnomalyDetector(rate, random_state=0).fit(machine(6000, 3))
    assert rate / 2 < detector.predict(machine(20_000, 4)).mean() < 2 * rate


def test_missing_readings_raise_no_alarms_and_hide_no_fault(detector):
    series = faulty("shift").mask(np.random.default_rng(0).random((600, 4)) < 0.05)
    series.iloc[100] = np.nan
    with pytest.warns(EchowellWarning, match=r"\d+ of the 2,400 readings"):
        alarms = detector.predict(series)
    assert alarms[:300].mean() < 0.05
    assert alarms[320:400].mean() > 0.9


@pytest.mark.filterwarnings("ignore:.*readings in X are missing")
def test_a_stream_gives_the_same_in_pieces_and_by_sample(detector):
    series = faulty("stuck")
    series.iloc[0, 1] = series.iloc[50:53, 0] = np.nan
    whole, stream = detector.anomaly_score(series), detector.stream()
    pieces = [stream.assess(chunk) for chunk in np.split(series.to_numpy(), [1, 3, 51, 300])]
    assert_allclose(np.concatenate([piece.scores for piece in pieces]), whole, atol=1e-9)
    assert_allclose(np.concatenate([piece.blame for piece in pieces]), detector.blame(series), atol=1e-9)
    stream.reset()
    stream.predict(series[:9], advance=False)
    samples = series[NAMES[::-1]].to_dict("records")
    assert_allclose([stream.anomaly_score(sample) for sample in samples], whole, atol=1e-9)
    with pytest.raises(EchowellError, match="the sample has no 'flow'"):
        stream.predict({"speed": 1.0})


def test_a_constant_channel_is_quiet_until_it_moves():
    series = machine(4000, 0).assign(valve=3.0)
    detector = AnomalyDetector(random_state=0).fit(series[:2000])
    assert detector.predict(series[2000:]).mean() < 0.05
    series.loc[3900:, "valve"] = 0.0
    assert detector.predict(series)[3900:].all()
    assert detector.episodes(series)[-1].channels == ("valve",)
    assert not AnomalyDetector().fit(np.ones(200)).predict(np.ones(50)).any()


def test_many_series_with_gaps_can_be_learnt_from():
    runs = [machine(400, seed).to_numpy(copy=True) for seed in range(5)]
    runs[0][50:55, 2] = runs[1][:, 3] = np.nan
    with pytest.warns(EchowellWarning, match="405 of the"):
        detector = AnomalyDetector(random_state=0).fit(runs)
    quiet, loud = detector.predict([machine(500, 9).to_numpy(), faulty("relation").to_numpy()])
    assert quiet.mean() < 0.05
    assert loud[320:400].mean() > 0.9


def test_it_is_saved_whole(detector, tmp_path):
    detector.save(tmp_path / "pump.esn")
    loaded, series = load(tmp_path / "pump.esn"), faulty("stuck")
    assert_array_equal(loaded.anomaly_score(series), detector.anomaly_score(series))
    assert loaded.episodes(series) == detector.episodes(series)
    assert loaded.describe()["threshold"] == detector.threshold_


@pytest.mark.parametrize(
    ("settings", "series", "message"),
    [
        ({}, np.arange(15.0), "X has 13 steps to learn from"),
        ({}, np.r_[np.arange(200), np.inf], "X has infinity in row 200"),
        ({}, np.c_[np.arange(200), np.full(200, np.nan)], "channel 1 has no readings"),
        ({"false_alarm_rate": 5}, np.arange(200), "false_alarm_rate must be a single number above 0"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*readings in X are missing")
def test_bad_input_is_refused(settings, series, message):
    with pytest.raises(EchowellError, match=message):
        AnomalyDetector(**settings).fit(series)


def test_a_rate_that_the_data_cannot_measure_draws_a_warning():
    with pytest.warns(EchowellWarning, match="give at least 10,000 steps"):
        AnomalyDetector(1e-4).fit(machine(300, 0))
