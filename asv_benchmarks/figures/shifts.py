"""Print the documentation's table of scores on volumes with another gain or voxel size.

Usage: NDFTREE_DATA=folder python compare_shifts.py [NAME]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from benchmarks.volumes import MODELS, fit, read
from scipy import ndimage

from ndftree.io import read_volume

GAINS, ZOOMS = (1, 0.5, 0.7, 1.4, 2), (1.5, 2)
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


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else "hippocampus"
    volumes, masks, spacing = read(name, "train", MODELS[0])
    tested, truths, _ = read(name, "test", MODELS[0])
    tested, truths = [each.astype(np.float32) for each in tested[:N_TESTED]], truths[:N_TESTED]
    print("| change | Jaccard, % |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:

        def stored(title: str, each: Any, factor: float) -> list[Any]:
            paths = (Path(folder, f"{title}_{number}.ome.tif") for number in range(len(each)))
            return [through_file(p, v, spacing, factor) for p, v in zip(paths, each, strict=True)]

        model = fit(stored("train", [each.astype(np.float32) for each in volumes], 1), masks, None)
        for gain in GAINS:
            score = model.score([gain * volume for volume in tested], truths)
            print(f"| A gain of {gain} | {100 * score:.1f} |", flush=True)
        for factor in ZOOMS:
            finer_truths = [zoom(truth, factor, 0) for truth in truths]
            score = model.score(stored(f"finer_{factor}", tested, factor), finer_truths)
            print(f"| Voxels {factor} times as fine | {100 * score:.1f} |", flush=True)


if __name__ == "__main__":
    main()
