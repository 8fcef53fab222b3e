"""Builds arrays of strings, numbers and booleans without `pyarrow.array`, whose first call imports all of pandas."""

import array
from typing import Any

import numpy as np
import pyarrow as pa

_CODES = {pa.int8(): "b", pa.int16(): "h", pa.int32(): "i", pa.int64(): "q", pa.float32(): "f", pa.float64(): "d"}


def built(values: list[Any], wanted: pa.DataType) -> pa.Array | None:
    """None unless each value is None or has just that type."""
    try:
        return _of(values, wanted, None)
    except TypeError:
        stand_in = "" if wanted == pa.string() else False
    except (OverflowError, UnicodeError):
        return None
    try:
        valid = _bits([value is not None for value in values])
        return _of([stand_in if value is None else value for value in values], wanted, valid)
    except (TypeError, OverflowError, UnicodeError):
        return None


def _bits(flags: list[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.frombuffer(bytes(flags), np.uint8), bitorder="little"))


def _of(values: list[Any], wanted: pa.DataType, valid: pa.Buffer | None) -> pa.Array:
    if wanted == pa.string():
        whole = "".join(values)
        data = whole.encode()
        if len(data) >= 2**31:
            raise OverflowError
        lengths = map(len, values if whole.isascii() else map(str.encode, values))
        offsets = np.zeros(len(values) + 1, np.int32)
        np.cumsum(np.fromiter(lengths, np.int32, len(values)), out=offsets[1:])
        buffers = [pa.py_buffer(offsets), pa.py_buffer(data)]
    elif wanted == pa.bool_() and set(map(type, values)) <= {bool}:
        buffers = [_bits(values)]
    elif wanted in _CODES:
        buffers = [pa.py_buffer(array.array(_CODES[wanted], values))]
    else:
        raise TypeError
    return pa.Array.from_buffers(wanted, len(values), [valid, *buffers])
