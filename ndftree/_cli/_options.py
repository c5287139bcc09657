"""The options that several commands share, and their checks."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from ..io._images._reading import MAX_IMAGE_PIXELS
from ..io._tables._containers import STANDARD_INPUT
from ..io._tables._source import MAX_COLUMNS, Options
from ..io._tables._typed import parquet_parts
from ..io._volumes._hdf5 import holding_file


class _DataPath(click.Path):
    """A path that may go on within an HDF5 file."""

    def convert(self, value: Any, *context: Any, **named: Any) -> Any:
        super().convert(str(holding_file(Path(value))), *context, **named)
        return Path(value)


INPUT = click.Path(exists=True, path_type=Path)
DATA = _DataPath(exists=True, allow_dash=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)
Decorator = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Data(Options):
    """The data's files, and how to read them."""

    path: Path
    masks: Path | None = None
    target: str | None = None
    weights: str | None = None
    ignore: str | None = None
    axes: str | None = None
    max_image_pixels: int = MAX_IMAGE_PIXELS

    @classmethod
    def take(cls, path: Path, options: dict[str, Any]) -> "Data":
        """Remove a command's options that concern its data, and gather them."""
        names = [field.name for field in fields(cls) if field.name in options]
        return cls(path=path, **{name: options.pop(name) for name in names})

    @cached_property
    def parts(self) -> list[Path]:
        """The files behind a table that is a folder, or standard input."""
        if self.path == STANDARD_INPUT:
            return [Path("/dev/stdin")]
        return parquet_parts(self.path) if self.masks is None and self.path.is_dir() else []

    @property
    def paths(self) -> list[Path | None]:
        """The paths that no output may replace."""
        return [self.path, self.masks, *self.parts]


def refuse_options(reason: str, **given: Any) -> None:
    for name, value in given.items():
        if value not in (None, (), False):
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply {reason}.")


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _only_one(_: object, __: object, values: Sequence[str]) -> str | None:
    if len(values) > 1:
        raise click.BadParameter("only one label can be ignored.")
    return values[0] if values else None


def _limit(name: str, default: int, text: str) -> Decorator:
    return click.option(
        name, type=click.IntRange(1), metavar="N", default=default, show_default=True, help=text
    )


reading = _together(
    click.option("--encoding", metavar="NAME", help="A table's encoding, if it is not UTF-8."),
    click.option(
        "--delimiter",
        metavar="MARK",
        callback=lambda _, __, text: "\t" if text in ("tab", "\\t") else text,
        help="What parts the cells, if that is not found.",
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if that is not found."
    ),
    click.option(
        "--header-line",
        type=click.IntRange(1),
        metavar="N",
        help="The line of the column names, if that is not found.",
    ),
    click.option("--date-format", metavar="FORM", help="How dates are written, such as %d/%m/%Y."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number from 1."),
    click.option(
        "--axes",
        metavar="ORDER",
        help="A volume's axes, such as CZYX, if it lacks them. A model remembers them.",
    ),
    _limit("--max-columns", MAX_COLUMNS, "The limit on a table's columns."),
    _limit("--max-image-pixels", MAX_IMAGE_PIXELS, "The limit on one image's pixels."),
)
labelled = _together(
    click.option("--target", metavar="COLUMN", help="A table's column of labels or numbers."),
    click.option(
        "--weights",
        metavar="COLUMN",
        help="A table's column of row weights, such as exposures. A model remembers it.",
    ),
    click.option(
        "--masks", type=_DataPath(exists=True), help="The folder of the images' masks, or one mask."
    ),
    click.option(
        "--ignore",
        metavar="VALUE",
        multiple=True,
        callback=_only_one,
        help="The value or colour of unlabelled pixels: 11, black, 0,0,0, transparent.",
    ),
)
running = _together(
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Threads. By default all cores."
    ),
    click.option("-q", "--quiet", is_flag=True, help="Show no summary and no progress."),
)
force = click.option(
    "--force", is_flag=True, help="Replace a file even if it is not this command's own output."
)
model_output = click.option(
    "-o", "--output", type=OUTPUT, required=True, help="The model file to write."
)
training = _together(
    force,
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        default=0,
        show_default=True,
        help="The random seed.",
    ),
)
object_class = click.option(
    "--class",
    "class_name",
    metavar="VALUE",
    help="The value, colour or name of the class to count. By default all but the background.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")


def parse_size(_: object, __: object, text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmg])(i?))?b?", text.strip().lower())
    if not found:
        raise click.BadParameter(f"{text!r} is no size such as 64000, 64kB, 64KiB or 1.5MB.")
    number, prefix, is_binary = found.groups()
    power = {None: 0, "k": 1, "m": 2, "g": 3}[prefix]
    return int(Decimal(number) * (1024 if is_binary else 1000) ** power)


def parse_quantiles(_: object, __: object, texts: Sequence[str]) -> tuple[float, ...]:
    levels = []
    for text in texts:
        for part in text.split(","):
            # Without a point, "0,1" could be one number or two.
            if not re.fullmatch(r"\s*(0?\.\d+|1\.0+)\s*", part):
                raise click.BadParameter(
                    f"{text!r} is no list of numbers from 0.0 to 1.0, such as 0.05,0.5,0.95."
                )
            levels.append(float(part))
    return tuple(dict.fromkeys(levels))


def parse_settings(_: object, __: object, texts: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for text in texts:
        name, is_pair, value = (part.strip() for part in text.partition("="))
        if not is_pair:
            raise click.BadParameter(f"{text!r} is not of the form name=value.")
        spelt = value.capitalize() if value.lower() in ("true", "false", "none") else value
        try:
            settings[name.replace("-", "_")] = ast.literal_eval(spelt)
        except (ValueError, SyntaxError, TypeError):
            settings[name.replace("-", "_")] = value
    return settings


CHANGEABLE = ("backbone", "check_scale", "grid_step", "routing")
changes = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=parse_settings,
    help=f"A parameter that may change after the fit: {', '.join(CHANGEABLE)}.",
)
