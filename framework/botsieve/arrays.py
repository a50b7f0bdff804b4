"""Moves columns between Arrow and NumPy.

These go through the buffers, because pyarrow's own conversions import pandas, and that takes
longer than scoring half a million flows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]


def _bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    stop = array.offset + len(array)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=stop, bitorder="little")
    return bits[array.offset :].view(np.bool_)


def _view(buffer: pa.Buffer | None, dtype: Any, start: int, count: int) -> Array:
    values: Array = np.frombuffer(buffer or b"", dtype, count, start * np.dtype(dtype).itemsize)
    values.flags.writeable = False  # numba compiles once per mutability.
    return values


def present(array: pa.Array) -> Array:
    """True for each value that is not null."""
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    return _bits(array.buffers()[0], array)


def numbers(array: pa.Array, null: float = -1) -> Array:
    """A read-only column of numbers, flags, microsecond times or dictionary codes."""
    if pa.types.is_dictionary(array.type):
        array = array.indices
    if pa.types.is_boolean(array.type):
        values = _bits(array.buffers()[1] or b"", array)
    else:
        kind = "f" if pa.types.is_floating(array.type) else "i"
        kind = "u" if pa.types.is_unsigned_integer(array.type) else kind
        dtype = f"{kind}{array.type.byte_width}"
        values = _view(array.buffers()[1], dtype, array.offset, len(array))
    if array.null_count:
        # Arithmetic on the bits, since np.where stumbles over each null.
        bits = values.view(f"i{values.itemsize}")
        filler = np.array(null).astype(values.dtype).view(bits.dtype)
        bits = (bits ^ filler) * present(array) ^ filler if null else bits * present(array)
        values = bits.view(values.dtype)
    values.flags.writeable = False
    return values


def address_words(array: pa.Array) -> Array:
    """A column of addresses as `(rows, 2)` int64: its bytes as they lie in memory."""
    return _view(array.buffers()[1], np.int64, 2 * array.offset, 2 * len(array)).reshape(-1, 2)


def text_bytes(array: pa.Array) -> tuple[Array, Array]:
    """A text column's bytes, and the `rows + 1` offsets into them."""
    _, offsets, data = array.buffers()
    return _view(data, np.uint8, 0, -1), _view(offsets, np.int32, array.offset, len(array) + 1)


def _bitmap(flags: Array | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, kind: pa.DataType = None, valid: Array | None = None) -> pa.Array:
    """Wrap `values` as a column that is null where `valid` is false."""
    if values.dtype == np.bool_:
        kind, data = pa.bool_(), _bitmap(values)
    else:
        kind = kind or pa.from_numpy_dtype(values.dtype)
        data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(kind, len(values), [_bitmap(valid), data])


def coded_array(codes: Array, dictionary: pa.Array, valid: Array | None = None) -> pa.Array:
    """A column of indexes into one of the schema's dictionaries."""
    indices = to_arrow(codes.astype(np.uint8, copy=False), valid=valid)
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def packed_text(data: Array | bytes, offsets: Array, valid: Array | None = None) -> pa.Array:
    """The reverse of `text_bytes`. The caller vouches that the bytes are UTF-8."""
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    return packed_text(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int32))
