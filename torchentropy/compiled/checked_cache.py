"""numba's cache on disk, made so that damage to it, or a full disk, costs only the cache.

This builds on numba's private classes, so importing it may fail under a later numba.
"""

import pickle
from contextlib import suppress
from typing import Any

import xxhash
from numba.core import caching, serialize
from numba.core.runtime import rtsys


class _CheckedResults(caching.CompileResultCacheImpl):
    """Compiled code with a checksum. With a flipped bit it would load, and give wrong numbers."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return xxhash.xxh3_64_digest(payload), payload

    def rebuild(self, context: Any, saved: tuple[bytes, bytes]) -> Any:
        checksum, payload = saved
        if checksum != xxhash.xxh3_64_digest(payload):
            raise ValueError("a cached kernel is damaged")
        return super().rebuild(context, pickle.loads(payload))


class CheckedCache(caching.FunctionCache):
    """A function's cache, in which any failure is a miss, whatever arguments numba passes."""

    _impl_class = _CheckedResults

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self._load_checked(*arguments, **keywords)
        except Exception:  # Unpickling raises all kinds.
            with suppress(Exception):
                self.flush()
            return None

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments, **keywords)

    def _load_checked(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it needs to compile, which takes ten times as long.
        rtsys.initialize(context)
        result = self._load_overload(signature, context)
        # A damaged index may point to the code for other types.
        return result if result and tuple(result.signature.args) == tuple(signature) else None
