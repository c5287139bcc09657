"""The classes' names and probabilities, and the pause."""

import json

import numpy as np
import pytest
import tifffile
from user import TRUTH, in_window, noisy

from ndftree._cli import main
from ndftree._napari._archive import read_records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari


def test_a_class_has_a_brush_and_a_name_that_is_kept_with_the_strokes(user, viewer, tmp_path):
    viewer.add_image(noisy())
    assert user.names == {1: "", 2: ""}
    user.panel.classes.rows[2][0].native.click()
    brush = viewer.layers.selection.active
    assert (brush.selected_label, brush.mode) == (2, "paint")
    user.paint_both()
    user.name_class(1, " dark  side ")
    user.name_class(2, "<b>bright")
    named = {1: "dark side", 2: "<b>bright", 3: ""}
    assert user.names == named
    user.name_class(3, "dark side")
    assert user.error == "Label 1 is already called 'dark side'."
    user.name_class(3, "2")
    assert "another's number" in user.error
    user.click("Save strokes…", tmp_path / "s.npz")
    user.close_panel()
    user.open_panel()
    assert user.names == named

    for way in ("Restore strokes", "Open strokes…"):
        user.restart()
        viewer.add_image(noisy())
        assert user.names == {1: "", 2: ""}
        user.click(way, tmp_path / "s.npz")
        assert (user.names, user.error) == (named, "")

    user.restart()
    viewer.add_image(noisy())
    user.name_class(1, "cell")
    user.click("Open strokes…", tmp_path / "s.npz")
    assert "call label 1 'dark side'" in user.error
    assert user.names == named | {1: "cell"}


def test_a_model_keeps_its_names_for_the_command_line(user, viewer, tmp_path, fits, capsys):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    user.wait()
    n_fits = len(fits)
    user.name_class(2, "nucleus")
    assert len(fits) == n_fits
    user.click("Save model…", model := tmp_path / "m.ndf")
    tifffile.imwrite(tmp_path / "a.tif", noisy())
    tifffile.imwrite(tmp_path / "mask.tif", TRUTH.astype(np.uint8))
    files = [str(model), str(tmp_path / "a.tif"), "--masks", str(tmp_path / "mask.tif")]
    assert main(["score", *files, "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["classes"]) == ["1", "nucleus"]

    # Its names hold only while it predicts, since the strokes' labels may mean other things.
    user.name_class(2, "cell")
    user.click("Open model…", model)
    assert user.names[2] == "nucleus"
    strokes.paint((2, 2), 1)
    assert user.names[2] == "cell"


@in_window
def test_the_probability_of_a_class_is_a_layer(user, viewer):
    image = viewer.add_image(noisy())
    strokes = user.paint_both()
    model = user.model
    for index in (0, 1):
        user.choose(user.panel.probability, str(index + 1))
        expected = model.predict_proba(image.data)[..., index]
        np.testing.assert_array_equal(viewer.layers["probability"].data, expected)
    assert user.model is model
    assert (user.panel.image.native.count(), viewer.layers.selection.active) == (1, strokes)
    assert not viewer.layers["prediction"].visible
    user.choose(user.panel.probability, "nothing")
    assert viewer.layers["prediction"].visible
    assert "probability" not in viewer.layers
    user.choose(user.panel.probability, "2")
    strokes.data = np.where(strokes.data == 2, 3, strokes.data)
    assert 3 in user.prediction
    assert "probability" not in viewer.layers


def test_a_pause_stops_the_training_but_not_the_backup(user, viewer, folder, fits, regions):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    before, counts = user.prediction.copy(), (len(fits), len(regions))
    for is_paused in (True, False, True):
        user.panel.pause.value = is_paused
        user.wait()
        assert user.panel.status.value.startswith("Paused" if is_paused else "Up to date")
    strokes.fill((8, 8), 3)
    np.testing.assert_array_equal(user.prediction, before)
    assert (len(fits), len(regions)) == counts
    assert not user.panel.buttons["Save model…"].enabled
    (path,) = folder.iterdir()
    assert read_records(path)[0].strokes.classes == {1, 2, 3}

    other = viewer.add_image(noisy(seed=1))
    user.wait()
    assert "prediction" not in viewer.layers
    viewer.layers.remove(other)
    user.panel.pause.value = False
    assert user.prediction[8, 8] == 3
