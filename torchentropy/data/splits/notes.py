"""The kinds of note on which windows are learnt from, and on what a split can show."""

from enum import StrEnum


class SplitNote(StrEnum):
    """What a note of curation or of a split is about."""

    # Which windows are fit to learn from.
    UNREADABLE = "unreadable"
    STORED_ROWS_USED = "stored_rows_used"
    UNLABELLED = "unlabelled"
    FLAGGED_WINDOWS = "flagged_windows"
    COPY = "copy"
    SHARED_SAMPLES = "shared_samples"
    RATE_ASSUMED = "rate_assumed"

    # What a split holds out.
    COLUMN_NOT_HELD_OUT = "column_not_held_out"
    UNIT_MAY_RECUR = "unit_may_recur"
    NO_NEW_UNIT = "no_new_unit"
    KEPT_APART = "kept_apart"
    NEAR_REPEATS = "near_repeats"
    HELD_OUT_BY_TIME = "held_out_by_time"
    RANDOM_SPLIT = "random_split"
    OVERLAPPING_WINDOWS = "overlapping_windows"
    NEVER_TESTED = "never_tested"
    PARTLY_TESTED = "partly_tested"
    NEVER_VALIDATED = "never_validated"

    # How a checkpoint's split meets the recordings at hand.
    NEW_TO_CHECKPOINT = "new_to_checkpoint"
    MISSING_FROM_INPUT = "missing_from_input"
    TRAINED_ON_BEFORE = "trained_on_before"
