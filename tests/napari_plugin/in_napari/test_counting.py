"""Counting objects, and labelling a folder."""

import csv

import numpy as np
import pytest
import tifffile
from imageio.v3 import imread
from scipy import ndimage
from user import TRUTH, in_window, noisy, wait_until

import ndftree
from ndftree import NeuralDecisionForestSegmenter as Segmenter

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari


def discs(n_discs):
    """Return labels with a row of discs of 2 on 1. The first is cut by the edge."""
    rows, columns = np.indices((48, 128))
    centres = 4 + 26 * np.arange(n_discs)[:, None, None]
    return 1 + (np.hypot(rows - 24, columns - centres) < 8).any(axis=0)


def paint_discs(user, *index):
    strokes = user.new_strokes()
    labels = np.zeros_like(strokes.data)
    labels[index][[6, 24, 28, 42]] = discs(3)[[6, 24, 28, 42]]
    strokes.data = labels
    return strokes


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@in_window
def test_objects_follow_the_strokes_and_their_table_is_saved(user, viewer, tmp_path):
    image = viewer.add_image(noisy(discs(3)), scale=(0.5, 0.5), units=("um", "um"))
    strokes = paint_discs(user)
    user.name_class(2, "=nucleus")
    user.choose(user.panel.counted, "=nucleus")
    objects = viewer.layers["objects"]
    np.testing.assert_array_equal(objects.data, user.model.predict_objects(image.data, 2))
    assert not objects.editable
    assert user.panel.count.value == "=nucleus: 3 objects, 1 at the edge"
    areas = np.bincount(objects.data.ravel())[1:] / 4
    assert list(map(float, user.panel.table["area"])) == areas.tolist()
    user.click("Save table…", tmp_path / "t.csv")
    rows = read_rows(tmp_path / "t.csv")
    assert [(row["class"], float(row["area"])) for row in rows] == [("'=nucleus", a) for a in areas]

    user.panel.pause.value = True
    strokes.data = np.array([0, 2, 1], np.uint8)[strokes.data]
    user.wait()
    assert user.panel.count.value == "=nucleus: not counted yet"
    assert not user.panel.buttons["Save table…"].enabled
    user.panel.pause.value = False
    user.wait()
    assert objects.data[2, 100]
    assert not objects.data[24, 30]
    user.choose(user.panel.counted, "nothing")
    assert ("objects" not in viewer.layers, user.panel.count.value) == (True, "")


def test_a_model_of_numbered_objects_counts_in_a_volume(user, viewer, tmp_path):
    inside = np.stack([discs(3) == 2] * 6)
    pixels, numbered = noisy(1 + inside), ndimage.label(inside)[0]
    model = Segmenter(4, spatial_ndim=3, radius=2, instances=True, random_state=0)
    ndftree.save(model.fit(pixels, numbered), tmp_path / "m.ndf")
    viewer.add_image(pixels)
    user.click("Open model…", tmp_path / "m.ndf")
    user.choose(user.panel.counted, "objects")
    np.testing.assert_array_equal(viewer.layers["objects"].data, model.predict_objects(pixels))
    assert user.panel.table["unit"] == ["pixel"] * 3


def test_a_series_is_counted_frame_by_frame(user, viewer, tmp_path):
    counts = [3, 0, 5]
    viewer.add_image(noisy(np.stack(list(map(discs, counts)))), axis_labels=("t", "y", "x"))
    paint_discs(user, 0)
    user.choose(user.panel.counted, "2")
    for frame, count in enumerate(counts):
        viewer.dims.set_current_step(0, frame)
        user.wait()
        assert user.panel.count.value.startswith(f"2, frame {frame}: {count} objects")
        assert user.panel.table.shape[0] == viewer.layers["objects"].data[frame].max() == count
    user.click("Save table…", tmp_path / "t.csv")
    assert [row["frame"] for row in read_rows(tmp_path / "t.csv")] == list("00022222")


def test_a_folder_is_labelled_into_a_new_one_past_an_unreadable_image(user, viewer, tmp_path):
    (images := tmp_path / "day").mkdir()
    for name, count in [("a", 4), ("c", 2)]:
        tifffile.imwrite(images / f"{name}.tif", noisy(discs(count)))
    (images / "b.tif").write_text("no image")
    (mine := tmp_path / "day_labels").mkdir()
    (mine / "a.tif").write_text("mine")
    viewer.add_image(noisy(discs(3)))
    assert not user.panel.buttons["Label a folder…"].enabled
    paint_discs(user)
    user.name_class(2, "nucleus")
    user.choose(user.panel.counted, "nucleus")
    user.choose(user.panel.probability, "nucleus")
    user.start_folder(images, tmp_path)
    wait_until(lambda: user.panel.progress.native.maximum() == 3)
    assert not user.panel.buttons["Label a folder…"].enabled

    results = tmp_path / "day_labels_2"
    assert str(images / "b.tif") in user.folder_error
    assert len(user.folder_error.splitlines()) == 1
    assert f"Labelled 2 of 3 images. See {results}." == user.panel.folder_status.value
    assert user.panel.progress.native.value() == 2
    assert [path.read_text() for path in mine.iterdir()] == ["mine"]
    assert np.load(results / "probabilities" / "c.npy").shape == (48, 128, 2)
    (mask,) = results.glob("c.*")
    np.testing.assert_array_equal(imread(mask), user.model.predict(noisy(discs(2))))
    assert [row["class"] for row in read_rows(results / "objects" / "a.csv")] == ["nucleus"] * 4
    summary = [(row["count"], row["background"]) for row in read_rows(results / "summary.csv")]
    assert summary == [("4", ""), ("", ""), ("2", "")]  # the background was not guessed


def test_a_folder_of_plain_stacks_is_read_as_the_painted_series(user, viewer, tmp_path):
    pixels = noisy(np.stack([TRUTH, 3 - TRUTH] * 3))
    (images := tmp_path / "day").mkdir()
    tifffile.imwrite(images / "a.tif", pixels)
    viewer.add_image(pixels)
    user.say_first_axis("time")
    user.paint_both(0)
    user.start_folder(images, tmp_path)
    assert user.folder_error == ""
    (mask,) = (tmp_path / "day_labels").glob("a.*")
    np.testing.assert_array_equal(tifffile.imread(mask), user.prediction)


def test_labelling_a_folder_stops_and_names_what_is_wrong(user, viewer, tmp_path):
    (images := tmp_path / "day").mkdir()
    viewer.add_image(noisy())
    user.paint_both()
    user.start_folder(images, tmp_path)
    assert f"{images} holds no image" in user.folder_error
    assert list(tmp_path.iterdir()) == [images]
    tifffile.imwrite(images / "a.tif", noisy())
    user.start_folder(images, images / "a.tif")
    assert "a.tif" in user.folder_error
    user.start_folder(images, tmp_path)
    user.panel.buttons["Stop labelling"].native.click()
    assert user.folder_error == ""
    assert "Stopped after 0 of 1 images" in user.panel.folder_status.value
