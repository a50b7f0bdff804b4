"""Decorators for compiled loops, and the machine operations that numba does not expose.

A `kernel` is called from Python and releases the GIL. A `helper` is inlined into kernels.
Neither may allocate: the caller passes in every array, which spares all reference counting.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_SHARED_SOURCES = {__file__, str(Path(__file__).with_name("schema.py"))}
_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba sets up its whole compiler before it loads cached code, which takes a third of a
    small run. Code that never allocates does not need it.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return self._load_overload(sig, target_context)


def _sources(function: Any) -> set[str]:
    """The files whose code or constants may be compiled into `function`."""
    files = {function.__code__.co_filename, *_SHARED_SOURCES}
    for value in function.__globals__.values():
        if isinstance(value, type(function)):
            files.update(getattr(value, "jit_sources", ()))
    return files


def helper[F: Callable[..., Any]](function: F) -> F:
    """Make `function` callable from kernels."""
    function.jit_sources = _sources(function)  # type: ignore[attr-defined]
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, and keep the machine code on disk."""
    # numba notices changes to the kernel's own file only, so name the cache after all of them.
    stamp = zlib.crc32(b"".join(Path(file).read_bytes() for file in sorted(_sources(function))))
    function.__qualname__ += f"_{stamp:08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def _operation(emit: Callable[..., Any]) -> Callable[..., int]:
    """An intrinsic whose IR `emit` builds from int64 values and arrays' data pointers."""

    def typer(_context: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(
                    arguments, cgutils.unpack_tuple(builder, packed[0]), strict=True
                )
            ]
            return emit(builder, *values)

        return types.int64(types.StarArgTuple.from_types(arguments)), generate

    typer.__name__ = emit.__name__
    return cast(Callable[..., int], intrinsic(typer))


def _load(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [at]), kind.as_pointer()), align=1)


def _load_word(builder: Any, data: Any, at: Any) -> Any:
    return _load(builder, data, at, _I64)


def _store_word(builder: Any, data: Any, at: Any, word: Any) -> Any:
    builder.store(word, builder.bitcast(builder.gep(data, [at]), _I64.as_pointer()), align=1)
    return word


def _find_bytes(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    vector = ir.VectorType(_I8, 64)
    one = builder.insert_element(vector(None), builder.trunc(byte, _I8), _I32(0))
    spread = builder.shuffle_vector(one, one, ir.VectorType(_I32, 64)(None))
    same = builder.icmp_unsigned("==", _load(builder, data, at, vector), spread)
    return builder.bitcast(same, _I64)


def _lowest_bit(builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(0))


def _drop_lowest_bit(builder: Any, word: Any) -> Any:
    return builder.and_(word, builder.sub(word, _I64(1)))


def _count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


def _swap_bytes(builder: Any, word: Any) -> Any:
    return builder.bswap(word)


def _stir(builder: Any, word: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(word, wide), wide(0x5851F42D4C957F2D))
    high = builder.trunc(builder.lshr(product, wide(64)), _I64)
    return builder.xor(builder.trunc(product, _I64), high)


def _mix(builder: Any, first: Any, second: Any) -> Any:
    return _stir(builder, builder.xor(_stir(builder, first), second))


def _prefetch(builder: Any, data: Any, offset: Any) -> Any:
    pointer = builder.gep(builder.bitcast(data, _I8.as_pointer()), [offset])
    shape = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
    call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(call, [pointer, _I32(0), _I32(3), _I32(1)])
    return offset


load_word = _operation(_load_word)
"""`load_word(data, at)`: eight bytes as a little-endian integer. Not bounds-checked."""
store_word = _operation(_store_word)
"""`store_word(data, at, word)`: the reverse of `load_word`. Not bounds-checked."""
find_bytes = _operation(_find_bytes)
"""`find_bytes(data, at, byte)`: a bit for each of 64 bytes that equals `byte`. Not checked."""
lowest_bit = _operation(_lowest_bit)
"""`lowest_bit(word)`: the position of the lowest set bit, or 64."""
drop_lowest_bit = _operation(_drop_lowest_bit)
count_bits = _operation(_count_bits)
swap_bytes = _operation(_swap_bytes)
stir = _operation(_stir)
"""`stir(a)`: a 64-bit hash of an integer."""
mix = _operation(_mix)
"""`mix(a, b)`: a 64-bit hash of two integers, the same on every machine."""
prefetch = _operation(_prefetch)
"""`prefetch(array, offset)`: start loading the cache line at a byte offset."""
