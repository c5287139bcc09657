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

from .._utils._threads import count_threads, map_in_threads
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
_MOST_FOR_PALETTE = 2**17

_ZLIB_START, _LAST_BLOCK = b"\x78\x9c", b"\x03\x00"
_STRATEGIES = (zlib.Z_DEFAULT_STRATEGY, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE)
_SMALL_PART = 256
_TRIAL_BYTES = 2**13
_LEAST_BYTES_FOR_THREADS = 2**20


def encode(state: State) -> bytes:
    planes: list[bytes] = []
    previous = np.empty(0)

    def store(array: Array) -> State:
        nonlocal previous
        dtype = f"{array.dtype.kind}{min(array.itemsize, 8)}"
        narrow = _narrowest(array.astype(f"<{dtype}", copy=False).ravel())
        entry = [dtype, array.shape, narrow.dtype.str[1:]]
        if len(narrow) <= _SMALL_PART:
            further, parts = [], [narrow]
        elif narrow.dtype == previous.dtype and np.array_equal(_bits(narrow), _bits(previous)):
            further, parts = ["repeat"], []
        else:
            further, parts = _choose_coding(narrow)
        previous = narrow if parts else np.empty(0)
        planes.extend(plane for part in parts for plane in _planes(part))
        return {"$array": entry + further}

    text = json.dumps(state, default=store, separators=(",", ":")).encode()
    body = _deflate([text, *planes])
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(body), len(text), sum(map(len, planes)))
    return header + body + _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(header)))


def _bits(values: Array) -> Array:
    return values.view(f"<u{values.itemsize}")


def _choose_coding(values: Array) -> tuple[list[Any], list[Array]]:
    """Return what an entry must say of the most compact coding, and the arrays to store for it."""
    codings: list[tuple[list[Any], list[Array]]] = [([], [values])]
    if values.dtype.kind in "iu":
        codings.append((["differences"], [np.diff(values, prepend=values.dtype.type(0))]))
    if values.itemsize > 1 and len(values) <= _MOST_FOR_PALETTE:
        palette, places = np.unique(_bits(values), return_inverse=True)
        if len(palette) <= min(256, len(values) // 4):
            codings.append((["palette", len(palette)], [palette, places.astype(np.uint8)]))
    if len(codings) == 1:
        return codings[0]
    return min(codings, key=lambda coding: sum(map(_estimate_size, coding[1])))


def _planes(values: Array) -> list[bytes]:
    """Return all first bytes, all second bytes and so on, since only the high ones compress."""
    return [plane.tobytes() for plane in values.view(np.uint8).reshape(-1, values.itemsize).T]


def _blocks(data: bytes, strategy: int, level: int = 6) -> bytes:
    """Return deflate blocks that others may follow."""
    packer = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


def _best_strategy(data: bytes) -> tuple[int, int]:
    """Return a sample's least size, and the strategy. In noise, seeking matches is a loss."""
    return min((len(_blocks(data[:_TRIAL_BYTES], way)), way) for way in _STRATEGIES)


def _pack_run(data: bytes) -> bytes:
    """Deflate some bytes. Those that are noise from end to end are only copied."""
    size, strategy = _best_strategy(data)
    is_noise = size >= _TRIAL_BYTES and _best_strategy(data[-_TRIAL_BYTES:])[0] >= _TRIAL_BYTES
    return _blocks(data, strategy, 0 if is_noise else 6)


def _estimate_size(values: Array) -> float:
    sample = values[:_TRIAL_BYTES]
    return sum(_best_strategy(plane)[0] for plane in _planes(sample)) * len(values) / len(sample)


def _deflate(parts: list[bytes]) -> bytes:
    """Return one zlib stream, in which each large part has codes and a strategy of its own.

    It is put together by hand, since a compressor of Python cannot change its strategy.
    """
    runs: list[bytes] = []
    for is_large, alike in groupby(parts, lambda part: len(part) > _SMALL_PART):
        neighbours = list(alike)
        runs.extend(neighbours if is_large else [b"".join(neighbours)])
    checksum = reduce(lambda value, run: zlib.adler32(run, value), runs, 1)
    n_threads = count_threads(None) if sum(map(len, runs)) > _LEAST_BYTES_FOR_THREADS else 1
    blocks = map_in_threads(_pack_run, runs, n_threads, n_ahead=len(runs))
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
    previous = np.empty(0)

    def take(stored: str, count: int) -> Array:
        nonlocal blobs
        width = int(stored[1])
        require(count * width <= len(blobs), "it claims more data than it holds")
        planes = np.frombuffer(blobs[: count * width], np.uint8).reshape(width, -1)
        blobs = blobs[count * width :]
        return np.ascontiguousarray(planes.T).view(f"<{stored}".replace("b1", "u1")).ravel()

    def restore(entry: State) -> Any:
        nonlocal previous
        if "$array" not in entry:
            return entry
        dtype, shape, stored, *further = entry["$array"]
        require(dtype in _TYPES and stored in _TYPES, "an array has an unknown encoding")
        require(all(type(n) is int and n >= 0 for n in shape), "an array has an invalid shape")
        count = math.prod(shape)
        with np.errstate(all="ignore"):
            match further:
                case []:
                    values = take(stored, count)
                case ["differences"]:
                    steps = take(stored, count)
                    values = np.cumsum(steps, dtype=steps.dtype)
                case ["palette", int(size)] if 0 < size <= 256:
                    values = take(stored, size)[take("u1", count)]
                case ["repeat"]:
                    values = previous
                case _:
                    raise ValueError("an array has an unknown encoding")
            # Only once, or a short text could claim any amount of memory.
            previous = np.empty(0) if further == ["repeat"] else values
            return values.astype(dtype).reshape(shape)

    state = json.loads(text, object_hook=restore)
    require(isinstance(state, dict) and not len(blobs), "its contents are not those of a model")
    return state
