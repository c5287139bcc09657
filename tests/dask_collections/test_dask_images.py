"""Images that Dask labels chunk by chunk."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import scene, scenes, segmenter

import ndftree

da = pytest.importorskip("dask.array")


@pytest.mark.parametrize(
    ("is_grey", "grid_step", "chunks"), [(False, 1, (60, 75, 1)), (True, 3, 7)]
)
def test_an_image_has_no_seams(is_grey, grid_step, chunks):
    (images, masks), image = scenes(noise=120), scene((190, 230), 7, noise=120)[0]
    if is_grey:
        images, image = [colours[..., 0] for colours in images], image[..., 0]
    model = segmenter(n_stages=2, use_position=True, grid_step=grid_step).fit(images, masks)
    lazy = da.from_array(image, chunks)
    labels = ndftree.dask.predict(model, lazy)
    assert min(labels.numblocks) > 1
    assert_array_equal(labels.compute(), model.predict(image), strict=True)
    assert_array_equal(ndftree.dask.predict_proba(model, lazy), model.predict_proba(image))


def test_a_zarr_image_on_the_cluster(client, tmp_path):
    zarr = pytest.importorskip("zarr")
    image, model = scene((40, 4200))[0], segmenter().fit(*scenes())
    stored = zarr.open(
        tmp_path / "in.zarr", mode="w", shape=image.shape, chunks=(32, 512, 1), dtype="u1"
    )
    stored[:] = image
    assert_array_equal(ndftree.dask.predict(model, stored), model.predict(image))


def test_a_dark_chunk_is_not_taken_for_another_scale(rng):
    mask = np.zeros((128, 128), np.uint8)
    mask[5:30, 5:30] = 1
    image = (rng.normal(100, 15, mask.shape) + 20_000.0 * mask).astype(np.uint16)
    model = segmenter(channels="raw", radius=1).fit(image, mask)
    labels = ndftree.dask.predict(model, da.from_array(image, 64))
    assert_array_equal(labels.compute(scheduler="sync"), model.predict(image))


def test_an_image_on_a_far_smaller_scale_is_refused():
    image, mask = scene()
    model = segmenter(channels="raw", radius=1).fit([image.astype(float)], [mask])
    with pytest.raises(ValueError, match="one intensity scale"):
        ndftree.dask.predict(model, da.from_array(image / 255, 32)).compute(scheduler="sync")
