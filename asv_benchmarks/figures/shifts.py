"""Scores on volumes with another gain or voxel size."""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import tifffile
from benchmarks.volumes import MODELS, REAL, fit, read
from scipy import ndimage

from ndftree.io import read_volume

from ._markdown import print_header, print_row

GAINS = (1, 0.5, 0.7, 1.4, 2)
ZOOMS = (1.5, 2)
N_TESTED = 8


def zoom(array: Any, factor: float, order: int) -> Any:
    return ndimage.zoom(array, factor, order=order, grid_mode=True, mode="nearest")


def through_file(path: Path, volume: Any, spacing: Any, factor: float) -> Any:
    """Return the volume with finer voxels, from a file that states their size."""
    finer = zoom(volume, factor, 1)
    sizes = np.multiply(spacing, volume.shape) / finer.shape
    notes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", sizes.tolist(), strict=True)}
    tifffile.imwrite(path, finer, photometric="minisblack", metadata={"axes": "ZYX", **notes})
    return read_volume(path)


def run(name: str) -> None:
    if name not in REAL:  # a generated volume has no voxel size
        raise click.UsageError(f"NDFTREE_DATA's folder has no volumes/{name}.")
    trained, masks, spacing = read(name, "train", MODELS[0])
    tested, truths, _ = read(name, "test", MODELS[0])
    trained = [volume.astype(np.float32) for volume in trained]
    tested = [volume.astype(np.float32) for volume in tested[:N_TESTED]]
    truths = truths[:N_TESTED]
    print_header("change", "Jaccard, %")
    with tempfile.TemporaryDirectory() as folder:

        def stored(title: str, volumes: Any, factor: float) -> list[Any]:
            return [
                through_file(Path(folder, f"{title}_{number}.ome.tif"), volume, spacing, factor)
                for number, volume in enumerate(volumes)
            ]

        model = fit(stored("train", trained, 1), masks, None)
        for gain in GAINS:
            score = model.score([gain * volume for volume in tested], truths)
            print_row(f"A gain of {gain}", f"{100 * score:.1f}")
        for factor in ZOOMS:
            finer_truths = [zoom(truth, factor, 0) for truth in truths]
            score = model.score(stored(f"finer_{factor}", tested, factor), finer_truths)
            print_row(f"Voxels {factor} times as fine", f"{100 * score:.1f}")
