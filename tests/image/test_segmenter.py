"""Labelling images."""

import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from helpers import on_each_instruction_set
from numpy.testing import assert_allclose, assert_array_equal
from pictures import Lazy, changed, regions, scene, scenes, segmenter
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from ndftree import NeuralDecisionForestSegmenter, compress
from ndftree._image import cascade_of
from ndftree._image._train import _training
from ndftree._image._train._class_counts import count_classes
from ndftree._image._train._copies import measure_jitter
from ndftree._image._train._defaults import choose_class_factors
from ndftree._image._train._training import SegmenterTrainer
from ndftree.inspection import describe
from ndftree.metrics import segmentation_scores


def test_defaults_learn_from_images_of_different_sizes():
    images, masks = zip(*(scene((30 + 9 * i, 70 - 8 * i), i) for i in range(4)), strict=True)
    model = NeuralDecisionForestSegmenter(random_state=0).fit(images, masks)
    tests, truths = zip(scene((50, 41), 8), scene((23, 64), 9), strict=True)
    labels, probabilities = model.predict(tests), model.predict_proba(tests)
    assert isinstance(labels, list)
    assert model.score(tests, truths) == segmentation_scores(truths, labels).jaccard > 0.95
    assert_array_equal(model.predict(tests[1]), labels[1])
    assert_array_equal(probabilities[0].argmax(axis=2), labels[0])
    assert_allclose(probabilities[0].sum(axis=2), 1, atol=1e-6)
    assert (model.n_channels_in_, len(model.channels_)) == (3, 16)
    assert len(model.trees_) == 32


def test_dense_masks_get_two_stages_of_a_few_trees():
    model = NeuralDecisionForestSegmenter(max_pixels=3000, radius=8, random_state=0)
    assert model.fit(*scenes(3, (320, 320))).score(*scene((90, 90), 5)) > 0.95
    assert [len(stage.trees) for stage in cascade_of(model).stages] == [12, 12]


def test_a_few_scribbles_on_one_image():
    image, mask = scene((64, 64))
    strokes = np.full_like(mask, 9)
    strokes[[5, 12, 50, 58], 4:-4] = mask[[5, 12, 50, 58], 4:-4]
    model = NeuralDecisionForestSegmenter(ignore_label=9, random_state=0).fit(image, strokes)
    assert model.score(image, mask) > 0.85
    assert "row" not in model.channels_


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"use_position": True, "channels": "derived"},
        {"n_boxes": None, "channels": "raw", "prior_correction": 1.0},
        {"n_stages": 3, "radius": 25, "use_position": True},
        {"n_stages": 2, "n_boxes": None, "channels": ["gradient:16", "intensity@0", "dx:2@1"]},
        {"grid_step": 2},
        {"grid_step": 5, "n_stages": 2},
    ],
    ids=str,
)
def test_tiles_threads_and_instruction_sets_change_no_bit(setting):
    model = segmenter(min_samples_split=20, n_jobs=1, **setting).fit(*scenes(noise=120))
    image, _ = scene((45, 38), 7, noise=120)
    whole = model.predict_proba(image)
    assert len(np.unique(whole)) > 20
    for tile_size in (7, 16, 37):
        assert_array_equal(model.predict_proba(image, tile_size=tile_size), whole)
        assert_array_equal(model.predict(image, tile_size=tile_size), whole.argmax(axis=2))
    threaded = clone(model).set_params(n_jobs=3).fit(*scenes(noise=120))
    assert_array_equal(pickle.loads(pickle.dumps(threaded)).predict_proba(image), whole)
    for other in on_each_instruction_set(lambda: model.predict_proba(image)):
        assert_array_equal(other, whole)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (17, 9)])
@pytest.mark.parametrize("setting", [{}, {"n_stages": 2, "mirror": True, "grid_step": 4}])
def test_tiny_images(shape, setting):
    image, mask = scene(shape, noise=0)
    model = NeuralDecisionForestSegmenter(min_samples_split=2, leaf_smoothing=0, **setting)
    assert np.mean(model.fit(image, mask).predict(image) == mask) > 0.9


def test_a_coarse_grid_is_exact_at_boundaries_and_on_its_lines():
    model, (image, _) = segmenter().fit(*scenes()), scene((61, 50), 7)
    exact = model.predict_proba(image)
    coarse = model.set_params(grid_step=4).predict_proba(image)
    assert_array_equal(coarse[::4, ::4], exact[::4, ::4])
    assert np.mean(coarse.argmax(axis=2) == exact.argmax(axis=2)) > 0.998
    assert_allclose(coarse.sum(axis=2), 1, atol=1e-6)


