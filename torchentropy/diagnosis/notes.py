"""The kinds of the notes of models, evaluations and verdicts, and of verdicts' reasons."""

from enum import StrEnum


class DiagnosisNote(StrEnum):
    """What a note is about. Each comment names the note's facts.

    The notes of reading and of choosing windows, such as on a rate or a copy, keep their own kinds.
    """

    # Of a model or an evaluation
    UNDEFINED_ENTROPIES = "undefined_entropies"  # count, windows
    KIND_NOT_STORED = "kind_not_stored"  # The model's file holds only the note's text.
    # Of a verdict
    WINDOWS_LEFT_OUT = "windows_left_out"  # flag, count, windows, channels, start, stop, samples
    END_NOT_STORED = "end_not_stored"  # samples
    NO_STORED_LEVEL = "no_stored_level"
    NO_TRAINED_LEVEL = "no_trained_level"


class Reason(StrEnum):
    """What one of a verdict's or a stretch's `reasons` is about. Each comment names its facts.

    `label` is the class that the recording is compared with, and `decibels` is above that class.
    """

    LEVEL = "level"  # channel, label, decibels
    BAND = "band"  # channel, label, decibels, band (in Hz, or None), relative_band
    FEATURE = "feature"  # channel, label, feature, value, typical
    SHAPE = "shape"  # label
    STRETCH = "stretch"  # label, known, samples
    REST = "rest"  # label, known, count, windows
    SENSOR_FAULT = "sensor_fault"  # flag, count, windows, channels, start, stop, samples
    CLIPPED_END = "clipped_end"
