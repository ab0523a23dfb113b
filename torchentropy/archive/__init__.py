"""Turn archives of recordings into features, in memory or in a Parquet store."""

from torchentropy.archive.records import FeatureTable, Record
from torchentropy.archive.runner import Summary, compute_features, extract
from torchentropy.archive.settings import Settings
from torchentropy.archive.store import is_store, read_store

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
