"""Keeps a copy of each layer of strokes on disk, as it is painted.

A file is named after its image and its strokes. So viewers never write different strokes to one
file, and equal strokes are kept once. A new file is complete before the last one is deleted.
"""

import hashlib
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._archive import Record, find_layers, read_records, record_of, write_records
from ._examples import LayerSource, LiveExample, digest
from ._messages import describe

_NAME_DIGITS = 20


def _prefix(shape: tuple[int, ...], image_digest: str) -> str:
    return f"{'x'.join(map(str, shape))}-{image_digest[:_NAME_DIGITS]}"


def _file_name(record: Record, image: LayerSource) -> str:
    strokes = record.strokes
    contents = hashlib.sha256(strokes.values + strokes.lengths).hexdigest()
    return f"{_prefix(image.array.shape, record.digests[0])}-{contents[:_NAME_DIGITS]}.npz"


def find_backups(folder: Path, levels: Sequence[LayerSource]) -> dict[Path, int]:
    """Map the files of an image's strokes to their levels. Only a shape that has any is read."""
    return {
        path: source.level
        for source in levels
        if any(folder.glob(_prefix(source.array.shape, "*")))
        for path in folder.glob(f"{_prefix(source.array.shape, digest(source))}-*.npz")
    }


def read_backups(
    levels: Mapping[Path, int], images: Sequence[LayerSource]
) -> tuple[list[tuple[Record, list[int]]], list[str]]:
    """Return the files' strokes from the oldest on, and the errors of unreadable files.

    `images` begins with the levels of the files' image. Strokes come with the positions of their
    channels in it, without those that are not open.
    """
    dated, errors = [], []
    for path, level in levels.items():
        try:
            dated += [(path.stat().st_mtime_ns, level, record) for record in read_records(path)]
        except (OSError, ValueError) as error:
            errors.append(describe(error))
    matches = []
    for _, level, record in sorted(dated, key=lambda entry: entry[0]):
        further = find_layers(record, images)[1:]
        matches.append((record, [level, *filter(None, further)]))
    return matches, errors


def _is_same_painting(first: LiveExample, second: LiveExample) -> bool:
    images = first.image.sources[0].array, second.image.sources[0].array
    return first.labels is second.labels and images[0] is images[1]


class Backup:
    """The copy of one layer. It is written on a thread that Python waits for before it exits."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.is_busy = False
        self.error = ""
        # The layer's file, and also its next one while that is written.
        self.paths: tuple[Path, ...] = ()
        self._lock = threading.Lock()
        self._queue: deque[LiveExample] = deque()
        self._example: LiveExample | None = None
        self._record: Record | None = None

    @property
    def is_missing(self) -> bool:
        """Whether writing failed, or another viewer or the user has deleted the file."""
        return bool(self.error) or not all(path.exists() for path in self.paths)

    def save(self, example: LiveExample) -> None:
        with self._lock:
            if self._queue and _is_same_painting(self._queue[-1], example):
                self._queue.pop()
            self._queue.append(example)
            if not self.is_busy:
                self.is_busy = True
                threading.Thread(target=self._run, name="ndftree-backup", daemon=False).start()

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self.is_busy = False
                    return
                example = self._queue.popleft()
            try:
                self._write(example)
                self.error = ""
            except Exception as error:
                self.error = f"Strokes cannot be kept in {self._folder}: {describe(error)}"

    def _write(self, example: LiveExample) -> None:
        # A layer that is given other data leaves its file, since nothing was erased.
        if self._example is None or not _is_same_painting(example, self._example):
            self.paths, self._record = (), None
        record = record_of(example)
        self._example = example
        if record and self._record and vars(record) == vars(self._record) and not self.is_missing:
            return
        outdated = self.paths
        latest = []
        if record is not None:
            latest = [self._folder / _file_name(record, example.image.sources[0])]
            self.paths = (*outdated, *latest)
            try:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                write_records([record], latest[0], as_runs=True)
            except BaseException:
                self.paths = outdated
                raise
        for path in set(outdated).difference(latest):
            path.unlink(missing_ok=True)
        self.paths, self._record = tuple(latest), record
