"""Painting, and the predictions that follow."""

import threading
import warnings
from itertools import groupby

import numpy as np
import pytest
import tifffile
from imageio.v3 import imread
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtTest import QTest
from user import TRUTH, in_window, noisy, on_screen, wait_until

import ndftree
from ndftree import NeuralDecisionForestSegmenter as Segmenter
from ndftree._cli import main
from ndftree._napari import _training

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari


@on_screen
def test_strokes_of_the_mouse_give_the_librarys_own_prediction(user, viewer, fits):
    image = viewer.add_image(noisy(), name="cells")
    menu = [action.text() for action in viewer.window.plugins_menu.actions()]
    assert "Segment from strokes (ndftree)" in menu
    strokes = user.new_strokes()
    assert (strokes.name, strokes.mode) == ("cells strokes", "paint")
    assert user.panel.status.value == "Paint with at least two labels."
    canvas = viewer.window._qt_viewer.canvas.native
    strokes.brush_size = 3
    for label, side in [(1, -1), (2, 1)]:
        strokes.selected_label = label
        step = round(viewer.scene.camera.zoom * 12)
        points = [canvas.rect().center() + QPoint(side * step, i * step) for i in (-1, 0, 1)]
        QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
        for point in points:
            QTest.mouseMove(canvas, point)
            QTest.qWait(30)
        QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1])

    assert (user.prediction == TRUTH).mean() > 0.9
    assert threading.main_thread() not in [thread for _, thread in fits]
    assert user.panel.status.value == "Up to date, from 2 labels on 1 image."
    direct = Segmenter(ignore_label=0, random_state=0).fit(image.data, strokes.data)
    np.testing.assert_array_equal(user.prediction, direct.predict(image.data))
    uncertainty = viewer.layers["uncertainty"].data
    np.testing.assert_allclose(uncertainty, 2 * direct.predict_proba(image.data).min(-1), atol=1e-5)
    assert uncertainty[:, 30:34].mean() > uncertainty[:, 18:22].mean()
    assert viewer.layers.selection.active is viewer.layers[-1] is strokes
    assert strokes.mode == "paint"
    for ndisplay in (3, 2):
        viewer.dims.ndisplay = ndisplay
        assert not viewer.layers["prediction"].editable


@in_window
def test_every_kind_of_edit_updates_the_prediction(user, viewer):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    before = user.prediction.copy()
    strokes.fill((8, 8), 3)
    assert user.prediction[8, 8] == 3
    strokes.undo()
    np.testing.assert_array_equal(user.prediction, before)
    strokes.redo()
    assert user.prediction[8, 8] == 3
    strokes.paint((8, 8), 0)
    assert 3 not in user.prediction
    viewer.layers.remove("prediction")
    strokes.data = strokes.data.astype(np.int32) * 300
    assert set(np.unique(user.prediction)) == {300, 600}
    strokes.data = 0 * strokes.data
    user.wait()
    assert "prediction" not in viewer.layers
    assert not user.panel.buttons["Save model…"].enabled


def test_a_stroke_cancels_a_fit_and_does_not_wait_for_it(user, viewer, monkeypatch):
    started, release, outcomes, fit = threading.Event(), threading.Event(), [], Segmenter.fit

    def held(model, images, masks):
        if model.radius != "auto" or started.is_set():
            return fit(model, images, masks)
        started.set()
        release.wait(60)
        outcomes.append("cancelled")
        fit(model, images, masks)
        outcomes.append("finished")

    monkeypatch.setattr(Segmenter, "fit", held)
    viewer.add_image(noisy())
    strokes = user.paint_both()
    wait_until(lambda: started.is_set() and "prediction" in viewer.layers)
    strokes.fill((8, 8), 3)
    wait_until(lambda: 3 in viewer.layers["prediction"].data)
    assert "draft" in user.panel.status.value.lower()
    release.set()
    assert user.model.classes_.tolist() == [1, 2, 3]
    assert outcomes == ["cancelled"]


@on_screen
def test_a_volume_is_predicted_from_the_view_outwards(user, viewer, fits, regions):
    truth = np.broadcast_to(TRUTH, (40, 48, 64))
    viewer.add_image(noisy(truth), scale=(3, 0.5, 0.5), translate=(30, 0, 0))
    viewer.dims.set_current_step(0, 36)
    viewer.scene.camera.zoom *= 4
    viewer.screenshot(flash=False)  # napari finds the field of view as it draws
    user.paint_both(36)
    assert (user.prediction == truth).mean() > 0.9
    assert user.model.spacing_ == (3, 0.5, 0.5)
    depth, _, columns = regions[0]
    assert depth == slice(36, 37)
    assert 0 < columns.start < 32 < columns.stop < 64
    assert [region[0] for region in regions[-3:]] == [depth, slice(32, 40), slice(0, 32)]

    counts = len(fits), len(regions)
    viewer.dims.set_current_step(0, 3)
    viewer.dims.ndisplay = 3
    viewer.layers[0].name = "renamed"
    user.wait()
    assert (len(fits), len(regions)) == counts


