"""Labels a large Zarr volume with `ndftree predict`, under a cap on memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from benchmarks.image_data import IGNORED
from benchmarks.peers import THREADS
from benchmarks.volumes import draw_cells, fit

import ndftree
from ndftree._utils._windows import tiles
from ndftree.io import read_volume

PERIOD = 128


def run(blocks: int, cap: float, dense: bool, grid_step: str) -> None:
    volume, mask = draw_cells(PERIOD, 0)
    strokes = np.full_like(mask, IGNORED)
    strokes[32::32, ::4] = mask[32::32, ::4]
    model = fit([volume], [mask if dense else strokes], None)
    volume, mask = draw_cells(PERIOD, 1)

    def limit_memory() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap * 1e9),) * 2)

    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), (blocks * PERIOD,) * 3
        ndftree.save(model, folder / "model.ndf")
        large = zarr.create_array(folder / "in.zarr", shape=shape, dtype="u1", chunks=volume.shape)
        for block in tiles(shape, volume.shape):
            large[block.slices] = volume
        words = f"predict model.ndf in.zarr -o out --jobs {THREADS} --set grid_step={grid_step}"
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "ndftree", *words.split()], cwd=folder, preexec_fn=limit_memory
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("The prediction failed.")
        seconds = time.perf_counter() - start
        labels = read_volume(folder / "out/in.zarr")
        right = np.mean([np.mean(labels[at.slices] == mask) for at in tiles(shape, mask.shape)])
    print(
        f"{shape[0]} voxels a side, {len(model.trees_)} trees, radius {model.radius_}: "
        f"{seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at most, {right:.1%} right"
    )
