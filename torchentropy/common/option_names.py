"""Name an option in a message as its reader gives it: as a keyword in Python, or as a flag."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Of the whole process, since a command's threads all speak to the same user.
_uses_flags = False


def option(name: str, value: Any = None) -> str:
    """Spell an option, with a value to give it if there is one, for the interface in use.

    >>> option("hold_out"), option("channels", ["DE", "FE"])
    ('`hold_out`', "`channels=['DE', 'FE']`")
    >>> with naming_flags():
    ...     option("hold_out"), option("channels", ["DE", "FE"])
    ('--hold-out', '--channels DE,FE')
    """
    if _uses_flags:
        return flag(name, value)
    if value is None:
        return f"`{name}`"
    return f"`{name}={_plain(value)!r}`"


def flag(name: str, value: Any = None) -> str:
    """Spell an option as a shell command has it, whatever the interface in use."""
    spelt = "--" + name.replace("_", "-")
    if value is None or value is True:
        return spelt
    value = _plain(value)
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return f"{spelt} {shlex.quote(text)}"


def uses_flags() -> bool:
    """Tell whether options are named as flags, for a process that works for this one."""
    return _uses_flags


@contextmanager
def naming_flags(uses: bool = True) -> Iterator[None]:
    """Name options as flags for the length of a `with` statement, as the command line does."""
    global _uses_flags
    before, _uses_flags = _uses_flags, uses
    try:
        yield
    finally:
        _uses_flags = before


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value