@in_window
def test_results_follow_the_images_transform(user, viewer):
    affine = [[1, 0, 5], [0, 3, 0], [0, 0, 1]]
    image = viewer.add_image(noisy(), scale=(-2, 1), translate=(7, 9), rotate=30, affine=affine)
    user.paint_both()

    def assert_aligned():
        user.wait()
        assert len(viewer.layers) == 4
        for layer in viewer.layers:
            np.testing.assert_allclose(layer.data_to_world((5, 8)), image.data_to_world((5, 8)))

    assert_aligned()
    image.affine, image.scale, image.shear = np.eye(3), (1, 4), [0.01]
    assert_aligned()
    assert user.model.spacing_ == pytest.approx((1, 4), rel=0.01)


@pytest.mark.parametrize("form", ["rgb", "layers", "axis"])
def test_channels_are_saved_and_reopened_and_label_a_folder(user, viewer, tmp_path, form):
    planes = np.stack([noisy(0 * TRUTH + 1, 1), noisy(0 * TRUTH + 1, 2), noisy()])
    last = np.moveaxis(planes, 0, -1)

    def add():
        if form == "rgb":
            viewer.add_image(last, rgb=True)
        else:
            viewer.add_image(planes, channel_axis=0 if form == "layers" else None)

    add()
    user.wait()
    if form == "axis":
        user.say_first_axis("channels")
    user.paint_both()
    prediction = user.prediction.copy()
    assert (prediction == TRUTH).mean() > 0.9
    assert user.model.n_channels_in_ == 3

    user.click("Save model…", tmp_path / "m.ndf")
    (images := tmp_path / "new").mkdir()
    tifffile.imwrite(images / "a.tif", last, photometric="rgb")
    main(["predict", str(tmp_path / "m.ndf"), str(images), "-o", str(tmp_path / "out")])
    (mask,) = (tmp_path / "out").rglob("a.*")
    np.testing.assert_array_equal(imread(mask), prediction)

    user.click("Save strokes…", tmp_path / "s.npz")
    user.restart()
    add()
    user.click("Open strokes…", tmp_path / "s.npz")
    np.testing.assert_array_equal(user.prediction, prediction)


def test_channels_are_ticked_and_existing_labels_are_picked(user, viewer):
    viewer.add_image(noisy(0 * TRUTH + 1), name="blank")
    viewer.add_image(noisy().astype(np.float32), name="signal")
    viewer.add_labels(TRUTH * (np.arange(48) % 8 == 0)[:, None], name="mine")
    user.choose(user.panel.strokes, "mine")
    assert (user.image, user.model.n_channels_in_) == ("signal", 1)
    user.tick("blank")
    assert (user.image, user.model.n_channels_in_) == ("blank", 2)
    assert (user.prediction == TRUTH).mean() > 0.9


def test_a_volume_may_have_an_axis_of_channels(user, viewer):
    truth = np.broadcast_to(TRUTH, (4, 48, 64))
    viewer.add_image(np.stack([noisy(0 * truth), noisy(truth)]), scale=(1, 2, 1, 1), name="four")
    assert "'four' has 4 axes of space" in user.error
    user.say_first_axis("channels")
    user.paint_both(1)
    assert (user.prediction == truth).mean() > 0.9
    assert (user.model.n_channels_in_, user.model.spacing_) == (2, (2, 1, 1))


