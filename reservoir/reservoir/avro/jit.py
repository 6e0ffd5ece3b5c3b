"""How kernels are compiled, and the machine operations that Numba does not offer.

Numba notices a change only to a kernel's own file: after editing this one, delete the cached `*.nbi` files.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counting. That makes them faster to compile and to run.
_OPTIONS = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


class _LightCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing all that Numba could compile, SciPy included.

    That import takes longer than loading every kernel, and code that allocates nothing needs none of it.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Called from Python. Compiled, or loaded from the cache, on first use."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _LightCache(function)  # what cache=True does, with our subclass
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Called from kernels only."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: Any) -> Any:
    """Points at `size` bytes of a byte array. Honours NUMBA_BOUNDSCHECK, as indexing does."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, at, builder.add(view.nitems, _WORD(1)))
        cgutils.do_boundscheck(context, builder, size, builder.add(builder.sub(view.nitems, at), _WORD(1)))
    return builder.gep(view.data, [at], inbounds=True)


def _loader(unit: Any) -> Any:
    def load(_: Any, data: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            address = _address(context, builder, data, args[0], args[1], _WORD(unit.width // 8))
            return builder.zext(builder.load(builder.bitcast(address, unit.as_pointer()), align=1), _WORD)

        return types.int64(data, types.int64), emit

    return intrinsic(load)


def _store_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, data, args[0], args[1], _WORD(8))
        builder.store(args[2], builder.bitcast(address, _WORD.as_pointer()), align=1)

    return types.void(data, types.int64, types.int64), emit


def _copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        into = _address(context, builder, target, args[0], args[1], args[4])
        origin = _address(context, builder, source, args[2], args[3], args[4])
        cgutils.raw_memcpy(builder, into, origin, args[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


def _zero_counter(instruction: str) -> Any:
    def count(_: Any, word: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], cgutils.false_bit)

        return types.int64(types.int64), emit

    return intrinsic(count)


def _shift_right(_: Any, word: Any, bits: Any) -> Any:
    return types.int64(types.int64, types.int64), lambda _, builder, __, args: builder.lshr(*args)


# Words are little-endian int64 throughout, because Numba turns mixed signed and unsigned sums into floats.
load_byte: Callable[[Any, int], int] = _loader(_BYTE)
load_word: Callable[[Any, int], int] = _loader(_WORD)
store_word: Callable[[Any, int, int], None] = intrinsic(_store_word)
copy_bytes: Callable[[Any, int, Any, int, int], None] = intrinsic(_copy_bytes)
trailing_zeros: Callable[[int], int] = _zero_counter("cttz")
leading_zeros: Callable[[int], int] = _zero_counter("ctlz")
shift_right: Callable[[int, int], int] = intrinsic(_shift_right)  # fills with zeros, unlike >>
