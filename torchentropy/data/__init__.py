"""Recordings: finding them, reading them, resampling them and cutting them into windows."""

from torchentropy.data.discovery import find_sources
from torchentropy.data.formats.opening import OpenRecording, open_recording, read
from torchentropy.data.pipeline.resampling import resample, resample_blocks
from torchentropy.data.recording import Recording, cut_windows
from torchentropy.data.sources.source import Source

__all__ = [
    "OpenRecording",
    "Recording",
    "Source",
    "cut_windows",
    "find_sources",
    "open_recording",
    "read",
    "resample",
    "resample_blocks",
]
