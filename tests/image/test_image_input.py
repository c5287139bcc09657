"""The kinds of image and mask that users bring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import regions, scene, scenes, segmenter
from PIL import Image
from scipy import ndimage
from sklearn.exceptions import NotFittedError
from sklearn.metrics import confusion_matrix, jaccard_score, recall_score

from ndftree import NeuralDecisionForestSegmenter
from ndftree.metrics import segmentation_scores


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image[..., 0] // 2 + image[..., 2] // 2 - image[..., 1] // 4,
        lambda image: image[..., :2],
        lambda image: np.dstack([image, image[..., :1]]),
        lambda image: np.tile(image, 67)[..., :200].astype(np.uint16) * 16,
        lambda image: (image.astype(np.uint16) + 40_000).astype(">u2"),
        lambda image: image.astype(np.int16) - 1000,
        lambda image: image > 128,
        lambda image: (image / 255).astype(np.float16),
        lambda image: image * 1e-60,
        lambda image: image * 1e60,
        lambda image: image + 1e12,
        lambda image: np.asfortranarray(image),
        Image.fromarray,
    ],
)
def test_any_type_scale_and_number_of_channels(convert):
    images, masks = scenes(5, noise=8)
    images = list(map(convert, images))
    assert segmenter().fit(images[:4], masks[:4]).score(images[4], masks[4]) > 0.9


def test_sixteen_bits_are_kept_whole(rng):
    mask = rng.integers(2, size=(40, 40))
    image = (30_000 + mask).astype(np.uint16)
    image[:4], image[-4:], mask[:4], mask[-4:] = 0, 65535, 9, 9
    model = segmenter(channels="raw", radius=0, ignore_label=9).fit(image, mask)
    assert model.score(image, mask) == 1


def test_hot_pixels_do_not_spoil_the_scale():
    images, masks = scenes(5)
    images = [image / 255 for image in images]
    for image in images:
        image[3, 3] = 1e30
    assert segmenter().fit(images[:4], masks[:4]).score(images[4], masks[4]) > 0.9


@pytest.mark.parametrize(
    "values",
    [[0, 3, 300], [0, 255, 128], [-1, 2**62, 2**62 + 1], [0.0, 1.0, 7.0], [False, True, False]],
)
def test_the_users_labels_come_back(values):
    images, masks = scenes()
    masks = [np.take(values, mask) for mask in masks]
    predicted = segmenter().fit(images, masks).predict(images[0])
    assert predicted.dtype == masks[0].dtype
    assert np.mean(predicted == masks[0]) > 0.98


def test_only_ignore_label_is_ignored_and_an_image_may_be_all_ignored():
    images, masks = scenes()
    masks[0][:] = 1
    assert segmenter(ignore_label=1).fit(images, masks).classes_.tolist() == [0, 2]
    assert segmenter(ignore_label=-1).fit(images, masks).classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="no labelled pixel"):
        segmenter(ignore_label=1).fit(images[0], masks[0])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_pixel_that_is_not_finite_is_refused_by_position(value):
    images, masks = scenes()
    images = [image / 255 for image in images]
    model = segmenter().fit(images, masks)
    images[2][20, 7, 1] = value
    for call in (lambda: model.fit(images, masks), lambda: model.predict(images, tile_size=8)):
        with pytest.raises(ValueError, match=f"Image 2 holds {value} at row 20, column 7"):
            call()


IMAGE, MASK = scene()
OPAQUE = np.dstack([IMAGE, np.full_like(MASK, 255)])


def test_opaque_rgba_is_rgb():
    for fitted in (IMAGE, OPAQUE):
        model = segmenter().fit(fitted, MASK)
        assert_array_equal(model.predict_proba(OPAQUE), model.predict_proba(IMAGE))


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (IMAGE, IMAGE.astype(np.uint16) * 257, "holds uint16, but the model's images hold uint8"),
        (IMAGE, IMAGE / 255, "holds float64, but the model's images hold uint8"),
        (IMAGE / 255, IMAGE * 1.0, "one intensity scale"),
        (IMAGE * 1.0, IMAGE / 255, "one intensity scale"),
        (IMAGE.astype(np.uint16) * 257, IMAGE.astype(np.uint16), "one intensity scale"),
        (IMAGE.astype(np.uint16), IMAGE.astype(np.uint16) * 257, "one intensity scale"),
        (IMAGE, IMAGE[..., 0], r"has 1 channel\(s\), but the model's images have 3"),
        (IMAGE, np.dstack([IMAGE, MASK]), r"has 4 channel\(s\)"),
        (IMAGE, np.moveaxis(IMAGE, 2, 0), "channels go last"),
        (IMAGE, IMAGE[None], "as a list of arrays"),
        (IMAGE, IMAGE[:0], "at least one pixel"),
        (IMAGE, IMAGE * 1j, "real numbers"),
    ],
)
def test_an_image_unlike_the_others_is_named(fitted, given, message):
    model = segmenter(normalize=False).fit(fitted, MASK)
    with pytest.raises(ValueError, match=f"Image 1 .*{message}"):
        model.predict([fitted, given])
    with pytest.raises(ValueError, match=f"Image [0-3] .*{message}"):
        model.fit([fitted, fitted, fitted, given], [MASK] * 4)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (MASK[:30], "Image 1 has 32 rows and 32 columns, but mask 1 has 30 and 32"),
        (IMAGE, "Mask 1 must have one number for each pixel"),
        (np.ma.masked_equal(MASK, 0), "Mask 1 has masked pixels"),
        (MASK / 2, "Mask 1 holds 0.5"),
        (np.arange(1024).reshape(32, 32) // 3, "Mask 1 .* raise max_classes"),
        (ndimage.uniform_filter(MASK * 100, 3), "blended edges"),
    ],
)
def test_bad_masks(mask, message):
    with pytest.raises(ValueError, match=message):
        segmenter().fit([IMAGE, IMAGE], [MASK * 100, mask])


def test_max_classes_lifts_the_limit():
    mask = np.arange(1024).reshape(32, 32) // 8
    assert len(segmenter(max_classes=128).fit(IMAGE, mask).classes_) == 128


def test_bad_arguments():
    model = segmenter()
    with pytest.raises(NotFittedError):
        model.predict(IMAGE)
    with pytest.raises(ValueError, match="images and masks differ: 2 and 1"):
        model.fit([IMAGE, IMAGE], [MASK])
    with pytest.raises(TypeError, match="not generator"):
        model.fit((image for image in [IMAGE]), [MASK])
    with pytest.raises(ValueError, match="'rf', 'p', 'mlp', 'mlpc', 'mlpc-l1'"):
        NeuralDecisionForestSegmenter.from_paper("best")
    for name, problem in [("sobel", "one of intensity"), ("dx:3", "scale"), ("dx@3", "plane")]:
        with pytest.raises(ValueError, match=problem):
            segmenter(channels=[name]).fit(IMAGE, MASK)


@pytest.mark.parametrize("name", sorted(segmenter().get_params()))
def test_a_bad_parameter_is_named(name):
    with pytest.raises(ValueError, match=name):
        segmenter().set_params(**{name: -2.5}).fit(IMAGE, MASK)


def test_bad_outputs_are_refused_before_anything_is_written():
    grey = IMAGE[..., 0].astype(np.uint16)
    model = segmenter().fit(grey, MASK.astype(int) * 150)
    for out, message in [
        (MASK[:3], "shape"),
        (MASK.copy(), "cannot hold"),
        (grey, "would be lost"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(grey, out=out)
    with pytest.raises(ValueError, match="must hold floats"):
        model.predict_proba(grey, out=np.zeros((32, 32, 3), int))


def test_scores_match_scikit_learn(rng):
    masks = [rng.choice([0, 3, 300, 255], shape) for shape in [(9, 14), (20, 5)]]
    said = [np.where(rng.random(m.shape) < 0.6, m % 255 + 255 * (m == 300), 7) for m in masks]
    scores = segmentation_scores(masks, said, ignore_label=255)
    true, predicted = (np.concatenate([m.ravel() for m in part]) for part in (masks, said))
    true, predicted = true[true != 255], predicted[true != 255]
    assert scores.classes.tolist() == [0, 3, 7, 300]
    assert_array_equal(scores.confusion, confusion_matrix(true, predicted))
    recalls, jaccards = (
        score(true, predicted, labels=[0, 3, 300], average=None)
        for score in (recall_score, jaccard_score)
    )
    assert_allclose(scores.accuracy_per_class, np.insert(recalls, 2, np.nan))
    assert_allclose(scores.jaccard_per_class, np.insert(jaccards, 2, np.nan))
    expected = np.mean(true == predicted), recalls.mean(), jaccards.mean()
    assert_allclose([scores.global_accuracy, scores.class_average, scores.jaccard], expected)


def test_scores_refuse_what_cannot_be_compared():
    with pytest.raises(
        ValueError, match=r"Mask 0 has shape \(32, 32\), but its prediction \(9, 9\)"
    ):
        segmentation_scores(MASK, regions((9, 9)))
    with pytest.raises(ValueError, match="every pixel"):
        segmentation_scores(MASK * 0, MASK, ignore_label=0)
    with pytest.raises(ValueError, match="ignore_label must be"):
        segmentation_scores(MASK, MASK, ignore_label="0")


def test_the_scale_check_sees_past_a_dark_background_and_allows_empty_frames(rng):
    spots = (np.indices((32, 32)).max(axis=0) < 8).astype(int)
    image = 200 * spots + rng.uniform(1, 5, spots.shape)
    for fitted, given in [(image, image / 255), (image / 255, image)]:
        assert_array_equal(segmenter().fit(fitted, spots).predict(given), spots)
        model = segmenter(normalize=False).fit(fitted, spots)
        with pytest.raises(ValueError, match="check_scale=False"):
            model.predict(given)
        assert model.set_params(check_scale=False).predict(given).shape == (32, 32)
    model = segmenter().fit((image * 200).astype(np.uint16), spots)
    assert not model.predict(rng.integers(90, 120, (32, 32), np.uint16)).any()


def test_unlike_scales_and_rows_of_no_data_do_not_drown_a_channel(rng):
    mask = rng.integers(2, size=(32, 32))
    image = rng.normal([0, 2e4, 0], [0.02, 5e3, 1], (32, 32, 3)) + mask[..., None] * [0.5, 0, 0]
    image[0], mask[0] = -9999, 9
    model = segmenter(channels="raw", radius=0, ignore_label=9)
    assert model.fit(image, mask).score(image, mask) == 1


def relief(seed, marker, share, dtype):
    """A raster whose classes differ only in their roughness, with no data in its top rows."""
    mask, rng = regions((64, 64), seed) % 2, np.random.default_rng(seed)
    image, n_rows = rng.normal(200, 3 + 6.0 * mask).astype(dtype), round(64 * share)
    image[:n_rows], mask[:n_rows] = marker, 9
    return image, mask


@pytest.mark.parametrize(
    ("marker", "share", "dtype"),
    [
        (-9999, 0.08, np.float32),
        (-3.4e38, 0.08, np.float32),
        (-3.4e38, 0.6, np.float32),
        (9.97e36, 0.3, np.float64),
        (-32768, 0.3, np.int16),
        (65535, 0.08, np.uint16),
    ],
)
def test_markers_of_no_data_are_not_another_scale(marker, share, dtype):
    images, masks = zip(*(relief(seed, marker, share, dtype) for seed in range(3)), strict=True)
    clean, empty = (relief(3, marker, share, dtype) for share in (0, 1))
    model = segmenter(ignore_label=9).fit([*images[:2], empty[0]], [*masks[:2], empty[1]])
    assert model.score(images[2], masks[2]) > 0.8
    assert model.score(*clean) > 0.8
    assert segmenter(ignore_label=9).fit(*clean).predict(images[2]).shape == (64, 64)
    model.set_params(normalize=False).fit(images, masks)
    with pytest.raises(ValueError, match="one intensity scale"):
        model.predict(np.where(masks[2] == 9, marker, clean[0] * 100).astype(dtype))


def test_strokes_without_an_ignored_label_are_refused():
    image, truth = scene((100, 100))
    strokes, spots = np.zeros_like(truth), np.zeros_like(truth)
    strokes[10:12, 20:70], strokes[90:92, 20:70] = 1, 2
    spots[10:20, 10:20], spots[80:90, 80:90] = 1, 2
    with pytest.raises(ValueError, match=r"0 mean\? .* 98% .* ignore_label=0.* max_classes=3"):
        segmenter().fit(image, strokes)
    assert segmenter(ignore_label=0).fit(image, strokes).classes_.tolist() == [1, 2]
    assert segmenter(max_classes=3).fit(image, strokes).classes_.tolist() == [0, 1, 2]
    assert segmenter().fit(image, spots).classes_.tolist() == [0, 1, 2]
    assert segmenter().fit(image, strokes > 0).classes_.tolist() == [False, True]


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("ndim", [2, 3])
def test_dense_masks_of_thin_things_are_not_strokes(width, noise, ndim, rng):
    mask = np.zeros((5, 80, 80)[-ndim:], np.uint8)
    plane = mask[2] if ndim == 3 else mask
    plane[20 : 20 + width, 5:75], plane[30:75, 50 : 50 + width] = 1, 2
    image = rng.normal(np.array([0, 1, -1])[mask], noise)
    assert segmenter(spatial_ndim=ndim).fit(image, mask).classes_.tolist() == [0, 1, 2]
    # The same shapes are strokes if one of them marks more of what lies around it.
    with pytest.raises(ValueError, match="What does the label 0 mean"):
        segmenter(spatial_ndim=ndim).fit(image + (mask == 2), mask)


def test_rgb_that_is_all_grey_suits_a_grey_model():
    grey = scene((130, 130))[0][..., 0]
    model, rgb = segmenter().fit(IMAGE[..., 0], MASK), np.dstack([grey] * 3)
    assert_array_equal(model.predict_proba(rgb), model.predict_proba(grey))
    rgb[1, 1, 2] ^= 1
    for image in (rgb, IMAGE):
        with pytest.raises(ValueError, match="has 3 channel"):
            model.predict(image)


def test_a_palette_photo_is_read_by_its_colours():
    assert segmenter().fit(IMAGE, MASK).score(Image.fromarray(IMAGE).quantize(64), MASK) > 0.9


def test_an_output_may_not_be_another_input():
    first, second = IMAGE[..., 0].copy(), IMAGE[..., 1].copy()
    with pytest.raises(ValueError, match="would be lost"):
        segmenter().fit(first, MASK).predict([first, second], out=[second, first])
    assert_array_equal(second, IMAGE[..., 1])
