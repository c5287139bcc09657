"""Numbered objects, from strokes and from numbered masks, and the labels beside strokes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import ndftree
from ndftree import NeuralDecisionForestSegmenter
from ndftree._image._input._spacing import Spacing
from ndftree._image._objects import _finding, _numbering
from ndftree._image._objects._borders import as_border_masks
from ndftree._image._train import _training
from ndftree.metrics import object_scores

UNLABELLED = 255


def balls(shape, radius, seed, stretch=1):
    """Return numbered balls, of which half touch another. The first axis has longer steps."""
    rng, places = np.random.default_rng(seed), np.moveaxis(np.indices(shape, float), 0, -1)
    places[..., 0] *= stretch
    centres = []
    for centre in rng.random((200, len(shape))) * places.reshape(-1, len(shape))[-1]:
        direction = rng.normal(size=len(shape))
        pair = [centre, centre + 1.8 * radius * direction / np.linalg.norm(direction)]
        new = pair[: rng.integers(1, 3)]
        is_within = all(
            (radius < at).all() and (at < places.max(axis=tuple(range(len(shape)))) - radius).all()
            for at in new
        )
        if is_within and all(np.linalg.norm(a - b) > 2.6 * radius for a in new for b in centres):
            centres += new
    distances = np.linalg.norm(places[..., None, :] - np.array(centres), axis=-1)
    return np.where(distances.min(axis=-1) < radius, distances.argmin(axis=-1) + 1, 0)


def lines(seed, side=160, width=2.5):
    """Return a tree of slanting lines."""
    rng, is_centre = np.random.default_rng(seed), np.zeros((side, side), bool)
    starts = [np.array([side / 2, side / 2])]
    for angle in rng.uniform(0, 2 * np.pi, 9):
        steps = np.arange(0, side / 2, 0.5)[:, None] * [np.sin(angle), np.cos(angle)]
        path = (starts[rng.integers(len(starts))] + steps).clip(0, side - 1)
        is_centre[*path.round().astype(int).T] = True
        starts.append(path[len(path) // 2])
    return ndimage.distance_transform_edt(~is_centre) <= width / 2


def photograph(truth, seed=0, noise=0.1):
    blurred = ndimage.gaussian_filter((truth > 0) * 1.0, 0.8)
    return blurred + np.random.default_rng(seed).normal(0, noise, truth.shape)


def careful_strokes(truth, distance=5):
    """Paint every few rows, but nothing beside the objects."""
    is_far = ndimage.distance_transform_edt(truth == 0) > distance
    strokes = np.where(truth > 0, 1, np.where(is_far, 0, UNLABELLED))
    return np.where(np.indices(truth.shape)[-2] % 12 < 2, strokes, UNLABELLED).astype(np.uint8)


def segmenter(**parameters):
    options = {"ignore_label": UNLABELLED, "n_estimators": 8, "random_state": 0}
    return NeuralDecisionForestSegmenter(**options | parameters)


def number(is_in, sizes=None, places=(1,)):
    chances = np.stack([1 - is_in, is_in], axis=-1).astype(np.float32)
    out, spacing = np.full(is_in.shape, -7, np.int32), Spacing(sizes or (1.0,) * is_in.ndim)
    _numbering.Numberer(chances, spacing, 2).number(places, out)
    return out


@pytest.fixture(scope="module")
def painted():
    truth = balls((150, 150), 8, 0)
    return segmenter().fit(photograph(truth), careful_strokes(truth))


@pytest.mark.parametrize(
    ("shape", "radius", "stretch"), [((90, 90), 6, 1), ((330, 330), 30, 1), ((25, 80, 80), 8, 2)]
)
def test_touching_balls_are_parted_at_any_scale(shape, radius, stretch):
    truth = balls(shape, radius, 1, stretch)
    assert ndimage.label(truth)[1] < truth.max()
    found = number((truth > 0) * 1.0, (stretch, *[1.0] * (len(shape) - 1)))
    assert object_scores(truth, found, spatial_ndim=len(shape)).f1 == 1
    assert np.unique(found).tolist() == list(range(truth.max() + 1))


def test_one_large_object_does_not_make_specks_of_the_others():
    truth = balls((150, 150), 6, 0)
    found = number(np.hstack([truth > 0, np.pad(np.ones((130, 130)), 10)]))
    assert found.max() == truth.max() + 1


def test_the_gaps_in_a_crowded_field_stay_open():
    offsets = np.indices((200, 200)) % 20 - 9.5
    assert number((np.hypot(*offsets) < 10.5) * 1.0).max() == 100


@pytest.mark.parametrize("radius", [20, 25, 35])
def test_the_middle_of_a_wide_object_is_no_flank(radius):
    truth = balls((320, 320), radius, 0)
    strokes = np.where(np.indices(truth.shape)[0] % 40 < 2, truth > 0, UNLABELLED)
    model = segmenter().fit(photograph(truth), strokes)
    assert np.mean(model.predict(photograph(truth, 1)) == (truth > 0)) > 0.98


def test_one_class_and_booleans_are_refused():
    truth = balls((60, 60), 8, 1)
    model = segmenter().fit(photograph(truth), np.where(truth > 0, 1, UNLABELLED))
    with pytest.raises(ValueError, match="Mark some background too"):
        model.predict_objects(photograph(truth))
    with pytest.raises(ValueError, match="booleans would make them all one"):
        object_scores(truth > 0, truth)


def test_a_doubtful_hole_does_not_cut_an_object_up():
    chances = np.pad(np.ones((20, 30)), 5)
    chances[11:19, 17:23] = 0.3
    assert_array_equal(number(chances), chances > 0)


def test_specks_and_doubtful_blots_are_dropped():
    chances = np.zeros((80, 80))
    chances[5:25, 5:25], chances[40:60, 40:60], chances[70:74, 5:9] = 1, 0.55, 1
    assert_array_equal(number(chances) > 0, np.pad(np.ones((20, 20)), [(5, 55), (5, 55)]))


@pytest.mark.parametrize("width", [1, 3, 7])
def test_a_slanting_tree_is_one_object(width):
    tree = lines(0, 160 + 20 * width, width)
    assert_array_equal(number(tree * 1.0), tree)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_an_even_image_has_none_or_one(value):
    assert_array_equal(number(np.full((9, 9), value)), np.full((9, 9), value))


@pytest.mark.parametrize("truth", [balls((200, 190), 9, 2), lines(1), balls((70, 70, 70), 7, 3)])
def test_blocks_give_the_objects_of_the_whole_image(truth, monkeypatch):
    chances = photograph(truth).clip(0, 1)
    whole = number(chances)
    monkeypatch.setattr(_numbering, "_PIXELS_PER_BLOCK", 30**truth.ndim)
    assert_array_equal(number(chances), whole)


def test_strokes_give_the_objects_of_a_new_image(painted):
    truth = balls((150, 170), 8, 1)
    found = painted.predict_objects(photograph(truth, 1), label=1)
    assert object_scores(truth, found).f1 > 0.97
    assert_array_equal(painted.predict_objects([photograph(truth, 1)])[0], found)


def test_tiles_and_files_change_nothing(painted, monkeypatch, tmp_path):
    image = photograph(balls((150, 170), 8, 1))
    whole = painted.predict_objects(image)
    monkeypatch.setattr(_finding, "_MOST_CELLS_IN_MEMORY", 0)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.uint32, image.shape)
    assert painted.predict_objects(image, out=out, tile_size=37) is out
    assert_array_equal(out, whole)


@pytest.mark.parametrize(("background", "label"), [(1, 0), (7, 3)])
def test_the_background_is_found_whatever_its_label(background, label):
    truth = balls((120, 120), 8, 0)
    strokes = np.choose(careful_strokes(truth).clip(max=2), [background, label, UNLABELLED])
    model = segmenter().fit(photograph(truth), strokes)
    assert model.background_ == background
    assert object_scores(truth, model.predict_objects(photograph(truth, 1))).f1 > 0.95


@pytest.mark.parametrize("shape", [(90, 90), (30, 40, 40)])
def test_the_background_of_full_masks_may_be_the_rarer_class(shape):
    is_wall = (np.indices(shape) % 15 < 2).any(axis=0)
    mask = np.where(is_wall, 5, 3)
    model = segmenter(spatial_ndim=len(shape), n_estimators=2).fit(photograph(~is_wall), mask)
    assert model.background_ == 5


def test_an_image_that_one_object_fills_keeps_the_background(painted):
    truth = (np.hypot(*np.indices((60, 60)) - 30) < 32).astype(int)
    image = photograph(truth)
    assert_array_equal(painted.predict_objects(image), painted.predict_objects(image, 1))
    assert painted.predict_objects(image)[30, 30] > 0


def test_bad_arguments_are_refused(painted):
    image = photograph(balls((60, 60), 8, 1))
    with pytest.raises(ValueError, match=r"label must be one of \[0, 1\], but it is 2"):
        painted.predict_objects(image, 2)
    with pytest.raises(ValueError, match="out holds uint8, which cannot hold"):
        painted.predict_objects(image, out=np.empty(image.shape, np.uint8))


def test_thin_lines_keep_their_width_though_nothing_beside_them_is_painted(monkeypatch):
    truth, new = lines(0), lines(1)

    def widening():
        model = segmenter().fit(photograph(truth, 0, 0.15), careful_strokes(truth))
        return model.predict(photograph(new, 1, 0.15)).sum() / new.sum()

    assert 0.85 < widening() < 1.25
    monkeypatch.setattr(_training, "with_flanks", lambda training, *_: training)
    assert widening() > 1.35


def test_lookalikes_beside_a_class_do_not_join_it():
    truth, others = lines(0), lines(2) | lines(3)
    strokes = careful_strokes(truth)
    strokes[others & ~truth & (np.indices(truth.shape)[0] % 12 == 0)] = 0
    image, parameters = photograph(truth | others), segmenter().get_params()
    training = _training.SegmenterTrainer([image], [strokes], parameters, 1).training
    amended = training.load(0)[1][:, :]
    assert np.unique(amended[amended != strokes]).tolist() == [0]


def test_a_users_labels_are_never_overruled_or_changed():
    truth = lines(0)
    strokes = careful_strokes(truth)
    strokes[ndimage.binary_dilation(truth) & ~truth & (np.indices(truth.shape)[0] % 12 == 0)] = 1
    given, parameters = strokes.copy(), segmenter().get_params()
    training = _training.SegmenterTrainer([photograph(truth)], [given], parameters, 1).training
    amended = training.load(0)[1][:, :]
    assert_array_equal(amended[strokes != UNLABELLED], strokes[strokes != UNLABELLED])
    assert_array_equal(given, strokes)
    is_added = amended != strokes
    assert is_added.sum() > 1000
    assert np.mean(amended[is_added] == truth[is_added]) > 0.97


def test_borders_part_the_cores_and_spare_the_edge_of_the_image():
    mask = np.zeros((12, 30), np.uint16)
    mask[:8, 2:12], mask[:8, 12:22], mask[10:, 25:] = 900, 4, UNLABELLED
    classes = as_border_masks([mask], UNLABELLED, Spacing((1.0, 1.0)))[0]
    assert ndimage.label(classes == 1)[1] == 2
    assert classes[0, 7] == 1
    assert_array_equal(classes == 0, mask == 0)
    assert_array_equal(classes == UNLABELLED, mask == UNLABELLED)


@pytest.mark.parametrize("shape", [(150, 150), (40, 44, 44)])
def test_numbered_masks_teach_borders(shape):
    truth, new = balls(shape, 7, 0), balls(shape, 7, 1)
    model = segmenter(instances=True, spatial_ndim=len(shape), radius=8, ignore_label=None)
    model = pickle.loads(pickle.dumps(model.fit(photograph(truth), 1000 * truth)))
    assert model.classes_.tolist() == [0, 1, 2, 3]
    found = model.predict_objects(photograph(new, 1))
    f1 = object_scores(new, found, spatial_ndim=len(shape)).f1
    assert model.score(photograph(new, 1), new) == f1 > 0.95
    with pytest.raises(ValueError, match="one kind of object, so give no label"):
        model.predict_objects(photograph(new), 1)


def test_objects_too_small_for_a_middle_layer_are_learned():
    rows, columns = np.indices((64, 64))
    truth = np.where(
        (rows % 8 // 3 == 1) & (columns % 8 // 3 == 1), rows // 8 * 8 + columns // 8 + 1, 0
    )
    model = segmenter(instances=True, radius=3).fit(photograph(truth), truth)
    assert model.classes_.tolist() == [0, 1, 2]
    assert pickle.loads(pickle.dumps(model)).score(photograph(truth, 1), truth) > 0.95


def test_a_model_of_instances_is_compressed():
    truth, new = balls((120, 120), 7, 0), balls((120, 120), 7, 1)
    model = segmenter(instances=True, radius=8).fit(photograph(truth), truth)
    small = ndftree.compress(model, photograph(truth), truth, max_bytes=9000, random_state=0)
    assert small.score(photograph(new, 1), new) > 0.9


@pytest.mark.parametrize(
    ("parameters", "factor", "message"),
    [
        ({"ignore_label": 0}, 1, "ignore_label cannot be 0"),
        ({}, 0, "need a background of 0, and numbered objects"),
        ({}, 0.5, "labels must be whole numbers"),
    ],
)
def test_bad_numbered_masks_are_refused(parameters, factor, message):
    truth = balls((60, 60), 7, 0)
    with pytest.raises(ValueError, match=message):
        segmenter(instances=True, **parameters).fit(photograph(truth), truth * factor)
