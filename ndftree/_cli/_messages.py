"""What the command line says: results to standard output, and all else to standard error."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ..inspection._text import printable, text_table
from ..io._errors import FileError

_OPTIONS = {
    "max_classes": "--max-classes",
    "max_bytes": "--max-bytes",
    "ignore_label": "--ignore",
    "sample_weight": "--weights",
    "predict_quantiles": "--quantiles",
}


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def tell(title: str, rows: Sequence[Sequence[str]]) -> None:
    say(title)
    for line in text_table([[printable(cell) for cell in row] for row in rows], "<").splitlines():
        say(f"  {line}")


def explain(error: Any) -> str:
    """Put an error on one line, with options in the place of Python's parameters."""
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    text = re.sub(r" \(in Python, \w+\)", "", " ".join(str(error).splitlines()))
    text = text.replace(" set instances=True", " add instances=True")
    text = re.sub(r"(?<!--set )\b(spatial_ndim=\d|(normalize|instances)=True)", r"--set \1", text)
    return re.sub(
        rf"(?<![\w'/])({'|'.join(_OPTIONS)})\b(?!['/])", lambda found: _OPTIONS[found[1]], text
    )


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Add a file's name to the library's errors, which know only arrays."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if isinstance(error, FileError) or str(path) in str(error):
            raise ValueError(str(error)) from error
        raise FileError(f"{path}: {re.sub(r' of X', '', str(error))}") from error


def show_image_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(scores, allow_nan=False))
        return

    def shown(value: float) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:.2%}"

    titles = {key: key.replace("_", " ").replace("f1", "F1") for key in scores if key != "classes"}
    totals = [(title, shown(scores[key])) for key, title in titles.items()]
    click.echo(text_table(totals, ">"))
    if "classes" not in scores:
        return
    header = ["class", *next(iter(scores["classes"].values()))]
    rows = [
        [printable(name, 40), *map(shown, row.values())] for name, row in scores["classes"].items()
    ]
    click.echo(f"\n{text_table([header, *rows], '>')}")
