import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import AnomalyDetector, EchowellError, EchowellWarning, Reservoir, load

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
    (placed,) = detector.episodes(series, hindsight=True, min_steps=50)
    assert 280 <= placed.start <= 310
    assert 390 <= placed.end <= 425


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
    series.iloc[0, 1] = series.iloc[50:53, 0] = series.iloc[200:240, 2] = np.nan
    whole, stream = detector.anomaly_score(series), detector.stream()
    pieces = [stream.assess(chunk) for chunk in np.split(series.to_numpy(), [1, 3, 51, 230, 240, 300])]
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


@pytest.mark.slow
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


def test_very_low_rates_have_their_own_thresholds():
    normal, later = machine(3000, 0), machine(50_000, 1)
    detectors = [AnomalyDetector(rate, random_state=0).fit(normal) for rate in (1e-3, 1e-5, 1e-7)]
    assert np.diff([each.threshold_ for each in detectors]).min() > 0.1
    assert detectors[1].predict(later).sum() <= 3
    assert detectors[1].predict(faulty("relation"))[320:400].mean() > 0.9


def heart(beats, seed, odd=None):
    """Beats of uneven length. The `odd` one has its second wave upside down, within the usual range."""
    random, parts = np.random.default_rng(seed), []
    for beat in range(beats):
        time = np.arange(random.integers(58, 63))
        waves = np.exp(-np.square((time[:, None] - [10, 14, 35]) / [1.5, 2, 7]))
        parts.append(waves @ [1, -0.5, -0.2 if beat == odd else 0.2] + random.normal(0, 0.03, len(time)))
    return np.concatenate(parts)


@pytest.mark.parametrize("hindsight", [False, True])
def test_an_odd_shape_is_the_worst_episode(hindsight):
    detector = AnomalyDetector(random_state=0).fit(heart(40, 0))
    worst = max(detector.episodes(heart(20, 1, odd=10), hindsight), key=lambda episode: episode.score)
    assert 610 <= worst.peak <= 670
    assert worst.score > 1.5 * detector.threshold_


def test_a_score_depends_on_earlier_steps_only(detector):
    series = faulty("shift")
    assert_allclose(detector.anomaly_score(series[:310]), detector.anomaly_score(series)[:310], atol=1e-9)


def test_the_normal_windows_are_bounded():
    shapes = AnomalyDetector(reservoir="passthrough").fit(heart(300, 0))._model.shapes
    assert (len(shapes.widths), shapes.normal.shape[-1]) == (3, 1024)


def test_a_threshold_and_a_shortest_episode_can_be_given(detector):
    series = faulty("shift")
    scores, (longest,) = detector.anomaly_score(series), detector.episodes(series, min_steps=50)
    assert len(detector.episodes(series)) > 1
    assert detector.episodes(series, min_steps=longest.end - longest.start + 1) == [longest]
    assert detector.episodes(series, min_steps=longest.end - longest.start + 2) == []
    (top,) = detector.episodes(series, threshold=scores.max() - 1e-9)
    assert top.start == top.end == scores.argmax()
    with pytest.raises(EchowellError, match="min_steps must be"):
        detector.episodes(series, min_steps=0)


@pytest.mark.parametrize("jump", [2, -2])
def test_drift_is_followed_and_a_jump_stays_an_alarm(jump):
    series = np.random.default_rng(0).normal(0, 0.2, (3000, 2)) + np.outer(np.arange(3000), [0, 0.001])
    detector = AnomalyDetector(random_state=0).fit(series[:500])
    assert detector.predict(series[500:]).mean() < 0.03
    assert detector.predict(series[:, ::-1])[2000:].all()  # The other channel did not wander in training.
    series[2500:, 1] += jump
    assert detector.predict(series)[2505:].all()


