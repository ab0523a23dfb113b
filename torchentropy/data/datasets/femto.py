"""The run-to-failure bearing data of the FEMTO-ST Institute's PRONOSTIA rig."""

import re
from collections.abc import Sequence
from pathlib import Path

#: What the warning calls the files that `temperature_logs` finds.
SKIPPED_AS = "FEMTO temperature logs"

_VIBRATION_FILE = re.compile(r"acc_\d{5}\.csv")
_TEMPERATURE_FILE = re.compile(r"temp_\d{5}\.csv")


def temperature_logs(files: Sequence[Path]) -> list[Path]:
    """Return the files that are temperature logs in a folder with vibration recordings."""
    logs = [file for file in files if _TEMPERATURE_FILE.fullmatch(file.name)]
    if not logs:
        return []
    runs = {file.parent for file in files if _VIBRATION_FILE.fullmatch(file.name)}
    return [log for log in logs if log.parent in runs]
