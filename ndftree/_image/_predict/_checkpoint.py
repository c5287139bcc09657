"""A file that lists the finished tiles, so that an interrupted prediction can go on."""

import hashlib
from pathlib import Path

import numpy as np

from ..._utils._typing import Array, PathLike

_TITLE = b"ndftree checkpoint\n"


def digest(*parts: object) -> bytes:
    total = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        total.update(np.ascontiguousarray(part).data if is_array else repr(part).encode())
    return total.hexdigest()[:32].encode()


class Checkpoint:
    """Lists each finished tile by a digest of all that it depends on, and one of its result.

    So a tile is skipped only if neither has changed, and the output need never be flushed.
    """

    def __init__(self, path: PathLike, model: bytes) -> None:
        self.path, self._model = Path(path), model
        with open(path, "a+b") as file:
            file.seek(0)
            start = file.read(len(_TITLE))
            if start not in (b"", _TITLE):
                raise ValueError(f"{path} is no checkpoint, and is kept: choose another name.")
            self._results = dict(line.partition(b" ")[::2] for line in file.read().splitlines())
            if not start:
                file.write(_TITLE)

    def key(self, *inputs: object) -> bytes:
        return digest(self._model, *inputs)

    def has(self, key: bytes, out: Array, part: tuple[slice, ...]) -> bool:
        return key in self._results and self._results[key] == digest(np.asarray(out[part]))

    def add(self, key: bytes, result: Array) -> None:
        with open(self.path, "ab") as file:
            file.write(b"\n" + key + b" " + digest(result))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
