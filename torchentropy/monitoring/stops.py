"""Tell a stopped machine from a running one, by how loud its recordings are.

There are three rules, since each has something else to go by:

- `are_stopped` has a baseline, which shows the machine running.
- `running_candidates` chooses that baseline, from recordings that are taken to be healthy.
- `running_in_series` has no healthy recordings at all, so what is loud may be the fault.
"""

import numpy as np

#: A stop is this much quieter than the quietest running, in dB.
STOP_DEPTH = 10.0
#: A baseline's candidates may be at many speeds. Among them, a stop lies under a gap this wide, or
#: this far under the usual running.
CANDIDATE_GAP, CANDIDATE_DEPTH = 15.0, 25.0
#: In a series, stops count only if there are this many, and if the machine runs for this share of
#: the time and first does so within this share of it.
FEWEST_STOPS, LEAST_RUNNING, LATEST_START = 3, 1 / 4, 1 / 5


def have_silent_channel(depths: np.ndarray) -> np.ndarray:
    """Tell which recordings have a channel that is silent.

    Args:
        depths: The dB under the baseline's quietest reference, (recordings, channels).
    """
    return np.any(depths > STOP_DEPTH, axis=1)


def are_stopped(depths: np.ndarray) -> np.ndarray:
    """Tell which recordings are silent in every channel that shows anything.

    Args:
        depths: As for `have_silent_channel`, with NaN for a channel that shows nothing.
    """
    return have_silent_channel(depths) & ~(depths <= STOP_DEPTH).any(axis=1)


def running_candidates(loudness: np.ndarray) -> np.ndarray:
    """Tell which of a baseline's candidates show the machine running in every channel.

    Args:
        loudness: In dB, (recordings, channels), in time order.
    """
    quietest = np.array([_quietest_running(channel) for channel in loudness.T])
    return np.all(loudness >= quietest, axis=1)


def running_in_series(loudness: np.ndarray) -> np.ndarray:
    """Tell which points show the machine running: all, unless it keeps stopping and starting.

    Args:
        loudness: The dB of each point's loudest channel, in time order.
    """
    ascending = np.sort(loudness)
    for loudest_stop in ascending[:-1][np.diff(ascending) >= STOP_DEPTH]:
        is_running = ~(loudness <= loudest_stop)
        # What is loud only rarely or late is no normal running, and may be the fault.
        is_often = is_running.mean() >= LEAST_RUNNING
        is_early = is_running.argmax() / len(loudness) <= LATEST_START
        if is_often and is_early and np.diff(is_running).sum() >= 2 * FEWEST_STOPS:
            return is_running
    return np.ones(len(loudness), bool)


def _quietest_running(loudness: np.ndarray) -> float:
    """Return the level under which one channel of a baseline's candidates is silent.

    The louder quarter is taken to be running. So is a tenth, and at least two, if quiet ones follow
    them, since a machine may mostly stand still but a failure does not pass.
    """
    ascending = np.sort(loudness)
    last_quiet = np.flatnonzero(loudness <= np.median(loudness))[-1]
    loudest_tenth = ascending[-max(2, len(loudness) // 10) :]
    passing = min(loudness[: last_quiet + 1].max(), loudest_tenth[0])
    running = max(ascending[3 * (len(loudness) - 1) // 4], passing)
    gaps = np.flatnonzero(np.diff(ascending[ascending <= running]) > CANDIDATE_GAP)
    return max(running - CANDIDATE_DEPTH, ascending[gaps.max(initial=-1) + 1])
