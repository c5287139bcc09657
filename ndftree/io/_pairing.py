"""Pairs images with their masks by name, and compares the two files' headers."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from .._utils._windows import describe_mismatch
from ._errors import FileError
from ._folders import Paths, is_one_file, list_files
from ._images._reading import read_header
from ._images._turns import check_turns

# Each file's name without its ending, in lower case.
Stems: TypeAlias = dict[Path, str]
Matches: TypeAlias = dict[Path, list[Path]]

_SPLITS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}


def _parts(stem: str) -> list[str]:
    return re.split(r"[-_. ]+", stem)


def _words(stem: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", stem)


def _unpadded_words(stem: str) -> list[str]:
    return [str(int(word)) if word.isdecimal() else word for word in _words(stem)]


def _with_roles(images: Stems, masks: Stems) -> Matches:
    """Match `a_mask` and `mask_a` to `a`, unless a longer name of an image fits."""
    by_stem, found = defaultdict(list), defaultdict(list)
    for image, stem in images.items():
        by_stem[stem].append(image)
    for mask, stem in masks.items():
        halves = [(stem[: at.start()], stem[at.end() :]) for at in re.finditer(r"[-_. ]", stem)]
        parts = [(stem, "same"), *halves, *(pair[::-1] for pair in halves)]
        stems = [name for name, role in parts if name in by_stem and role[:1].isalpha()]
        for image in by_stem[max(stems, key=len)] if stems else []:
            found[image].append(mask)
    return found


def _without_roles(split: Callable[[str], list[str]], images: Stems, masks: Stems) -> Matches:
    """Match `07_training` to `07_manual1`: drop the parts that all names of only one side have."""
    shared = [set.intersection(*map(set, map(split, side.values()))) for side in (images, masks)]
    roles = {word for word in shared[0] ^ shared[1] if not word.isdigit()}

    def key(stem: str) -> tuple[str, ...]:
        return tuple(word for word in split(stem) if word not in roles)

    by_key = defaultdict(list)
    for mask, stem in masks.items():
        by_key[key(stem)].append(mask)
    by_key.pop((), None)
    return {image: by_key[key(stem)] for image, stem in images.items() if key(stem) in by_key}


def _matches(images: Stems, masks: Stems) -> Iterator[Matches]:
    """Yield what each rule finds, the strictest first."""
    # nnU-Net ends an image's name with the number of its channel.
    cases = {image: stem.removesuffix("_0000") for image, stem in images.items()}

    for stems in (images, cases):
        yield _with_roles(stems, masks)
        for split in (_parts, _words, _unpadded_words):
            yield _without_roles(split, stems, masks)


def pair_by_name(images: Stems, masks: Stems) -> list[Path]:
    found = max(_matches(images, masks), key=len)
    owners: dict[Path, Path] = {}
    for image, stem in images.items():
        matches = found.get(image)
        if not matches:
            if re.sub(r"_\d{4}$", "", stem) in masks.values() and not stem.endswith("_0000"):
                raise FileError(
                    f"{image} seems to be one channel of an nnU-Net case: save each case's "
                    "channels in one TIFF or .npy file."
                )
            raise FileError(f"{image} has no mask of a like name in {next(iter(masks)).parent}.")
        splits = [
            {_SPLITS[word] for word in _words(name) if word in _SPLITS}
            for name in (stem, masks[matches[0]])
        ]
        if all(splits) and splits[0] != splits[1]:
            raise FileError(f"{image} and {matches[0]} seem to be of different splits, not a pair.")
        if len(matches) > 1:
            raise FileError(f"{image} could have either {matches[0]} or {matches[1]} as its mask.")
        if owners.setdefault(matches[0], image) != image:
            raise FileError(
                f"{matches[0]} could be the mask of either {owners[matches[0]]} or {image}."
            )
    if spare := [mask for mask in masks if mask not in owners]:
        warnings.warn(f"{len(spare)} mask(s) have no image, such as {spare[0]}.", stacklevel=3)
    return list(owners)


def check_sizes(images: list[Path], masks: list[Path]) -> None:
    """Refuse a mask of another size than its image, before either is decoded."""
    for image, mask in zip(images, masks, strict=True):
        first, second = read_header(image).shape, read_header(mask).shape
        # A PNG may state its orientation after its pixels, so rows and columns may yet swap.
        if sorted(first) != sorted(second):
            raise FileError(describe_mismatch(str(image), first, f"mask {mask}", second))


def pair_files(images: Paths, masks: Paths) -> tuple[list[Path], list[Path]]:
    """Return the images' paths, and those of their masks in the same order.

    A mask has its image's name, also with a word added (``a_mask.png`` for ``a.jpg``) or exchanged
    (``mask01.png`` for ``img1.png``), or without nnU-Net's ``_0000``. Two single files are a pair
    whatever their names.

    Raises
    ------
    ValueError
        If an image has no mask, or the pairing is ambiguous, or a mask was drawn without heeding
        its image's EXIF orientation. A mask without an image is a warning.
    """
    are_files = is_one_file(images) and is_one_file(masks)
    images, masks = list_files(images), list_files(masks)
    if both := {path.resolve() for path in images} & {path.resolve() for path in masks}:
        raise FileError(
            f"{min(both)} is given as an image and as a mask: keep them in two folders."
        )
    if len(set(images)) < len(images):
        raise FileError(f"{max(images, key=images.count)} is given twice.")
    if not are_files:
        stems = [{path: path.stem.casefold() for path in side} for side in (images, masks)]
        masks = pair_by_name(*stems)
    check_turns(images, masks)
    return images, masks