def test_a_series_that_begins_during_a_fault_in_a_drifting_channel_is_an_alarm():
    series = np.random.default_rng(0).normal(np.arange(1700)[:, None] * [0.001, 0], [0.1, 1])
    detector = AnomalyDetector(random_state=0).fit(series[:1000])
    assert detector.predict(series[1250:]).mean() < 0.05
    assert detector.predict(series[1250:] + np.array([1, 0])).mean() > 0.9


@pytest.mark.parametrize(
    ("steps", "change"),
    [
        ([500], 6e3),
        ([50, 300, 500, 700, 900], -999),
        (range(100, 1000, 100), 6e3),
        (np.r_[100:103, 400:410, 700:703], 6e3),
        (range(500, 540), 4),
    ],
)
def test_glitches_and_an_incident_in_training_do_not_blind_it(steps, change):
    normal = machine(1000, 0)
    normal.loc[list(steps), "hum"] += change
    alarms = AnomalyDetector(random_state=0).fit(normal).predict(faulty("shift"))
    assert alarms[320:400].mean() > 0.9
    assert alarms[:300].mean() < 0.05


def test_a_wild_code_in_training_is_left_out_however_often_it_comes():
    normal = machine(1000, 0)
    normal.loc[10::25, "hum"] = 4321.5
    assert AnomalyDetector(random_state=0).fit(normal).predict(faulty("shift"))[320:400].mean() > 0.9


def wave(steps, seed):
    """A noisy sine, and a level with a standard deviation of 0.1."""
    return np.random.default_rng(seed).normal(np.outer(np.sin(np.arange(steps) / 5), [3, 0]), [0.2, 0.1])


@pytest.mark.parametrize(("seed", "steps"), [(1, 20), (4, 20), (5, 40)])
def test_a_mild_incident_in_training_does_not_hide_the_same_fault(seed, steps):
    series = wave(1600, seed)
    series[430 : 430 + steps, 1] += 0.3
    series[1400:1500, 1] += 0.3
    assert AnomalyDetector(random_state=0).fit(series[:1000]).predict(series)[1400:1500].mean() > 0.8


@pytest.mark.parametrize("share", [0, 0.5, 0.7])
def test_a_lasting_change_of_shape_stays_an_alarm(share):
    series = wave(6000, 0)
    series[1400:, 0] -= (1 - share) * 3 * np.sin(np.arange(1400, 6000) / 5)
    detector = AnomalyDetector(random_state=0).fit(series[:1200])
    assert detector.predict(series)[1450:].mean() > 0.98
    for hindsight in False, True:
        episode = detector.episodes(series, hindsight)[-1]
        assert (episode.start < 1450, episode.end, episode.channels) == (True, 5999, (0,))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate", [1e-4, 1e-9])
def test_a_stuck_sensor_is_found_after_short_training_at_a_very_low_rate(seed, rate):
    series = wave(1600, seed)
    series[1300:, 1] = 0
    alarms = AnomalyDetector(rate, random_state=0).fit(series[:300]).predict(series)
    assert alarms[1380:].mean() > 0.95
    assert alarms[:1300].sum() <= 1


def test_an_earlier_gross_fault_takes_no_blame_for_a_later_fault():
    series = wave(2000, 0)
    series[1500:1600, 0] += 30
    series[1700:1760, 1] += 0.6
    episodes = AnomalyDetector(random_state=0).fit(series[:1200]).episodes(series, min_steps=30)
    assert [episode.channels for episode in episodes] == [(0,), (1,)]


def test_long_windows_tell_which_of_two_slow_channels_is_stuck():
    series = np.random.default_rng(0).normal(np.outer(np.sin(np.arange(3500) / 25), [3, 1.5]), 0.1)
    series[3250:3330, 1] = series[3250, 1]
    (episode,) = AnomalyDetector(0.001, random_state=0).fit(series[:3000]).episodes(series, min_steps=50)
    assert episode.channels == (1,)


