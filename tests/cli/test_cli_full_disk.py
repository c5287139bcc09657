"""A disk that fills while a result is written."""

from contextlib import contextmanager

import numpy as np
import pytest
from files import run
from helpers import needs_linux
from pictures import scenes, segmenter

import ndftree
from ndftree.io._volumes._numpy import Scratch
from ndftree.io._volumes._opening import open_stack

resource = pytest.importorskip("resource")
IMAGES, MASKS = scenes(1, (48, 64), noise=10)
VOLUME = np.stack([IMAGES[0][..., 0]] * 6)


@contextmanager
def files_limited_to(n_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@needs_linux
def test_a_mapped_file_has_all_its_room_beforehand(tmp_path):
    path = tmp_path / "a.npy"
    Scratch.keep_or_create(path, (300, 1001), np.float32)
    assert 512 * path.stat().st_blocks >= path.stat().st_size > 300 * 1001 * 4
    assert np.load(path).shape == (300, 1001)


@pytest.mark.parametrize(
    ("data", "options", "room", "name"),
    [
        (VOLUME, [], 1000, "out/a.npy"),
        (VOLUME, ["--proba"], 30_000, "out/a.npy"),
        (IMAGES[0], [], 1000, "out/a.npy"),
        (IMAGES[0], ["--proba"], 10_000, "out/probabilities/a.npy"),
    ],
)
def test_the_error_names_the_file_and_nothing_is_left(
    tmp_path, monkeypatch, data, options, room, name
):
    monkeypatch.chdir(tmp_path)
    is_volume = data is VOLUME
    masks = np.stack([MASKS[0]] * 6) if is_volume else MASKS[0]
    ndftree.save(segmenter(spatial_ndim=2 + is_volume).fit(data, masks), "m.ndf")
    np.save("a.npy", data)
    with files_limited_to(room):
        result = run("predict", "m.ndf", "a.npy", "-o", "out", "-q", *options)
    assert result.status == 1
    assert f"Error: {name}: " in result.err
    assert not [path for path in tmp_path.glob("out/**/*") if path.is_file()]


@pytest.mark.parametrize("room", [0, 3000, 60_000])
def test_hdf5_survives_a_failed_write(tmp_path, room):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file["scan"] = VOLUME
    stack = open_stack(tmp_path / "a.h5", 10**6).name_axes(3)
    result = np.random.default_rng(0).random((1, *VOLUME.shape, 2), np.float32)
    with files_limited_to(room), pytest.raises(OSError, match=r"b\.h5"):
        stack.write(tmp_path / "b.h5", result)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
