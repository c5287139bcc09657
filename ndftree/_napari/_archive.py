"""Saves and reopens strokes. It remembers those whose layers are gone, so a save loses none."""

import hashlib
import json
import math
import zipfile
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._utils._atomic import open_atomically
from ._examples import LayerSource, LiveExample, Strokes, digest

_VERSION = 2
FIRST_AXES = ("depth", "time", "channels")


@dataclass(frozen=True)
class Record:
    """Strokes, and what identifies each layer of their image. Names are only a help."""

    strokes: Strokes
    digests: tuple[str, ...]
    first_axis: str | None
    name: str = field(compare=False)
    image_names: tuple[str, ...] = field(compare=False)
    class_names: tuple[tuple[int, str], ...] = field(compare=False)


def record_of(example: LiveExample) -> Record | None:
    strokes = Strokes.read(example.labels)
    if not strokes.classes:
        return None
    digests = tuple(map(digest, example.image.sources))
    names = tuple(source.name for source in example.image.sources)
    return Record(
        strokes, digests, example.first_axis, example.labels_name, names, example.class_names
    )


def write_records(records: Sequence[Record], path: Path, as_runs: bool = False) -> None:
    """Write strokes as whole arrays, which are easy to use, or as runs, which are quick."""
    entries = [{k: v for k, v in vars(record).items() if k != "strokes"} for record in records]
    arrays: dict[str, Any] = {}
    for i, record in enumerate(records):
        if as_runs:
            arrays[f"values_{i}"], arrays[f"lengths_{i}"] = record.strokes.runs()
            arrays[f"shape_{i}"] = record.strokes.shape
        else:
            arrays[f"strokes_{i}"] = record.strokes.to_array()
    with open_atomically(path) as file:
        np.savez_compressed(
            file, index=json.dumps({"version": _VERSION, "strokes": entries}), **arrays
        )


def read_records(path: Path) -> list[Record]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                index = json.loads(str(arrays["index"]))
                if index["version"] <= _VERSION:
                    entries = enumerate(index["strokes"])
                    return [_read_record(entry, _read_labels(arrays, i)) for i, entry in entries]
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged, or is not a file of strokes.") from error
    raise ValueError(f"{path} needs a newer version of ndftree.")


def _read_labels(arrays: Any, i: int) -> Any:
    if f"strokes_{i}" in arrays:
        return arrays[f"strokes_{i}"]
    lengths, shape = arrays[f"lengths_{i}"], arrays[f"shape_{i}"].tolist()
    if lengths.sum() != math.prod(shape):
        raise ValueError("The runs do not fill the array.")
    return arrays[f"values_{i}"].repeat(lengths).reshape(shape)


def _read_record(entry: dict[str, Any], labels: Any) -> Record:
    digests, names = (tuple(map(str, entry[key])) for key in ("digests", "image_names"))
    if labels.dtype.kind not in "iu" or labels.ndim not in (2, 3, 4) or not digests:
        raise ValueError("The strokes are no labels array, or have no image.")
    if len(names) != len(digests):
        raise ValueError("The image's layers do not each have a name.")
    first_axis = entry.get("first_axis")
    if entry.get("first_axis_holds_channels"):  # as version 1 says it
        first_axis = "channels"
    if first_axis not in (None, *FIRST_AXES):
        raise ValueError("The first axis holds something unknown.")
    classes = tuple((int(label), str(name)) for label, name in entry.get("class_names", []))
    return Record(Strokes.read(labels), digests, first_axis, str(entry["name"]), names, classes)


def find_layers(record: Record, images: Sequence[LayerSource]) -> list[int | None]:
    """Return where among `images` each layer of the record's image is, if it is there."""
    digests = {
        position: digest(image)
        for position, image in enumerate(images)
        if record.strokes.shape in (image.shape, image.shape[1:])
    }
    found: list[int | None] = []
    for wanted, name in zip(record.digests, record.image_names, strict=True):
        equal = [i for i in digests if digests[i] == wanted and i not in found]
        named = [i for i in equal if images[i].name == name]
        found.append(next(iter(named or equal), None))
    return found


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


class Archive:
    """The strokes of a session, to save and to open.

    Its methods read whole images, so one thread apart from the window's calls them in turn. A key
    stands for a labels layer. `in_use` maps the keys of those that train to their examples.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, Record] = {}
        # Opened strokes that have no layer yet, since their images are not open.
        self.waiting: list[Record] = []
        self._known_files: set[bytes] = set()

    def keep(self, key: Hashable, example: LiveExample) -> None:
        self._kept.pop(key, None)
        if record := record_of(example):
            self._kept[key] = record

    def _keep_all(self, in_use: Mapping[Hashable, LiveExample]) -> None:
        for key, example in in_use.items():
            self.keep(key, example)

    def save(self, path: Path, in_use: Mapping[Hashable, LiveExample]) -> None:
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

    def open(self, path: Path, in_use: Mapping[Hashable, LiveExample]) -> None:
        checksum, records = _checksum(path), read_records(path)
        self._keep_all(in_use)
        present = [*self.waiting, *(self._kept[key] for key in in_use if key in self._kept)]
        self.waiting += [record for record in records if record not in present]
        self._kept = {key: kept for key, kept in self._kept.items() if kept not in self.waiting}
        self._known_files.add(checksum)

    def match(self, images: Sequence[LayerSource]) -> list[tuple[Record, list[int]]]:
        """Return the waiting records whose layers are all among `images`, and their positions."""
        matches = []
        for record in self.waiting:
            found = [position for position in find_layers(record, images) if position is not None]
            if len(found) == len(record.digests):
                matches.append((record, found))
        return matches

    def assign(self, record: Record, key: Hashable) -> None:
        """Note that a waiting record now has a layer."""
        self.waiting = [other for other in self.waiting if other is not record]
        self._kept[key] = record
