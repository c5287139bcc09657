"""How a set of mask files stores its labels."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from ..._image._input._geometry import Geometry
from ..._utils._sequences import index_labels
from ..._utils._typing import Array
from .._errors import FileError, decoding
from ._lossy import lossy_format
from ._raster import Raster
from ._reading import read_raster

TRANSPARENT = -1
_WHITE, _GREY_STEP = 0xFFFFFF, 0x010101
# An 8-bit value is saved in 16 bits as this multiple of it.
_WIDENING = 0x0101
STYLES = ("grey", "1-bit", "palette", "colour")


def _packed(channels: Array, has_alpha: bool) -> Array:
    """Return each colour as the number 0xRRGGBB."""
    red, green, blue = (channels[..., c].astype(np.int32) for c in range(3))
    colours = red << 16 | green << 8 | blue
    return np.where(channels[..., 3] == 0, TRANSPARENT, colours) if has_alpha else colours


def unpacked(colours: Array) -> Array:
    """Return channels of red, green, blue and alpha."""
    channels = np.stack([colours >> 16, colours >> 8, colours, np.full_like(colours, 255)], axis=-1)
    return np.where(colours[..., None] == TRANSPARENT, 0, channels & 255).astype(np.uint8)


def colour_name(colour: int) -> str:
    return "transparent" if colour == TRANSPARENT else f"#{colour:06x}"


@dataclass(frozen=True)
class StoredMask:
    """One file's values in its own style."""

    path: Path
    style: str
    values: Array
    # The colour of each index that occurs.
    palette: dict[int, int] = field(default_factory=dict)
    # Whether those colours only tint the values on the screen.
    is_tinted: bool = False
    geometry: Geometry | None = None

    @classmethod
    def read(cls, path: Path, limit: int) -> "StoredMask":
        raster = read_raster(path, limit)
        with decoding(path, "a mask"):
            if name := lossy_format(raster):
                raise FileError(
                    f"{path} is a {name}, which blurs labels: save the original mask as PNG."
                )
        return replace(cls._of_raster(path, raster), geometry=raster.geometry)

    @classmethod
    def _of_raster(cls, path: Path, raster: Raster) -> "StoredMask":
        pixels = raster.pixels[..., 0] if raster.pixels.shape[2:] == (1,) else raster.pixels
        if pixels.ndim == 3:
            return cls._of_channels(path, raster)
        if raster.palette is None:
            if pixels.dtype == bool:
                return cls(path, "1-bit", pixels.view(np.uint8))
            return cls(path, "grey", pixels)
        # A GIF can hold grey only as a palette, whose numbering then means nothing.
        if raster.codec == "GIF" and raster.shows_only_greys():
            return cls(path, "grey", raster.palette[pixels, 0])
        used = index_labels(pixels, str(path))[0]
        # An index is a class even if a viewer hides it, so the palette's alpha does not count.
        colours = _packed(raster.palette[used.astype(int)], has_alpha=False)
        palette = dict(zip(used.tolist(), colours.tolist(), strict=True))
        return cls(path, "palette", pixels, palette, raster.is_display_table)

    @classmethod
    def _of_channels(cls, path: Path, raster: Raster) -> "StoredMask":
        pixels, n_channels = raster.pixels, raster.pixels.shape[2]
        if n_channels == 2 and raster.has_alpha:
            if pixels[..., 1].all():
                return cls(path, "grey", pixels[..., 0])
            pixels = pixels[..., [0, 0, 0, 1]]
        # Finer colours are refused below, since rounding them could merge two classes.
        if pixels.dtype.type is np.uint16 and not (pixels % _WIDENING).any():
            pixels = (pixels // _WIDENING).astype(np.uint8)
        if pixels.shape[2] not in (3, 4) or pixels.dtype != np.uint8:
            raise FileError(
                f"{path} has {n_channels} channels of {raster.pixels.dtype}, but a mask is grey, "
                "or has 8-bit colours, which may be scaled to the 16-bit range."
            )
        return cls(path, "colour", _packed(pixels, pixels.shape[2] == 4))

    def summary(self) -> "StoredMask":
        """Return a mask that holds each of this one's values once."""
        return replace(self, values=index_labels(self.values, str(self.path))[0])

    def colours(self) -> Array:
        if self.style == "palette":
            return _translated(self.values, self.palette)
        if self.style == "colour":
            return self.values
        if not 0 <= self.values.min() <= self.values.max() <= 255:
            raise FileError(f"{self.path} has values beyond 255, but other masks have colours.")
        return self.values.astype(np.int32) * (_WHITE if self.style == "1-bit" else _GREY_STEP)


def _has_hues(palette: dict[int, int]) -> bool:
    return any(colour % _GREY_STEP for colour in palette.values())


def _translated(values: Array, table: dict[int, int]) -> Array:
    present, codes = index_labels(values, "A mask")
    return np.array([table[value] for value in present.tolist()], np.int32)[codes]


@dataclass(frozen=True)
class Convention:
    """One style for a whole set, so that a label means the same in every file."""

    style: str
    palette: dict[int, int] = field(default_factory=dict)
    # What the user calls the labels.
    names: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, masks: Iterable[StoredMask]) -> "Convention":
        summaries = [mask.summary() for mask in masks]
        convention = cls._choose(summaries)
        convention._check_shared_labels(summaries)
        return convention

    def _check_shared_labels(self, masks: list[StoredMask]) -> None:
        """Refuse a mix of styles in which a class would have two labels, such as 1 and 255."""
        examples: dict[str, Path] = {}
        for mask in masks:
            examples.setdefault(mask.style, mask.path)
        if len(examples) < 2:
            return
        labels = {style: set[int]() for style in examples}
        for mask in masks:
            labels[mask.style].update(self.labels(mask).tolist())
        for style, other in combinations(labels, 2):
            first, second = labels[style], labels[other]
            if len(first & second) <= 1 and first - second and second - first:
                names = self.name_of(min(first - second)), self.name_of(min(second - first))
                raise FileError(
                    f"{examples[style]} is a {style} mask, and {examples[other]} a {other} one. "
                    f"Their labels differ, as {names[0]} and {names[1]} do: save all in one style."
                )
        style, other, *_ = labels
        warnings.warn(
            f"{examples[style]} is a {style} mask, but {examples[other]} a {other} one: check the "
            "classes.",
            stacklevel=1,
        )

    @classmethod
    def _choose(cls, masks: list[StoredMask]) -> "Convention":
        styles, palettes = {mask.style for mask in masks}, dict[tuple[int, int], Path]()
        tints: dict[int, int] = {}
        for mask in masks:
            if mask.is_tinted:
                tints = mask.palette | tints
            else:
                palettes = dict.fromkeys(mask.palette.items(), mask.path) | palettes
        palette = tints | dict(sorted(palettes))
        if "colour" in styles:
            return cls("colour")
        # Some programs renumber each file's palette, and then only the colours mean anything.
        clashes = [path for (index, colour), path in palettes.items() if palette[index] != colour]
        if clashes:
            warnings.warn(
                f"The palette of {clashes[0]} differs from another mask's, so colours are the "
                "labels.",
                stacklevel=1,
            )
            return cls("colour")
        if palette and (len(styles) == 1 or _has_hues(palette)):
            return cls("palette", palette)
        return cls("1-bit" if styles == {"1-bit"} else "grey")

    def pack(self) -> dict[str, Any]:
        state = {"style": self.style, "palette": list(map(list, self.palette.items()))}
        return state | ({"names": list(map(list, self.names.items()))} if self.names else {})

    @classmethod
    def unpack(cls, state: Any) -> "Convention":
        if state["style"] not in STYLES:
            raise ValueError(f"its masks' style {state['style']!r} is unknown")
        palette = {int(index): int(colour) for index, colour in state["palette"]}
        names = {int(label): str(name) for label, name in state.get("names", [])}
        return cls(state["style"], palette, names)

    def labels(self, mask: StoredMask) -> Array:
        agrees = all(self.palette.get(i, colour) == colour for i, colour in mask.palette.items())
        if mask.style == self.style and agrees:
            return mask.values
        if mask.is_tinted and self.style in ("grey", "palette"):
            return mask.values
        # No grey could stand for a hue, so between these two styles the numbers are the labels.
        has_hues = _has_hues(mask.palette | self.palette)
        if {mask.style, self.style} == {"grey", "palette"} and has_hues:
            return mask.values
        colours = mask.colours()
        if self.style == "colour":
            return colours
        table = self._labels_by_colour()
        if strange := [found for found in np.unique(colours).tolist() if found not in table]:
            raise FileError(
                f"{mask.path} is a {mask.style} mask with the colour {colour_name(strange[0])}, "
                f"which the model's {self.style} masks do not have."
            )
        return _translated(colours, table)

    def _labels_by_colour(self) -> dict[int, int]:
        if self.style == "palette":
            return {colour: index for index, colour in self.palette.items()}
        if self.style == "1-bit":
            return {0: 0, _WHITE: 1}
        return {grey * _GREY_STEP: grey for grey in range(256)}

    def label_of(self, given: int | str | tuple[int, int, int]) -> int:
        """Return the label that a name, a value or a colour stands for."""
        for label, name in self.names.items():
            if name == given:
                return label
        text = ",".join(map(str, given)) if isinstance(given, tuple) else str(given).strip()
        if re.fullmatch(r"-?\d+", text):
            is_grey = self.style == "colour" and 0 <= int(text) <= 255
            return int(text) * _GREY_STEP if is_grey else int(text)
        spelling = f"rgb({text.strip('()')})" if text[:1] in "(0123456789" else text
        try:
            colour = int.from_bytes(bytes(ImageColor.getrgb(spelling)[:3]), "big")
        except ValueError:
            if text != "transparent":
                raise ValueError(
                    f"{text!r} is neither a value nor a colour such as 255,0,0 or #ff0000."
                ) from None
            colour = TRANSPARENT
        if self.style == "colour":
            return colour
        if colour not in self._labels_by_colour():
            raise ValueError(
                f"The {self.style} masks do not have the colour {colour_name(colour)}."
            )
        return self._labels_by_colour()[colour]

    def name_of(self, label: int) -> str:
        plain = colour_name(label) if self.style == "colour" else str(int(label))
        return self.names.get(label, plain)
