"""A pretrained network: finding its weights, checking them, and running it."""

import hashlib
import json
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..._utils._typing import Array, PathLike
from ._network import (
    compute_features,
    import_library,
    measure_grid,
    on_one_thread,
    take_fingerprint,
)
from ._processor import PROCESSOR_FILES, Colours, measure_colours

# No pickle and no code is ever fetched.
_HUB_FILES = ["config.json", *PROCESSOR_FILES, "model*.safetensors*"]
# The share by which a fingerprint may differ, which is far more than between processors.
_TOLERANCE = 0.02

_loading = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    """What a model knows of its network, whose weights are loaded when they are first needed."""

    # A name on the hub with its commit, or an absolute folder with "".
    name: str
    revision: str
    checksum: str
    # Some features of a trial image. Models from before format 4 have none.
    fingerprint: tuple[float, ...]
    # As in `Grid`.
    stride: int
    width: int
    colours: Colours
    # The network sees images enlarged by this factor. The stride is in the image's own pixels.
    zoom: int = 1

    def zoomed(self) -> "Backbone":
        """Return one whose cells are half as wide, if that is whole pixels."""
        if self.stride % 2:
            return self
        return replace(self, stride=self.stride // 2, zoom=2 * self.zoom)

    def in_folder(self, folder: PathLike) -> "Backbone":
        return replace(self, name=os.path.abspath(folder), revision="")

    def _find(self) -> Path:
        if not self.revision:
            return Path(self.name)
        try:
            folder = _fetch(self.name, self.revision, local_files_only=True)
            if _list_weights(folder):
                return folder
        except OSError:
            pass
        warnings.warn(
            f"Downloading the model's backbone {self.name!r} from the Hugging Face hub.",
            stacklevel=2,
        )
        return _fetch(self.name, self.revision)

    @cached_property
    def network(self) -> Any:
        with _loading:
            source = _NetworkFiles.at(self._find())
            folder, found, _ = source
            if found != self.checksum:
                raise ValueError(
                    f"{folder} holds other weights than the model was fitted with: their checksum "
                    f"starts {found[:12]}, not {self.checksum[:12]}. Set backbone to a folder with "
                    "the right ones, or fit again."
                )
            self._check_features(source)
            return _load(source)

    def _check_features(self, source: "_NetworkFiles") -> None:
        """Refuse weights that give other features now, as under another config.json."""
        stride = self.stride * self.zoom
        if self.fingerprint:
            found = _examine(source, take_fingerprint, stride)
            limit = _TOLERANCE * math.hypot(*self.fingerprint)
            if len(found) != len(self.fingerprint) or math.dist(found, self.fingerprint) > limit:
                raise ValueError(
                    f"The backbone in {source.folder} gives other features than the model was "
                    "fitted with. Use the same config.json and version of transformers, or fit "
                    "again."
                )
        elif (grid := _examine(source, measure_grid)) != (stride, self.width):
            raise ValueError(
                "The model was fitted on scrambled features: it takes its backbone to give "
                f"{self.width} for each cell of {stride} pixels, not {grid.width} for each of "
                f"{grid.stride}. Fit it again."
            )

    def run(self, colours: Array) -> Array:
        """Return features of shape (rows, columns, width) for RGB planes from 0 to 1."""
        means, deviations = np.reshape([self.colours.means, self.colours.deviations], (2, 3, 1, 1))
        ordered = colours[::-1] if self.colours.is_bgr else colours
        planes = ((ordered - means) / deviations).astype(np.float32)
        if self.zoom > 1:
            options = {"order": 1, "mode": "nearest", "grid_mode": True}
            planes = np.stack([ndimage.zoom(plane, self.zoom, **options) for plane in planes])
        network = self.network
        with _naming_the_cause(self.name):
            features = compute_features(network, planes, self.stride * self.zoom)
        if features.shape[-1] != self.width:
            raise ValueError(f"The backbone {self.name!r} gives features of an unexpected shape.")
        with np.errstate(over="ignore"):
            features = features.astype(np.float16, order="C")
        if not np.isfinite(features).all():
            raise ValueError(f"The backbone {self.name!r} gives features that are not finite.")
        return features


def open_backbone(source: PathLike) -> Backbone:
    """Describe the network in a folder, or the latest of a name on the hub."""
    name, revision = os.fspath(source), ""
    with _loading:
        if os.path.isdir(name) or not isinstance(source, str) or os.path.isabs(name):
            folder = Path(name := os.path.abspath(name))
        else:
            folder = _fetch_latest(name)
            revision = folder.name
        files = _NetworkFiles.at(folder)
        stride, width = _examine(files, measure_grid)
        fingerprint = _examine(files, take_fingerprint, stride)
        colours = measure_colours(folder)
        return Backbone(name, revision, files.checksum, fingerprint, stride, width, colours)


def _fetch(name: str, revision: str | None, **options: Any) -> Path:
    download = import_library("huggingface_hub").snapshot_download
    try:
        return Path(download(name, revision=revision, allow_patterns=_HUB_FILES, **options))
    except Exception as error:  # the client also passes on those of its HTTP library
        raise OSError(
            f"The backbone {name!r} is no folder here, and could not be had from the Hugging Face "
            f"hub. Set backbone to a folder that holds its files. The hub's client says: {error}"
        ) from error


@cache
def _fetch_latest(name: str) -> Path:
    """Download a network once, so that a refit does not ask the hub again."""
    return _fetch(name, None)


def _list_weights(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) if (folder / "config.json").exists() else []


def _stamp(folder: Path) -> tuple[tuple[Path, int, int], ...]:
    if not (paths := _list_weights(folder)):
        raise FileNotFoundError(
            f"There is no backbone in {folder}. Set backbone to a folder with config.json and "
            "model.safetensors. Weights in a pickle are not read, since that could run code."
        )
    return tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths)


