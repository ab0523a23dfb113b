import numpy as np

from torchentropy.monitoring import stops


def test_against_a_baseline_a_stop_is_silence_in_every_channel_that_shows_anything():
    depths = np.array([[0, 0], [30, 0], [30, 30], [30, np.nan], [np.nan, np.nan], [10, 10]])
    assert np.flatnonzero(stops.have_silent_channel(depths)).tolist() == [1, 2, 3]
    assert np.flatnonzero(stops.are_stopped(depths)).tolist() == [2, 3]


def test_among_candidates_a_slower_speed_is_no_stop():
    loudness = np.array([[0.0], [-12], [0], [-40], [0], [-12]])
    assert np.flatnonzero(~stops.running_candidates(loudness)).tolist() == [3]


def test_a_series_has_stops_only_if_they_recur_and_the_machine_ran_early():
    shifts = np.tile([0.0, 0, -12, -12], 5)
    assert stops.running_in_series(shifts).tolist() == (shifts == 0).tolist()
    assert stops.running_in_series(np.repeat([0.0, -12], 10)).all()
    assert stops.running_in_series(np.r_[np.full(10, -12), shifts]).all()
