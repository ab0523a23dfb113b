"""Lightning data modules: labelled windows, or their features, in splits that do not leak."""

from torchentropy.lightning.modules import (
    CWRUDataModule,
    PHM2009DataModule,
    QPZZDataModule,
    RecordingsDataModule,
)
from torchentropy.lightning.stored_rows import StoredRows
from torchentropy.lightning.windows import Windows

__all__ = [
    "CWRUDataModule",
    "PHM2009DataModule",
    "QPZZDataModule",
    "RecordingsDataModule",
    "StoredRows",
    "Windows",
]
