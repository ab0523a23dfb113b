"""Turn archives of recordings into features, in memory or in a Parquet store."""

from torchentropy.archive.contents import is_store
from torchentropy.archive.extraction import Summary, extract
from torchentropy.archive.in_memory import compute_features
from torchentropy.archive.settings import Settings
from torchentropy.archive.store import read_store
from torchentropy.archive.table import FeatureTable
from torchentropy.data.pipeline.records import Record

__all__ = [
    "FeatureTable",
    "Record",
    "Settings",
    "Summary",
    "compute_features",
    "extract",
    "is_store",
    "read_store",
]
