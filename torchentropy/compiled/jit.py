"""How kernels are compiled and cached.

Kernels allocate nothing: their scratch arrays come from the caller. That lets them run without
numba's reference counting, whose atomic operations would cost more than the short loops do.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

from llvmlite.binding import Linkage
from numba import extending, njit, types

from torchentropy.compiled.cache import cache_on_disk


def _if_known(options: dict[str, Any]) -> dict[str, Any]:
    """Keep those of numba's undocumented options that it still has. They only save time."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


_OPTIONS: Any = {"error_model": "numpy", **_if_known({"_nrt": False, "no_cfunc_wrapper": True})}
_INTERNAL: Any = {**_OPTIONS, **_if_known({"no_cpython_wrapper": True})}
#: The `jit_options` of an overload that belongs inside the caller's loop.
INLINE_OPTIONS: Any = {"forceinline": True, **_if_known({"_nrt": False})}

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

#: Define an operation by the LLVM instructions it emits. Callers leave out its first parameter.
intrinsic: Decorator = extending.intrinsic
#: Compile a function that only kernels call.
routine: Decorator = njit(**_INTERNAL)
#: Compile a few operations that belong inside the calling kernel's loop.
inline: Decorator = njit(forceinline=True, **_INTERNAL)


@intrinsic
def keep_small(typing: Any) -> Any:
    """Stop LLVM from unrolling the calling function's loops.

    numba optimises a function again in every kernel that uses it, so shared code that is bound by
    memory anyway would otherwise double the time that each kernel takes to compile.
    """
    return types.none(), lambda context, builder, *_: builder.function.attributes.add("optsize")


@intrinsic
def never_inline(typing: Any) -> Any:
    """Keep the calling function a call of its own, where its loops are faster that way."""
    return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")


@intrinsic
def drop_unused_arguments(typing: Any) -> Any:
    """Let LLVM shorten the argument lists of the routines that the calling kernel uses.

    numba passes an array as seven or more values, of which a loop needs two or three, so a tally
    takes about a hundred. AMD's Zen mistakes stack slots that are 1 kB apart for each other, and
    such a call then costs up to 200 ns. LLVM changes a function's arguments only if it is private.
    """

    def lower(context: Any, *_: Any) -> None:
        # Under a numba whose private parts differ, kernels are only a little slower.
        with suppress(AttributeError):
            _make_routines_private(context.active_code_library)

    return types.none(), lower


def _make_routines_private(library: Any) -> None:
    """Have a numba library's routines made private just before it is optimised."""
    optimise = library._optimize_final_module

    def privately(*arguments: Any, **keywords: Any) -> Any:
        with suppress(AttributeError):
            for function in library._final_module.functions:
                is_routine = function.linkage == Linkage.linkonce_odr
                if is_routine and b"alwaysinline" not in b"".join(function.attributes):
                    # An internal one would keep its symbol, and later kernels would link to it.
                    function.linkage = Linkage.private
        return optimise(*arguments, **keywords)

    library._optimize_final_module = privately


@intrinsic
def is_set(typing: Any, flag: Any) -> Any:
    """Whether the first byte of an array is set, read anew each time for another thread's sake."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(flag)(context, builder, values[0]).data
        byte = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", byte, byte.type(0))

    return types.boolean(flag), lower


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point that releases the GIL and is cached between runs."""
    compiled = njit(nogil=True, **_OPTIONS)(function)
    cache_on_disk(compiled, function)
    return compiled


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, whose walks over torch's objects take a tenth of a compile."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def method(*, inlined: bool = False) -> Callable[[Callable[..., Any]], None]:
    """Let kernels call a method of any NamedTuple, with the decorated name and signature.

    Which class's method runs is decided when compiling.
    """

    def declare(prototype: Callable[..., Any]) -> None:
        @wraps(prototype)
        def method_of(owner: Any, *arguments: Any) -> Any:
            return getattr(owner.instance_class, prototype.__name__, None)

        options: Any = {"jit_options": {**_INTERNAL, "forceinline": inlined}, "strict": False}
        extending.overload_method(types.BaseNamedTuple, prototype.__name__, **options)(method_of)

    return declare
