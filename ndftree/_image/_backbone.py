"""A pretrained network: finding its weights, checking them, and running it."""

import hashlib
import inspect
import json
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from .._utils._extras import import_extra
from .._utils._typing import Array, PathLike

# No pickle and no code is ever fetched.
_HUB_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
_IMAGENET_MEANS, _IMAGENET_DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# A trial image of this side shows a network's stride.
MAX_STRIDE = 224

_loading, _counting = threading.Lock(), threading.Lock()
_n_running, _usual_threads = 0, 1


def _import(module: str) -> Any:
    return import_extra(module, "backbone", "A backbone")


@dataclass(frozen=True)
class Backbone:
    """What a model knows of its network, whose weights are loaded when they are first needed."""

    # A name on the hub with its commit, or an absolute folder with "".
    name: str
    revision: str
    checksum: str
    # The network gives `width` features for each square of `stride` pixels, called a cell.
    stride: int
    width: int
    # How it expects red, green and blue to be standardised.
    means: tuple[float, ...]
    deviations: tuple[float, ...]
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
            folder = self._find()
            if (found := _checksum(_stamp(folder))) != self.checksum:
                raise ValueError(
                    f"{folder} holds other weights than the model was fitted with: their checksum "
                    f"starts {found[:12]}, not {self.checksum[:12]}. Set backbone to a folder with "
                    "the right ones, or fit again."
                )
            return _load(folder, found)

    def run(self, colours: Array) -> Array:
        """Take three planes from 0 to 1, of whole cells. Return (rows, columns, width)."""
        means, deviations = np.reshape([self.means, self.deviations], (2, 3, 1, 1))
        planes = ((colours - means) / deviations).astype(np.float32)
        if self.zoom > 1:
            options = {"order": 1, "mode": "nearest", "grid_mode": True}
            planes = np.stack([ndimage.zoom(own, self.zoom, **options) for own in planes])
        features = _run(self.network, planes)
        if features.shape != (*(n // self.stride for n in colours.shape[1:]), self.width):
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
        checksum = _checksum(_stamp(folder))
        stride, width = _measure(folder, checksum)
    path = folder / "preprocessor_config.json"
    stated = json.loads(path.read_bytes()) if path.exists() else {}
    means, deviations = (
        tuple(np.full(3, stated.get(key) or usual, float).tolist())
        for key, usual in [("image_mean", _IMAGENET_MEANS), ("image_std", _IMAGENET_DEVIATIONS)]
    )
    return Backbone(name, revision, checksum, stride, width, means, deviations)


def _fetch(name: str, revision: str | None, **options: Any) -> Path:
    download = _import("huggingface_hub").snapshot_download
    try:
        return Path(download(name, revision=revision, allow_patterns=_HUB_FILES, **options))
    except Exception as error:  # the client also passes on those of its HTTP library
        raise OSError(
            f"The backbone {name!r} is no folder here, and could not be had from the Hugging Face "
            f"hub. Set backbone to a folder that holds its files. The hub's client says: {error}"
        ) from error


@cache
def _fetch_latest(name: str) -> Path:
    """A refit does not ask the hub again."""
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


@lru_cache(2)
def _load(folder: Path, checksum: str) -> Any:
    torch, transformers = _import("torch"), _import("transformers")
    options = {"trust_remote_code": False, "use_safetensors": True, "local_files_only": True}
    try:
        _refuse_kernels((folder / "config.json").read_bytes())
        with _on_one_thread(torch):  # PyTorch's own threads would hang in a forked child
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
    """These settings can make transformers fetch code, whatever trust_remote_code says."""

    def check(settings: dict[str, Any]) -> dict[str, Any]:
        for key, value in settings.items():
            if ("implementation" in key and "/" in str(value)) or ("quantization" in key and value):
                raise ValueError(f"its {key} may need code from the hub.")
        return settings

    json.loads(configuration, object_hook=check)


@cache
def _measure(folder: Path, checksum: str) -> tuple[int, int]:
    """Return the stride and the number of features."""
    network = _load(folder, checksum)
    try:
        side = MAX_STRIDE - MAX_STRIDE % getattr(network.config, "patch_size", 1)
        n_cells, _, width = _run(network, np.zeros((3, side, side), np.float32)).shape
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The backbone in {folder} gives no grid of features for an image: {error}"
        ) from error
    return side // n_cells, width


def _run(network: Any, pixels: Array) -> Array:
    torch, options = _import("torch"), {}
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        options["interpolate_pos_encoding"] = True
    with _on_one_thread(torch), torch.inference_mode():
        (hidden,) = network(
            pixel_values=torch.from_numpy(pixels)[None], **options
        ).last_hidden_state
    if hidden.ndim == 3:
        return hidden.permute(1, 2, 0).numpy()
    # A transformer's tokens for the whole image come before those of the cells.
    rows, columns = (n // network.config.patch_size for n in pixels.shape[1:])
    return hidden[-rows * columns :].reshape(rows, columns, -1).numpy()


@contextmanager
def _on_one_thread(torch: Any) -> Iterator[None]:
    """The last bits of a sum follow the number of threads, so ours take a window each."""
    global _n_running, _usual_threads
    with _counting:
        if not _n_running:
            _usual_threads = torch.get_num_threads()
        _n_running += 1
        torch.get_num_threads()  # or a new thread would later take the process's number
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _counting:
            _n_running -= 1
            torch.set_num_threads(_usual_threads)
