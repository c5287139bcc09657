"""The bytes of a model file: a state's JSON and arrays, compressed and checksummed."""

import json
import math
import os
import struct
import zlib
from functools import reduce
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np

from .._utils._typing import Array
from ._migrations import FORMAT_VERSION, State, check_version
from ._state import reading, require

_MAGIC = b"\x89NDF\r\n\x1a\n"
# The magic, the version, and the lengths of the compressed body and of its two parts.
_HEADER = struct.Struct("<8sIQQQ")
_CHECKSUM = struct.Struct("<I")
_GREATEST_DEFLATE_RATIO = 1032
_NARROWEST_FIRST = ("u1", "i1", "u2", "i2", "f2", "u4", "i4", "f4", "u8", "i8", "f8")
_TYPES = ("b1", *_NARROWEST_FIRST)
_DIFFERENCES = "differences"

_ZLIB_START, _LAST_BLOCK = b"\x78\x9c", b"\x03\x00"
_STRATEGIES = (zlib.Z_DEFAULT_STRATEGY, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE)
_SMALL_PART = 256
_TRIAL_BYTES = 2**13


def encode(state: State) -> bytes:
    planes: list[bytes] = []

    def store(array: Array) -> State:
        dtype = f"{array.dtype.kind}{min(array.itemsize, 8)}"
        narrow = _narrowest(array.astype(f"<{dtype}").ravel())
        entry = [dtype, array.shape, narrow.dtype.str[1:]]
        if narrow.dtype.kind in "iu" and len(narrow) > _SMALL_PART:
            steps = np.diff(narrow, prepend=narrow.dtype.type(0))
            if _trial_size(steps) < _trial_size(narrow):
                narrow, entry = steps, [*entry, _DIFFERENCES]
        planes.extend(_planes(narrow))
        return {"$array": entry}

    text = json.dumps(state, default=store, separators=(",", ":")).encode()
    body = _deflate([text, *planes])
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(body), len(text), sum(map(len, planes)))
    return header + body + _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(header)))


def _planes(values: Array) -> list[bytes]:
    """Return all first bytes, all second bytes and so on, since only the high ones compress."""
    return [plane.tobytes() for plane in values.view(np.uint8).reshape(-1, values.itemsize).T]


def _blocks(data: bytes, strategy: int) -> bytes:
    """Return deflate blocks that others may follow."""
    packer = zlib.compressobj(6, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


def _best_strategy(data: bytes) -> tuple[int, int]:
    """Return a sample's least size, and the strategy. In noise, seeking matches is a loss."""
    return min((len(_blocks(data[:_TRIAL_BYTES], way)), way) for way in _STRATEGIES)


def _trial_size(values: Array) -> int:
    return sum(_best_strategy(plane)[0] for plane in _planes(values[:_TRIAL_BYTES]))


def _deflate(parts: list[bytes]) -> bytes:
    """Return one zlib stream, in which each large part has codes and a strategy of its own.

    It is put together by hand, since a compressor of Python cannot change its strategy.
    """
    runs: list[bytes] = []
    for is_large, alike in groupby(parts, lambda part: len(part) > _SMALL_PART):
        neighbours = list(alike)
        runs.extend(neighbours if is_large else [b"".join(neighbours)])
    checksum = reduce(lambda value, run: zlib.adler32(run, value), runs, 1)
    blocks = (_blocks(run, _best_strategy(run)[1]) for run in runs)
    return b"".join([_ZLIB_START, *blocks, _LAST_BLOCK, checksum.to_bytes(4, "big")])


def _narrowest(values: Array) -> Array:
    """Return the values in the smallest type that gives back their very bits."""
    with np.errstate(all="ignore"):
        for name in _NARROWEST_FIRST:
            dtype = np.dtype(f"<{name}")
            if dtype.itemsize < values.itemsize and all(
                part.astype(dtype).astype(values.dtype).tobytes() == part.tobytes()
                for part in (values[:64], values)
            ):
                return values.astype(dtype)
    return values


def decode(file: BinaryIO, source: str) -> tuple[State, int]:
    """Read a state and its format version. Nothing is allocated on the header's word alone."""
    header = file.read(_HEADER.size)
    with reading(source):
        require(header, "the file is empty")
        require(_MAGIC.startswith(header[:8]), "it does not start as a model file does")
        require(len(header) == _HEADER.size, "the file is cut short")
    _, version, n_body, n_text, n_arrays = _HEADER.unpack(header)
    check_version(version, source)
    with reading(source):
        n_left = file.seek(0, os.SEEK_END) - _HEADER.size - _CHECKSUM.size
        require(n_body <= n_left, "the file is cut short")
        require(n_body == n_left, "the file has bytes after its end")
        file.seek(_HEADER.size)
        body = file.read(n_body)
        (checksum,) = _CHECKSUM.unpack(file.read())
        require(zlib.crc32(body, zlib.crc32(header)) == checksum, "its checksum does not match")
        contents = _inflate(body, n_text + n_arrays)
        return _parse(contents[:n_text], memoryview(contents)[n_text:]), version


def _inflate(body: bytes, size: int) -> bytes:
    require(0 < size <= _GREATEST_DEFLATE_RATIO * len(body), "it claims more data than it holds")
    unpacker = zlib.decompressobj()
    try:
        contents = unpacker.decompress(body, size + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    require(len(contents) == size and unpacker.eof, "it does not hold the data that it claims")
    return contents


def _parse(text: bytes, blobs: memoryview) -> State:
    def restore(entry: State) -> Any:
        nonlocal blobs
        if "$array" not in entry:
            return entry
        dtype, shape, stored, *further = entry["$array"]
        is_known = dtype in _TYPES and stored in _TYPES and further in ([], [_DIFFERENCES])
        require(is_known, "an array has an unknown encoding")
        require(all(type(n) is int and n >= 0 for n in shape), "an array has an invalid shape")
        width = int(stored[1])
        size = math.prod(shape) * width
        require(size <= len(blobs), "it claims more data than it holds")
        planes = np.frombuffer(blobs[:size], np.uint8).reshape(width, -1)
        blobs = blobs[size:]
        values = np.ascontiguousarray(planes.T).view(f"<{stored}".replace("b1", "u1"))
        with np.errstate(all="ignore"):
            values = np.cumsum(values, dtype=values.dtype) if further else values
            return values.astype(dtype).reshape(shape)

    state = json.loads(text, object_hook=restore)
    require(isinstance(state, dict) and not len(blobs), "its contents are not those of a model")
    return state