def test_several_images_train_one_model_and_lose_no_strokes(user, viewer, tmp_path):
    other = 3 - TRUTH
    other[20:28, 46:54] = 3
    path, pixels = tmp_path / "s.npz", [noisy(TRUTH), noisy(other, 1)]
    first = viewer.add_image(pixels[0], name="a")
    painted = [user.paint_both()]
    viewer.add_image(pixels[1], name="b")
    user.choose(user.panel.image, "b")
    assert not first.visible
    assert (user.prediction[:, :32] == 2).mean() > 0.9
    assert viewer.layers.index("prediction") == viewer.layers.index("b") + 1
    painted.append(user.new_strokes())
    painted[1].paint((24, 50), 3)
    assert user.model.classes_.tolist() == [1, 2, 3]
    assert "3 labels on 2 images" in user.panel.status.value

    viewer.layers.remove(first)
    viewer.layers.remove(painted[0])
    painted[1].name = "renamed"
    user.click("Save strokes…", path)

    # The other image now has the name "a", and is saved again before the first is open.
    user.restart()
    viewer.add_image(pixels[1].copy(), name="a")
    user.click("Open strokes…", path)
    np.testing.assert_array_equal(viewer.layers["renamed"].data, painted[1].data)
    assert "Open these images to see their strokes: 'a'." in user.panel.status.value
    user.click("Save strokes…", path)
    user.click("Open strokes…", path)
    assert len(viewer.layers) == 2
    with np.load(path) as saved:
        assert len(saved) == 3
    viewer.add_image(pixels[0].copy(), name="other")
    assert user.model.classes_.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(viewer.layers["a strokes"].data, painted[0].data)


def test_neither_saving_nor_opening_overwrites_strokes(user, viewer, tmp_path):
    path = tmp_path / "s.npz"
    viewer.add_image(noisy())
    old = user.paint_both().data
    user.click("Save strokes…", path)
    contents = path.read_bytes()
    user.restart()
    viewer.add_image(noisy())
    new = user.new_strokes()
    new.paint((5, 5), 7)
    user.click("Save strokes…", path)
    assert "Open it first" in user.error
    assert path.read_bytes() == contents
    user.click("Open strokes…", path)
    assert new.data[5, 5] == 7
    np.testing.assert_array_equal(viewer.layers.selection.active.data, old)
    user.click("Save strokes…", path)
    assert user.error == ""
    with np.load(path) as saved:
        np.testing.assert_array_equal([saved["strokes_0"], saved["strokes_1"]], [new.data, old])


def test_an_opened_model_predicts_until_the_next_stroke(user, viewer, tmp_path):
    model = Segmenter(2, radius=2, random_state=0).fit(noisy(), TRUTH + 4)
    ndftree.save(model, tmp_path / "m.ndf")
    viewer.add_image(noisy(seed=1))
    user.click("Open model…", tmp_path / "m.ndf")
    np.testing.assert_array_equal(user.prediction, model.predict(noisy(seed=1)))
    user.paint_both()
    assert set(np.unique(user.prediction)) == {1, 2}

    ndftree.save(ndftree.NeuralDecisionTreeClassifier().fit([[0], [1]], [0, 1]), tmp_path / "t.ndf")
    user.click("Open model…", tmp_path / "t.ndf")
    assert "not a segmenter" in user.error
    user.click("Open strokes…", tmp_path / "t.ndf")
    assert "not a file of strokes" in user.error


def test_errors_are_shown_as_plain_text_until_they_are_mended(user, viewer):
    pixels = noisy().astype(np.float32)
    pixels[9, 9] = np.nan
    image = viewer.add_image(pixels, name="<b>bold</b>")
    user.paint_both()
    assert "Image '<b>bold</b>' holds nan" in user.error
    for label in (user.panel.error, user.panel.warnings, user.panel.status, user.panel.count):
        assert label.native.textFormat() == Qt.TextFormat.PlainText
    image.data = np.nan_to_num(pixels)
    assert (user.prediction == TRUTH).mean() > 0.9

    viewer.add_image(noisy(np.ones((4, 9, 9))), name="volume")
    user.choose(user.panel.image, "volume")
    assert "both flat images and volumes" in user.error
    assert "prediction" not in viewer.layers
    viewer.add_labels(np.zeros((4, 9, 8), int), name="narrow")
    user.choose(user.panel.strokes, "narrow")
    assert "'narrow' has the shape (4, 9, 8)" in user.error


def test_warnings_are_shown(user, viewer, monkeypatch):
    def warn_and_fit(model, images, masks, fit=Segmenter.fit):
        warnings.warn("Mind the gap.", stacklevel=1)
        return fit(model, images, masks)

    warnings.filterwarnings("always", "Mind the gap")
    monkeypatch.setattr(Segmenter, "fit", warn_and_fit)
    viewer.add_image(noisy())
    user.paint_both()
    assert (user.error, user.panel.warnings.value) == ("", "Mind the gap.")


def test_a_backbone_is_passed_only_when_set(user, viewer, tmp_path, monkeypatch):
    passed = []

    def without_backbone(**parameters):
        passed.append(parameters.pop("backbone", "nothing"))
        return Segmenter(**parameters)

    monkeypatch.setattr(_training, "NeuralDecisionForestSegmenter", without_backbone)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    viewer.add_image(noisy())
    user.paint_both()
    user.wait()
    user.choose(user.panel.backbone, "facebook/dinov2-small")
    for text in ("weights", "facebook/dino", "off"):
        user.type_backbone(text)
        user.wait()
    folder = str(tmp_path.resolve() / "weights")
    expected = ["nothing", "facebook/dinov2-small", folder, "facebook/dino", "nothing"]
    assert [backbone for backbone, _ in groupby(passed)] == expected