def test_a_memory_map_is_labelled_in_bounded_memory(tmp_path):
    model, (image, _) = segmenter(1, channels="raw", n_boxes=2).fit(*scenes()), scene((100, 100))
    np.save(tmp_path / "in.npy", np.tile(image, (15, 15, 1)))
    large = np.load(tmp_path / "in.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.uint8, (1500, 1500))
    tracemalloc.start()
    try:
        assert model.predict(large, out=out, tile_size=75) is out
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 2
    finally:
        tracemalloc.stop()
    assert_array_equal(out[-90:, -90:], model.predict(image)[10:, 10:])


def test_more_images_at_one_pixel_budget_take_no_more_memory():
    def peak(count):
        images, masks = (Lazy(lambda i, k=k: scene((96, 96), i)[k], count) for k in (0, 1))
        tracemalloc.start()
        try:
            segmenter(max_pixels=20_000, n_jobs=1).fit(images, masks)
            assert images.n_loads < count + 60
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) < 1.2 * peak(10)


def test_patches_of_a_large_training_image_give_the_same_features(monkeypatch):
    image, mask = scene((150, 140), noise=80)
    monkeypatch.setattr(_training, "_CELLS_PER_PATCH", 1)
    model = segmenter(1, min_samples_split=2, leaf_smoothing=0, use_position=True)
    assert model.fit(image, mask).score(image, mask) == 1


@pytest.mark.parametrize("n_pixels", [600, 10**6])
@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_class_balance_and_its_correction(n_pixels, balance, share):
    image, mask = np.zeros((100, 100), np.uint8), np.arange(10_000).reshape(100, 100) < 1000
    model = segmenter(class_balance=balance, max_pixels=n_pixels, prior_correction=0).fit(
        image, mask
    )
    assert model.trees_[0].n_node_samples[0] == min(n_pixels, 10_000)
    assert_allclose(model.predict_proba(image)[..., 1], share, rtol=1e-5)
    model.set_params(prior_correction=1.0).fit(image, mask)
    assert_allclose(model.predict_proba(image)[..., 1], 0.1, rtol=1e-5)


def test_mirrored_copies_teach_the_other_direction():
    image = np.zeros((20, 41), np.uint8)
    image[:, 12] = 255
    mask = np.zeros_like(image)
    mask[:, 14] = 1
    settings = {"channels": "raw", "n_boxes": 40, "min_samples_split": 2, "leaf_smoothing": 0}
    plain, both = (
        segmenter(mirror=way, prior_correction=0, **settings).fit(image, mask)
        for way in (False, True)
    )
    assert plain.predict_proba(image)[5, [10, 14], 1].tolist() == [0, 1]
    assert both.predict_proba(image)[5, [10, 14], 1].min() > 0.5


