"""Saves and reopens strokes. It remembers those whose layers are gone, so a save loses none."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._utils._atomic import open_atomically
from ._examples import Example, Source, Strokes, digest

_VERSION = 1


@dataclass(frozen=True)
class Record:
    """Strokes, and what identifies each layer of their image. Names are only a help."""

    strokes: Strokes
    digests: tuple[str, ...]
    first_axis_holds_channels: bool
    name: str = field(compare=False)
    image_names: tuple[str, ...] = field(compare=False)


def write_records(records: Sequence[Record], path: Path) -> None:
    entries = [{k: v for k, v in vars(own).items() if k != "strokes"} for own in records]
    arrays: dict[str, Any] = {f"strokes_{i}": r.strokes.to_array() for i, r in enumerate(records)}
    with open_atomically(path) as file:
        np.savez_compressed(
            file, index=json.dumps({"version": _VERSION, "strokes": entries}), **arrays
        )


def read_records(path: Path) -> list[Record]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                index = json.loads(str(arrays["index"]))
                if index["version"] == _VERSION:
                    entries = enumerate(index["strokes"])
                    return [_read_record(entry, arrays[f"strokes_{i}"]) for i, entry in entries]
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged, or is not a file of strokes.") from error
    raise ValueError(f"{path} needs a newer version of ndftree.")


def _read_record(entry: dict[str, Any], labels: Any) -> Record:
    digests, names = (tuple(map(str, entry[key])) for key in ("digests", "image_names"))
    if labels.dtype.kind not in "iu" or labels.ndim not in (2, 3) or not digests:
        raise ValueError("The strokes are no labels array, or have no image.")
    if len(names) != len(digests):
        raise ValueError("The image's layers do not each have a name.")
    has_axis = bool(entry["first_axis_holds_channels"])
    return Record(Strokes.read(labels), digests, has_axis, str(entry["name"]), names)


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


class Archive:
    """Its methods read whole images, so one thread apart from the window's calls them in turn.

    A key stands for a labels layer. `in_use` maps the keys of those that train to their examples.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, Record] = {}
        # Opened strokes that have no layer yet, since their images are not open.
        self.waiting: list[Record] = []
        self._known_files: set[bytes] = set()

    def keep(self, key: Hashable, example: Example) -> None:
        self._kept.pop(key, None)
        if (strokes := Strokes.read(example.labels)).classes:
            sources = example.image.sources
            self._kept[key] = Record(
                strokes,
                tuple(digest(source.array) for source in sources),
                sources[0].channel_axis == 0,
                example.labels_name,
                tuple(source.name for source in sources),
            )

    def _keep_all(self, in_use: Mapping[Hashable, Example]) -> None:
        for key, example in in_use.items():
            self.keep(key, example)

    def save(self, path: Path, in_use: Mapping[Hashable, Example]) -> None:
        if path.exists() and _checksum(path) not in self._known_files:
            raise FileExistsError(
                f"{path} was not saved or opened here as it is now, and its contents would be "
                "lost. Open it first, or choose another name."
            )
        self._keep_all(in_use)
        # Those in use come last, since an image's last strokes are chosen on opening.
        if not (records := [*self.waiting, *self._kept.values()]):
            raise ValueError("There are no strokes to save.")
        write_records(records, path)
        self._known_files.add(_checksum(path))

    def open(self, path: Path, in_use: Mapping[Hashable, Example]) -> None:
        checksum, records = _checksum(path), read_records(path)
        self._keep_all(in_use)
        present = [*self.waiting, *(own for key, own in self._kept.items() if key in in_use)]
        self.waiting += [own for own in records if own not in present]
        self._kept = {k: own for k, own in self._kept.items() if own not in self.waiting}
        self._known_files.add(checksum)

    def match(self, images: Sequence[Source]) -> list[tuple[Record, list[int]]]:
        """Return the waiting records whose layers are all among `images`, and their positions."""
        shapes = {record.strokes.shape for record in self.waiting}
        digests = {
            position: digest(image.array)
            for position, image in enumerate(images)
            if shapes & {image.shape, image.shape[1:]}
        }
        matches = []
        for record in self.waiting:
            found: list[int] = []
            for wanted, name in zip(record.digests, record.image_names, strict=True):
                equal = [i for i, own in digests.items() if own == wanted and i not in found]
                found += ([i for i in equal if images[i].name == name] or equal)[:1]
            if len(found) == len(record.digests):
                matches.append((record, found))
        return matches

    def assign(self, record: Record, key: Hashable) -> None:
        """Note that a waiting record now has a layer."""
        self.waiting = [own for own in self.waiting if own is not record]
        self._kept[key] = record
