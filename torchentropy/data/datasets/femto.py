"""The run-to-failure bearing data of the FEMTO-ST Institute's PRONOSTIA rig."""

import os
import re
from collections.abc import Sequence

#: What the warning calls the files that `temperature_logs` finds.
SKIPPED_AS = "FEMTO temperature logs"

_VIBRATION_FILE = re.compile(r"acc_\d{5}\.csv")
_TEMPERATURE_FILE = re.compile(r"temp_\d{5}\.csv")


def temperature_logs(tables: Sequence[str]) -> list[str]:
    """Return the files that are temperature logs in a folder with vibration recordings."""
    places = {table: table.rpartition(os.sep) for table in tables}
    runs = {folder for folder, _, name in places.values() if _VIBRATION_FILE.fullmatch(name)}
    return [
        table
        for table, (folder, _, name) in places.items()
        if folder in runs and _TEMPERATURE_FILE.fullmatch(name)
    ]
