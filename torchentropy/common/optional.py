"""Import the libraries that only some users install."""

from importlib import import_module
from types import ModuleType


def optional(package: str) -> ModuleType:
    """Import a package of the `formats` extra."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ValueError(f"needs {package}: pip install 'torchentropy[formats]'") from error