@pytest.mark.parametrize(("channel", "change", "steps"), [(0, 30, 100), (1, 1.5, 120), (0, 300, 10)])
def test_hindsight_finds_both_ends_of_a_gross_fault(channel, change, steps):
    series = wave(2000, 1)
    series[1500 : 1500 + steps, channel] += change
    (episode,) = AnomalyDetector(random_state=0).fit(series[:1200]).episodes(series, True, min_steps=10)
    assert episode.start == 1500
    assert 0 <= episode.end - (1499 + steps) <= 5


def test_a_peak_that_recurs_or_is_vouched_for_is_learnt():
    once, twice = machine(1000, 0), machine(1000, 0)
    once.loc[500:540, "hum"] += 30
    twice.loc[np.r_[200:240, 700:740], "hum"] += 30
    assert AnomalyDetector(random_state=0).fit(once).predict(once)[500:540].all()
    assert AnomalyDetector(incident_share=0, random_state=0).fit(once).predict(once)[510:540].mean() < 0.5
    assert AnomalyDetector(random_state=0).fit(twice).predict(once)[510:540].mean() < 0.5


@pytest.mark.filterwarnings("ignore:.*readings in X are missing")
@pytest.mark.parametrize("columns", [["speed"], NAMES])
def test_a_silent_sensor_is_an_alarm_and_its_return_is_not(detector, columns):
    series = machine(600, 1)
    series.loc[100:103, columns] = series.loc[300:409, columns] = np.nan
    alarms = detector.predict(series)
    assert alarms[320:410].all()
    assert not np.r_[alarms[100:109], alarms[410:440]].any()
    for hindsight, start in (False, 320), (True, 300):
        (episode,) = detector.episodes(series, hindsight, min_steps=50)
        assert (episode.start <= start, episode.end) == (True, 409)
        assert set(episode.silent) == set(episode.channels) == set(columns)


def test_the_rows_after_a_leap_in_time_raise_no_alarm():
    series = machine(2000, 0).set_index(pd.date_range("2024-01-01", periods=2000, freq="s"))
    detector, later = (
        AnomalyDetector(random_state=0).fit(series[:1500]),
        series.iloc[np.r_[1500:1605, 1715:2000]],
    )
    assert not detector.predict(later)[105:135].any()
    assert detector.predict(later.to_numpy())[105]


@pytest.mark.filterwarnings("ignore:.*are missing")
def test_a_flaky_channel_does_not_blind_the_others(detector):
    series = faulty("stuck")
    series.loc[series.index % 30 < 6, "speed"] = np.nan
    alarms = detector.predict(series)
    assert alarms[320:400].mean() > 0.9
    assert alarms[:300].mean() < 0.03


@pytest.mark.filterwarnings("ignore:.*are missing")
def test_hindsight_sees_a_fault_during_the_outage_of_another_channel(detector):
    series = machine(600, 1)
    series.loc[300:309, "hum"] += 30
    series.loc[297:314, "speed"] = np.nan
    assert any(run.start <= 305 <= run.end for run in detector.episodes(series, hindsight=True))


@pytest.mark.filterwarnings("ignore:.*are missing")
def test_an_outage_allows_for_drift_but_does_not_excuse_a_jump():
    values = np.random.default_rng(0).normal(np.arange(3000)[:, None] * [0.001, 0], [0.1, 1])
    series = pd.DataFrame(values, pd.date_range("2024-01-01", periods=3000, freq="s"))
    detector, later = AnomalyDetector(random_state=0).fit(series[:1000]), series[1000:].copy()
    assert detector.predict(later.iloc[np.r_[:200, 1700:2000]])[200:].mean() < 0.05
    later.iloc[200:, 0] += 2
    assert detector.predict(later.iloc[np.r_[:300, 310:700]])[330:].all()
    later.iloc[300:306, 1] = np.nan
    assert detector.predict(later)[330:700].all()


