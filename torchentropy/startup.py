"""Import `registration` as soon as torch is there, without being the one to import torch.

`torch.load` and `torch.export.load` import nothing that a file names, so what they need must be
registered beforehand, whichever of the two packages a program imports first.
"""

from __future__ import annotations

import sys

from torchentropy.common import torch_hooks

TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of the package's start.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def register_with_torch() -> None:
    """Register now if torch is imported, and otherwise at the end of its import."""
    torch_hooks.register = _register
    if sys.modules.get("torch"):
        _register()
    else:
        sys.meta_path.insert(0, _TorchFinder())


def _register() -> ModuleType:
    from torchentropy import registration

    return registration


class _TorchFinder:
    """An import hook that gives torch a `_TorchLoader`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name == "torch":
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                # Python itself passes over a finder that has only the older `find_module`.
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    spec.loader = _TorchLoader(spec.loader, self)  # type: ignore[assignment]
                    return spec
        return None


class _TorchLoader:
    """A stand-in for torch's own loader, which registers once that has run."""

    def __init__(self, loader: Any, finder: _TorchFinder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
        _register()
