"""The one table that counts the objects of every image in an output folder.

Each image's rows wait in a hidden file beside its table of objects. So the summary is whole even
if the images were labelled in several runs. Only counts by the same model and of the same class
stand together.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ..._utils._atomic import open_atomically
from ...inspection._text import counted, printable
from ...io._errors import decoding
from ...io._tables._writing import write_table
from ...io._volumes._opening import stem_of
from .._messages import say
from ._objects import Row

_ENDING = ".totals"
_OUTDATED = "It was counted with another model or --class."


@dataclass(frozen=True)
class Summary:
    folder: Path
    # Identifies the model and the class that are counted now.
    source: str

    @property
    def path(self) -> Path:
        # Among the images' tables, an image of this name would take its place.
        return self.folder / "summary.csv"

    def totals_path(self, stem: str) -> Path:
        return self.folder / "objects" / f".{stem}{_ENDING}"

    def save_totals(self, rows: Sequence[Row], image: Path, path: Path) -> None:
        totals = {"source": self.source, "rows": [{"image": _name(image), **row} for row in rows]}
        with open_atomically(path) as file:
            file.write(json.dumps(totals).encode())

    def is_current(self, path: Path) -> bool:
        return _read(path)[0] == self.source

    def write(self, errors: Mapping[Path, str], is_quiet: bool) -> None:
        """Gather the rows of all images that have a table, and add one for each that failed."""
        failed = [
            {"image": _name(path), "error": printable(error)} for path, error in errors.items()
        ]
        names = {row["image"] for row in failed}
        found = [row for row in self._read_totals() if row["image"] not in names]
        current = [row for row in found if "error" not in row]
        titles = dict.fromkeys(["image", "frame", "class", "count"])
        titles |= dict.fromkeys([*(title for row in current for title in row), "error"])
        if not any("frame" in row for row in found):
            del titles["frame"]
        rows = sorted(found + failed, key=lambda row: row["image"])
        self.folder.mkdir(parents=True, exist_ok=True)
        write_table([{t: pa.array([row.get(t) for row in rows]) for t in titles}], self.path)
        if not is_quiet:
            self._comment(current, len(found) - len(current))

    def _read_totals(self) -> list[Row]:
        rows = []
        for path in sorted(self.folder.glob(f"objects/.*{_ENDING}")):
            if path.with_name(f"{path.stem[1:]}.csv").exists():
                source, saved = _read(path)
                is_current = source == self.source
                rows += saved if is_current else [{"image": saved[0]["image"], "error": _OUTDATED}]
        return rows

    def _comment(self, rows: Sequence[Row], n_outdated: int) -> None:
        objects = counted(sum(row["count"] for row in rows), "object")
        say(f"{self.path}: {objects} in {counted(len({r['image'] for r in rows}), 'image')}.")
        for name in dict.fromkeys(row["background"] for row in rows if row["background"]):
            say(f"  Class {name} is taken as the background. --class names one to count.")
        if n_outdated:
            images = counted(n_outdated, "image")
            say(f"  It leaves out {images}, counted earlier with another model or --class.")


def _read(path: Path) -> tuple[str, list[Row]]:
    with decoding(path, "an image's totals"):
        totals = json.loads(path.read_bytes())
        return totals["source"], totals["rows"]


def _name(image: Path) -> str:
    """Return an input's name. That of an array within a container starts with the container's."""
    stem = stem_of(image)
    return printable(image.name if image.name.startswith(stem) else stem)