def test_a_stream_on_a_slower_clock_is_not_blind():
    detector = AnomalyDetector(random_state=0).fit(
        machine(1500, 0).set_index(pd.date_range("2024-01-01", periods=1500, freq="s"))
    )
    series = faulty("stuck").set_index(pd.date_range("2024-01-02", periods=600, freq="10s"))
    alarms, stream = detector.stream().predict(series), detector.stream()
    assert alarms[320:400].mean() > 0.9
    assert [stream.predict(row) for _, row in series.iterrows()] == alarms.tolist()


def office(start, zone=None):
    """Ten weeks of requests, by the quarter of an hour."""
    times = pd.date_range(start, periods=10 * 672, freq="15min", tz=zone, name="time")
    is_busy = (times.day_of_week < 5) & (times.hour >= 8) & (times.hour < 17)
    return pd.DataFrame(
        np.random.default_rng(0).normal(100 + np.outer(is_busy, [400, 0]), 8), times, ["web", "cpu"]
    )


def test_a_file_keeps_to_local_time_when_the_clocks_change(tmp_path):
    series = office("2024-09-02", "Europe/Berlin")
    series[: 6 * 672].to_csv(tmp_path / "normal.csv")
    (later := series[6 * 672 :]).to_csv(tmp_path / "later.csv")
    detector = AnomalyDetector(random_state=0).fit(tmp_path / "normal.csv")
    assert_allclose(detector.anomaly_score(tmp_path / "later.csv"), detector.anomaly_score(later), atol=1e-6)
    assert detector.predict(later).mean() < 0.03


def test_a_stream_reads_its_dates_wherever_they_are(tmp_path):
    series, written = office("2024-01-01"), "%d/%m/%Y %H:%M"
    series[: 5 * 672].to_csv(tmp_path / "normal.csv", date_format=written)
    detector, later = AnomalyDetector(random_state=0).fit(tmp_path / "normal.csv"), series[5 * 672 :][:60]
    expected, table = detector.anomaly_score(later), later.reset_index()
    assert_allclose(detector.stream().anomaly_score(table), expected)
    texts = [table.assign(time=later.index.strftime(form)) for form in (written, "%Y-%m-%d %H:%M")]
    for rows in [row for _, row in later.iterrows()], *(own.to_dict("records") for own in (table, *texts)):
        stream = detector.stream()
        assert_allclose([stream.anomaly_score(row) for row in rows], expected)
    for times in 1.7e9, "junk", object():
        with pytest.raises(EchowellError, match="give dates"):
            stream.predict([100, 5], times=times)
    assert np.isfinite([stream.anomaly_score([100, 5], times=time) for time in (pd.NaT, np.nan)]).all()


def test_a_shortest_episode_on_a_stream_says_what_it_needs(detector):
    with pytest.raises(EchowellError, match="on a stream, add --episodes"):
        detector.answer(machine(50, 1), follow=True, min_steps=3)


def test_normal_depends_on_the_hour_and_the_weekday(tmp_path):
    hours = pd.date_range("2024-01-01", periods=7 * 168, freq="h", tz="Europe/Oslo")
    is_busy = (
        (hours.day_of_week < 5) & (hours.hour >= 8) & (hours.hour < 17) & (hours.date != hours[-100].date())
    )
    requests = pd.DataFrame({"requests": np.random.default_rng(0).normal(100 + 400 * is_busy, 8)}, hours)
    AnomalyDetector(random_state=0).fit(requests[:-168]).save(tmp_path / "web.esn")
    detector, later = load(tmp_path / "web.esn"), requests[-168:]
    alarms, stream = detector.predict(later), detector.stream()
    assert alarms[56:65].all()
    assert np.r_[alarms[:56], alarms[120:]].sum() <= 4
    assert [stream.predict([row], times=time)[0] for time, row in later.requests.items()] == alarms.tolist()
    with pytest.raises(EchowellError, match="168 times for 3 steps"):
        stream.predict([1, 2, 3], times=later.index)
    assert not detector.predict(later.to_numpy())[56:65].any()  # Without times, it might be a Saturday.