@in_window
def test_closing_the_panel_ends_its_threads(user, viewer):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    user.close_panel()
    strokes.paint((1, 1), 3)
    wait_until(
        lambda: not any(thread.name.startswith("ndftree") for thread in threading.enumerate())
    )
    assert strokes.data[1, 1] == 3
    user.open_panel()


@on_screen
def test_the_top_image_is_the_one_that_trains(user, viewer):
    user.close_panel()
    for name, truth in [("bottom", 3 - TRUTH), ("middle", 0 * TRUTH), ("top", TRUTH)]:
        viewer.add_image(noisy(truth), name=name)
    user.open_panel()
    assert user.paint_both().name == "top strokes"
    user.wait()
    assert (user.model.predict(noisy(seed=1)) == TRUTH).mean() > 0.9


def test_the_panel_follows_the_image_that_is_seen(user, viewer):
    first = viewer.add_image(noisy(), name="a")
    strokes = user.paint_both()
    second = viewer.add_image(noisy(seed=1), name="b")
    user.panel.buttons["New"].native.click()  # before the panel has had a turn
    assert viewer.layers[-1].name == "b strokes"
    assert (user.image, strokes.visible) == ("b", False)
    second.visible = False
    assert (user.image, strokes.visible) == ("a", True)
    second.visible = True
    assert user.image == "b"
    viewer.layers.move(viewer.layers.index(second), 0)
    assert user.image == "a"

    # None of these hides it.
    viewer.add_image(noisy(), opacity=0.3)
    viewer.add_image(noisy(), blending="additive")
    viewer.add_image(noisy(), translate=(0, 100))
    viewer.add_image(noisy(), visible=False)
    assert user.image == "a"

    viewer.layers["b strokes"].visible = True
    viewer.layers.selection.active = viewer.layers["b strokes"]
    assert (user.image, first.visible, second.visible) == ("b", False, True)


def test_the_top_image_may_be_a_layer_for_each_channel(user, viewer):
    viewer.add_image(noisy(), name="below")
    user.wait()
    planes = [noisy(0 * TRUTH + 1), noisy(), noisy(0 * TRUTH + 2)]
    layers = viewer.add_image(np.stack(planes), channel_axis=0, name=["r", "g", "b"])
    user.paint_both()
    assert (user.image, user.model.n_channels_in_) == ("r", 3)
    layers[0].visible = False
    user.tick("g")
    assert user.model.n_channels_in_ == 2
    user.tick("g")
    assert (user.model.predict(np.stack(planes, axis=-1)) == TRUTH).mean() > 0.9
    assert user.panel.controller.current.images == layers


@in_window
def test_a_reopened_panel_goes_on_where_the_last_one_ended(user, viewer):
    viewer.add_image(noisy(), name="a")
    user.paint_both()
    before, names = user.prediction.copy(), [layer.name for layer in viewer.layers]
    user.close_panel()
    user.open_panel()
    assert (user.image, user.offer, user.panel.image.native.count()) == ("a", "", 1)
    np.testing.assert_array_equal(user.prediction, before)
    assert [layer.name for layer in viewer.layers] == names


@on_screen
def test_layers_are_freed_in_the_canvass_context(user, viewer):
    """In Qt's context, Mesa ends the process at the next drawing that has no image."""
    canvas, contexts = viewer.window._qt_viewer.canvas.native, []
    viewer.layers.events.removed.connect(lambda: contexts.append(QOpenGLContext.currentContext()))
    first = viewer.add_image(noisy(), name="a")
    strokes = user.paint_both()
    viewer.add_image(noisy(seed=1), name="b")
    user.choose(user.panel.image, "b")
    user.look()
    viewer.layers.remove_selected()
    user.look()
    assert (user.image, first.visible, strokes.visible) == ("a", True, True)
    assert (user.prediction == TRUTH).mean() > 0.9

    first.visible = strokes.visible = False
    user.look()
    strokes.data = 0 * strokes.data  # so the plugin removes its results
    user.look()
    user.close_panel()
    first.visible = True
    QTest.qWait(100)
    viewer.layers.clear()
    user.open_panel()
    user.look()
    assert len(contexts) >= 5
    assert set(contexts) == {canvas.context()}
