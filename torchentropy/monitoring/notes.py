"""The kinds of the notes on a monitored machine."""

from enum import StrEnum


class MachineNote(StrEnum):
    """What one of `Machine.notes` is about. Each comment names the note's facts."""

    NO_TIMES = "no_times"  # folders
    SOME_UNDATED = "some_undated"  # count, example
    DOUBTFUL_TIMES = "doubtful_times"  # sources
    LOGBOOK_MENDED = "logbook_mended"
    RESAMPLED = "resampled"  # to_rate
    BASELINE_OUTLIERS = "baseline_outliers"  # sources
    BASELINE_TOO_SMALL = "baseline_too_small"
    BASELINE_RISES = "baseline_rises"  # rise
    BASELINE_NOT_GIVEN = "baseline_not_given"
    BASELINE_RENEWED = "baseline_renewed"
    BASELINE_RELEARNT = "baseline_relearnt"
    NO_INDICATOR_BASELINE = "no_indicator_baseline"  # indicators
    NEW_SPEED = "new_speed"  # rpm
    ISO_GROUP_ASSUMED = "iso_group_assumed"  # group
    CONDITION_UNREADABLE = "condition_unreadable"  # cells
    RENEWAL_CHECKED = "renewal_checked"  # before, after, is_cured, is_accepted
    NO_BEARING_ANALYSIS = "no_bearing_analysis"  # cause
    BEARING_LIMIT = "bearing_limit"  # limit, which is one of the verdict's `limits`


#: The notes that cast doubt on a baseline, and so on a state of "ok". A baseline that has just
#: been learnt is among them, since it passes whatever fault the machine has now.
BASELINE_DOUBTS = frozenset(
    {
        MachineNote.BASELINE_OUTLIERS,
        MachineNote.BASELINE_TOO_SMALL,
        MachineNote.BASELINE_RISES,
        MachineNote.BASELINE_NOT_GIVEN,
        MachineNote.BASELINE_RENEWED,
        MachineNote.BASELINE_RELEARNT,
        MachineNote.NO_INDICATOR_BASELINE,
    }
)
