"""Turn archives of recordings into features, in memory or in a Parquet store."""

from torchentropy.archive.records import FeatureTable, Record
from torchentropy.archive.runner import compute_features
from torchentropy.archive.settings import Settings

__all__ = ["FeatureTable", "Record", "Settings", "compute_features"]