def test_a_reservoir_that_cannot_fit_in_memory_is_refused_before_it_is_drawn(monkeypatch):
    monkeypatch.setattr("echowell.signals.anomalies.fit.draw_stack", None)
    with pytest.raises(EchowellError, match="a readout of 100,004 features"):
        AnomalyDetector(reservoir=Reservoir(100_000)).fit(machine(500, 0))


def test_a_detector_of_an_earlier_release_refuses_hindsight():
    old = load(Path(__file__).parents[1] / "fixtures" / "models" / "anomaly_detector.esn")
    with pytest.raises(EchowellError, match="fit it again"):
        old.anomaly_score(np.zeros((50, old.n_features_in_)), hindsight=True)


@pytest.mark.parametrize("seed", range(3))
def test_channels_that_are_sampled_slowly_do_not_hide_a_spike_in_another(seed):
    random = np.random.default_rng(seed)
    readings = random.normal(size=(2500, 12))
    last_update = np.maximum.accumulate(np.arange(2500) * (random.random(2500) < 0.12))
    readings[:, 2:] = readings[last_update, 2:]
    readings[1600::50, 0] = 7
    detector = AnomalyDetector(random_state=0).fit(readings[:1500])
    assert detector.predict(readings[1500:])[100::50].mean() > 0.7


def test_a_few_glitches_in_a_constant_channel_do_not_hide_its_change():
    readings = np.column_stack([np.random.default_rng(0).normal(size=1400), np.full(1400, 30.0)])
    readings[[200, 500, 800], 1], readings[1200:1260, 1] = 6553.5, 38
    detector = AnomalyDetector(random_state=0).fit(readings[:1000])
    assert detector.predict(readings[1000:])[200:260].all()


@pytest.mark.parametrize(
    "parts",
    [{"date": "%Y-%m-%d", "time": "%H:%M"}, {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}],
    ids=" ".join,
)
def test_streams_join_the_parts_of_a_date_as_a_file_does(parts, cli, tmp_path):
    hours = pd.date_range("2024-01-01", periods=7 * 168, freq="h")
    is_busy = (hours.dayofweek < 5) & (hours.hour >= 8) & (hours.hour < 18)
    table = pd.DataFrame({name: hours.strftime(form) for name, form in parts.items()})
    table["load"] = np.random.default_rng(0).normal(10 + 20 * is_busy).round(2)
    table.loc[6 * 168 + 56 : 6 * 168 + 65, "load"] = 10.0
    table[:-168].to_csv("normal.csv", index=False)
    table[-168:].to_csv("later.csv", index=False)
    detector = AnomalyDetector(random_state=0).fit(tmp_path / "normal.csv")
    detector.save("load.esn")
    whole = detector.anomaly_score(tmp_path / "later.csv")
    assert (whole[56:66] > detector.threshold_).mean() > 0.8
    assert_allclose(detector.stream().anomaly_score(pd.read_csv("later.csv")), whole, rtol=1e-6)
    followed = cli("detect - --model load.esn --per-step", stdin=(tmp_path / "later.csv").read_bytes())
    assert_allclose(pd.read_csv(io.StringIO(followed.out))["score"], whole, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_second_fault_names_its_own_channel_among_twins(seed):
    readings = np.random.default_rng(seed).normal(np.sin(np.arange(4500) / 5)[:, None], 0.05, (4500, 2))
    readings[3500:3560, 1] += 3
    readings[3620:3680, 0] += 0.6
    episodes = AnomalyDetector(random_state=0).fit(readings[:3000]).episodes(readings[3000:], min_steps=10)
    assert episodes[0].channels[0] == 1
    assert 0 in episodes[1].channels


def test_rare_commands_in_a_constant_channel_are_learnt_as_normal():
    readings = np.column_stack([np.random.default_rng(0).normal(size=2000), np.zeros(2000)])
    readings[100::200, 1] = 1
    detector = AnomalyDetector(random_state=0).fit(readings[:1000])
    assert detector.anomaly_score(readings[1000:])[100::200].max() < 1.5 * detector.threshold_
