"""The run-to-failure bearing data of the FEMTO-ST Institute's PRONOSTIA rig."""

import re
from collections.abc import Collection

_VIBRATION_FILE = re.compile(r"acc_\d{5}\.csv")
_TEMPERATURE_FILE = re.compile(r"temp_\d{5}\.csv")


def temperature_logs(names: Collection[str]) -> set[str]:
    """Return the names of a folder's temperature logs, if it also holds vibration recordings."""
    if not any(map(_VIBRATION_FILE.fullmatch, names)):
        return set()
    return set(filter(_TEMPERATURE_FILE.fullmatch, names))