def blobs(seed, cell, noise):
    rng = np.random.default_rng(seed)
    mask = np.kron(rng.integers(2, size=(192 // cell,) * 2), np.ones((cell, cell), int))
    return (mask + noise * rng.normal(size=mask.shape)).astype(np.float32), mask


def test_the_radius_follows_the_size_of_the_structures():
    radii = []
    for cell, noise in ((3, 0.7), (96, 12)):
        images, masks = zip(*(blobs(seed, cell, noise) for seed in range(12)), strict=True)
        radii.append(segmenter(radius="auto", max_pixels=15_000).fit(images, masks).radius_)
    assert radii[0] <= 16 < radii[1]


def test_position_is_used_if_it_helps_on_other_images(rng):
    images = list(rng.integers(256, size=(6, 40, 40), dtype=np.uint8))
    masks = [np.indices((40, 40))[0] < 20] * 6
    model = segmenter(use_position="auto").fit(images, masks)
    assert {"row", "column"} <= set(model.channels_)
    assert model.score(images[0].repeat(2, axis=0), masks[0].repeat(2, axis=0)) > 0.95


@pytest.mark.parametrize("n_images", [1, 6])
def test_a_second_stage_sees_further(n_images):
    images, masks = zip(*(blobs(seed, 48, 2.5) for seed in range(n_images + 2)), strict=True)
    one, two = (
        segmenter(6, n_stages=n, radius=2, channels="raw", max_pixels=30_000, max_depth=5)
        .fit(images[2:], masks[2:])
        .score(images[:2], masks[:2])
        for n in (1, 2)
    )
    assert two > one + 0.03


def test_a_later_stage_learns_from_trees_that_did_not_see_its_pixels(rng):
    # Trees memorise these random labels. Leaked, they would let one split finish stage 2.
    images, masks = rng.random((3, 24, 24, 3)), rng.integers(2, size=(3, 24, 24))
    model = segmenter(n_stages=2, min_samples_split=2, leaf_smoothing=0, max_features=10_000)
    last = model.set_params(topology="threshold").fit(list(images), list(masks)).trees_[-1]
    assert last.n_leaves > 100


@pytest.mark.parametrize("channels", ["raw", "derived"])
@pytest.mark.parametrize(
    ("variant", "n_layers"), [("rf", 0), ("p", 1), ("mlp", 2), ("mlpc", 4), ("mlpc-l1", 4)]
)
def test_the_papers_variants(variant, n_layers, channels):
    model = NeuralDecisionForestSegmenter.from_paper(
        variant, channels=channels, n_estimators=4, max_pixels=3000, random_state=0
    )
    assert (model.radius, model.max_node_samples) == (30, 30_000)
    assert model.l1 == (3 if variant == "mlpc-l1" else 0)
    assert model.fit(*scenes(12)).score(*scenes(2, first=20)) > 0.7
    widths = np.vstack([tree._arrays["network_widths"] for tree in model.trees_])
    assert np.count_nonzero(widths, axis=1).max(initial=0) == n_layers
    assert widths[:, 0].max(initial=0) == (n_layers and 5 * len(model.channels_))


def test_grid_search_over_lists_of_images():
    search = GridSearchCV(segmenter(), {"radius": [0, 3]}, cv=2).fit(*scenes(noise=150))
    assert search.best_score_ > 0.8


def test_ctrl_c_while_reading_leaves_the_earlier_fit():
    images, masks = scenes(30)
    model = segmenter().fit(images[:2], masks[:2])
    before = model.predict_proba(images[0])

    def load(index):
        if index == 20:
            signal.raise_signal(signal.SIGINT)
        return images[index]

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(Lazy(load, 30), masks)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert_array_equal(model.predict_proba(images[0]), before)


def test_progress(capsys):
    segmenter(verbose=1, use_position="auto").fit(*scenes()).predict(scene()[0])
    out, err = capsys.readouterr()
    assert out == ""
    for title in ("Choosing the radius", "Reading images", "Growing trees", "Labelling"):
        assert f"{title}: 100%" in err


@pytest.mark.parametrize(("gains", "expected"), [([1, 1, 1, 1], 0), ([0.4, 0.6, 0.8, 1], 0.25)])
def test_lighting_is_jittered_only_where_it_varies(gains, expected):
    images, masks = scenes()
    images = [(image * gain).astype(np.uint8) for image, gain in zip(images, gains, strict=True)]
    trainer = SegmenterTrainer(images, masks, segmenter(normalize=False).get_params(), 1)
    assert measure_jitter(trainer.training, range(4)) == expected


def test_lighting_jitter_teaches_other_exposures():
    mask = regions()
    image = (np.array([[100, 100, 100], [130, 100, 100], [60, 60, 60]])[mask]).astype(np.uint8)
    plain, jittered = (
        segmenter(8, channels="raw", radius=0, lighting_jitter=jitter).fit(
            [image] * 12, [mask] * 12
        )
        for jitter in (0, 0.1)
    )
    brighter = (image * 1.2).astype(np.uint8)
    assert jittered.score(brighter, mask) > plain.score(brighter, mask) + 0.2
    jittered = pickle.loads(pickle.dumps(jittered))
    assert jittered.lighting_jitter_ == 0.1
    budget = describe(jittered).n_bytes * 0.9
    small = compress(jittered, [image] * 12, [mask] * 12, max_bytes=int(budget), random_state=0)
    assert small.score(brighter, mask) > plain.score(brighter, mask) + 0.2


@pytest.mark.parametrize(("thickness", "step"), [(1, 1), (2, 2), (8, 4)])
def test_the_grid_is_as_coarse_as_the_thinnest_class_allows(thickness, step):
    mask = np.zeros((560, 560), np.uint8)
    mask[:, 300:] = 1
    mask[np.arange(560) % 29 < thickness, :100] = 2
    settings = {"radius": 2, "use_position": False, "channels": "raw", "n_stages": 1}
    model = NeuralDecisionForestSegmenter(2, max_pixels=3000, random_state=0, **settings)
    model.fit(100 * mask, mask)
    assert model.grid_step_ == step
    assert np.mean(model.predict(100 * mask)[mask == 2] == 2) > 0.99
    assert pickle.loads(pickle.dumps(model)).grid_step_ == step
    assert model.set_params(grid_step=3).grid_step_ == 3


def test_the_grid_keeps_a_few_small_spots(rng):
    def spots(count, side):
        mask = np.zeros((side, side), np.uint8)
        for top, left in rng.integers(2, side - 4, (count, 2)):
            mask[top : top + 2, left : left + 2] = 1
        return (150 * mask + rng.integers(40, size=mask.shape)).astype(np.uint8), mask

    model = segmenter(3, radius=4, max_pixels=5000, lighting_jitter=0)
    model.fit(*zip(*(spots(5, 400) for _ in range(3)), strict=True))
    image, mask = spots(60, 200)
    assert model.predict(image)[mask == 1].mean() > 0.95


def test_a_grid_that_is_refined_by_halves_is_close_to_exact_in_any_tiles():
    model = segmenter(n_stages=2, min_samples_split=20).fit(*scenes(noise=60))
    image, _ = scene((62, 51), 7, noise=60)
    exact = model.predict_proba(image)
    model = changed(model, grid_step=4)
    refined = model.predict_proba(image)
    assert_array_equal(refined[::4, ::4], exact[::4, ::4])
    assert 0 < np.abs(refined - exact).mean() < 0.05
    assert np.mean(refined.argmax(axis=2) == exact.argmax(axis=2)) > 0.98
    for tile_size in (7, 22):
        assert_array_equal(model.predict_proba(image, tile_size=tile_size), refined)
        assert_array_equal(model.predict(image, tile_size=tile_size), refined.argmax(axis=2))


def test_frames_may_share_one_buffer_on_any_number_of_threads():
    def decoded(arrays):
        buffer = np.empty_like(arrays[0])
        return Lazy(lambda i: np.copyto(buffer, arrays[i]) or buffer, len(arrays))

    images, masks = zip(*(scene((40, 40), seed) for seed in range(6)), strict=True)
    expected = segmenter(n_jobs=1).fit(images, masks).predict_proba(images)
    model = segmenter(n_jobs=3).fit(decoded(images), decoded(masks))
    assert_array_equal(model.predict_proba(decoded(images)), expected)


def test_prediction_reads_an_image_only_on_the_callers_thread():
    (image, _), readers = scene((60, 60)), set()

    class Reader:
        shape, dtype, ndim = image.shape, image.dtype, image.ndim

        def __getitem__(self, spans):
            readers.add(threading.get_ident())
            return image[spans]

    model = segmenter(n_jobs=3).fit(*scenes())
    assert_array_equal(model.predict(Reader(), tile_size=20), model.predict(image))
    assert readers == {threading.get_ident()}


def test_thick_strokes_are_not_dense_masks():
    mask = np.full((900, 900), 255, np.uint8)
    mask[:, :170], mask[:, 200:370] = 0, 1
    model = segmenter(1, channels="raw", n_boxes=2, max_pixels=1000, ignore_label=255)
    assert model.fit(mask, mask).grid_step_ == 1
    assert model.fit(mask[:, :400], mask[:, :400]).grid_step_ == 4


def test_every_mask_counts_for_the_grid():
    masks = np.zeros((40, 100, 100), np.uint8)
    masks[:, 20:60, 20:70] = 1
    masks[[1, 3, 4, 6]] = np.arange(100) % 6 == 1
    model = segmenter(1, channels="raw", n_boxes=2, max_pixels=1000)
    assert model.fit(list(masks), list(masks)).grid_step_ == 1


def test_rare_classes_are_favoured_more_after_few_images():
    mask = np.zeros((20, 20), np.uint8)
    mask[:2], mask[2, :2] = 1, 2
    few, many = (
        choose_class_factors(
            count_classes([mask] * n, None, None, (64, 64)), segmenter().get_params(), True
        )
        for n in (10, 200)
    )
    assert_allclose(few / many, [(1 + 0.1 / 0.895) ** 0.4, 2**0.4, 2])


@pytest.fixture(scope="module", params=[1, 3])
def on_a_grid(request):
    model = segmenter(n_stages=2, use_position=True, grid_step=request.param)
    return model.fit(*scenes(noise=120))


@pytest.mark.parametrize("region", [np.s_[:, :], np.s_[5:6, -9:], np.s_[20:99, 3:30]])
def test_a_region_is_that_part_of_the_whole_result(region, on_a_grid):
    model = on_a_grid
    image = scene((40, 50), 7, noise=120)[0]
    expected = model.predict_proba(image)[region]
    assert_array_equal(model.predict_proba(image, region=region, tile_size=16), expected)
    out = np.empty(expected.shape[:2], int)
    assert_array_equal(model.predict(image, region=region, out=out), model.predict(image)[region])


@pytest.mark.parametrize("region", [np.s_[:3], np.s_[:, 2], np.s_[::2, :], np.s_[:, :, :], 7])
def test_a_region_must_be_plain_slices(region):
    model = segmenter().fit(*scene())
    with pytest.raises(ValueError, match="region must be 2 slices without steps"):
        model.predict(scene()[0], region=region)
    with pytest.raises(ValueError, match="no pixel in the region"):
        model.predict(scene()[0], region=np.s_[40:, :])