@cache
def _checksum(stamps: tuple[tuple[Path, int, int], ...]) -> str:
    found = hashlib.sha256()
    for path, *_ in stamps:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: found)
    return found.hexdigest()


class _NetworkFiles(NamedTuple):
    """All that a network is built from, as a key for what is known of it."""

    folder: Path
    checksum: str
    configuration: bytes

    @classmethod
    def at(cls, folder: Path) -> "_NetworkFiles":
        return cls(folder, _checksum(_stamp(folder)), (folder / "config.json").read_bytes())


@lru_cache(2)
def _load(source: _NetworkFiles) -> Any:
    torch, transformers = import_library("torch"), import_library("transformers")
    folder = source.folder
    options = {"trust_remote_code": False, "use_safetensors": True, "local_files_only": True}
    try:
        _refuse_kernels(source.configuration)
        with on_one_thread():
            network, outcome = transformers.AutoModel.from_pretrained(
                folder, output_loading_info=True, **options
            )
            network = network.to("cpu", torch.float32).eval()
    except Exception as error:  # safetensors has a type of its own
        raise ValueError(f"The backbone in {folder} cannot be loaded: {error}") from error
    # They would be drawn at random. A pooler comes after the features.
    if missing := [name for name in outcome["missing_keys"] if not name.startswith("pooler")]:
        raise ValueError(f"The backbone in {folder} lacks weights, such as {min(missing)}.")
    if network.main_input_name != "pixel_values":
        raise ValueError(f"The backbone in {folder} is a {type(network).__name__}, not for images.")
    return network


def _refuse_kernels(configuration: bytes) -> None:
    """Refuse settings that make transformers fetch code, whatever trust_remote_code says."""

    def check(settings: dict[str, Any]) -> dict[str, Any]:
        for key, value in settings.items():
            if ("implementation" in key and "/" in str(value)) or ("quantization" in key and value):
                raise ValueError(f"its {key} may need code from the hub.")
        return settings

    json.loads(configuration, object_hook=check)


@cache
def _examine(source: _NetworkFiles, measure: Callable[..., Any], *arguments: int) -> Any:
    network = _load(source)
    with _naming_the_cause(source.folder):
        return measure(network, *arguments)


@contextmanager
def _naming_the_cause(name: PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"The backbone in {name} gives no grid of features: {error}") from error
