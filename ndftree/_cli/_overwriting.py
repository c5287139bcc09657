"""Decides what a command may write over: only its own kind of output, and never an input.

A model, an export and a report say in their first bytes what they are. A table of predictions looks
like any table of labels, and a predicted mask keeps its tags when someone corrects it. So such a
file is *stamped*: the last digits of its modification time become a checksum of its contents. That
works for every format, and adds nothing to the file or its folder. A file that loses its stamp, by
an edit or a copy, is kept.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..io._errors import FileError
from ..io._volumes._hdf5 import holding_file

_START_BYTES = 512
# In nanoseconds. A stamp moves the time back by less than its period, and NTFS counts in ticks.
_STAMP_PERIOD = 10**8
_TICK = 100


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that the commands write."""

    title: str
    # The pattern of its first bytes. A kind that has none is stamped.
    start: bytes | None = None

    def stamp(self, path: Path) -> None:
        """Mark a file or folder that has just been written."""
        # Where times cannot be set, the output is still good, and a later command keeps it.
        with suppress(OSError):
            status = path.stat()
            shift = (status.st_mtime_ns - self._checksum(path)) % _STAMP_PERIOD
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - shift))

    def check_replaceable(self, path: Path) -> None:
        """Refuse a path that holds anything but this kind of output."""
        is_empty = not path.exists() or (path.is_file() and not path.stat().st_size)
        if not is_empty and not self._recognises(path):
            change = ", or has changed since" if self.start is None else ""
            raise FileError(
                f"{path} was not written by ndftree as {self.title}{change}, and is kept: choose "
                "another output, or add --force to replace it."
            )

    def _recognises(self, path: Path) -> bool:
        if self.start is None:
            return path.stat().st_mtime_ns % _STAMP_PERIOD == self._checksum(path)
        with path.open("rb") as file:
            return re.match(self.start, file.read(_START_BYTES), re.DOTALL) is not None

    def _checksum(self, path: Path) -> int:
        total = hashlib.sha256(self.title.encode())
        parts = sorted(path.rglob("*")) if path.is_dir() else [path]
        for part in filter(Path.is_file, parts):
            with part.open("rb") as file:
                total.update(os.fsencode(part.relative_to(path)))
                total.update(hashlib.file_digest(file, "sha256").digest())
        # A stamp is never 0, which every file has on a disk that counts whole seconds.
        return _TICK * (1 + int.from_bytes(total.digest()) % (_STAMP_PERIOD // _TICK - 1))


MODEL = OutputKind("a model", rb"\x89NDF")
C_SOURCE = OutputKind("C source", rb"/\* A model, written by ndftree\.")
# The first two fields are ir_version and producer_name.
ONNX = OutputKind("an ONNX model", rb"\x08.\x12\x07ndftree")
REPORT = OutputKind("a report", rb'<!doctype html>.*<meta name="generator" content="ndftree">')
PREDICTIONS = OutputKind("a table of predictions")
IMAGE_RESULT = OutputKind("the result for an image")
DEMO_PICTURE = OutputKind("the demo's picture")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input or holds one, also under the second name of a link."""
    files = [holding_file(path).resolve() for path in inputs if path is not None]
    folders = {folder for path in files for folder in path.parents}
    taken = {_identity(path) for path in (*files, *folders) if path.exists()}
    for path in outputs:
        if path.exists() and _identity(path) in taken:
            role = "holds" if path.resolve() in folders else "is"
            raise FileError(
                f"{path} {role} an input, and is not written over: choose another output."
            )


def check_is_file(path: Path) -> None:
    """Refuse to put a file in the place of a folder, a pipe or a device."""
    if path.exists() and not path.is_file():
        found = "a folder" if path.is_dir() else "not a regular file"
        raise FileError(f"{path} is {found}, but a file is to be written.")


def check_output(path: Path, kind: OutputKind, force: bool, inputs: Iterable[Path | None]) -> None:
    """Refuse a file that cannot or must not be written, before any long work."""
    check_is_file(path)
    protect_inputs([path], inputs)
    if not path.parent.is_dir():
        raise FileError(f"{path} cannot be written, since the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise FileError(f"{path} cannot be written, since its folder is read-only.")
    if not force:
        kind.check_replaceable(path)
