"""The plugin in real napari. test_napari.py runs this file in a process of its own.

Most of a window's time goes to making controls and visuals for each layer. So a test gets only
napari's model of a viewer, unless it is marked `in_window` or `on_screen`.

To run some of it: xvfb-run -a pytest tests/napari_plugin/in_napari.py -k name
"""

import csv
import gc
import json
import subprocess
import sys
import threading
import time
import warnings
from itertools import groupby
from pathlib import Path

import napari
import numpy as np
import platformdirs
import pytest
import tifffile
from imageio.v3 import imread
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget
from scipy import ndimage

import ndftree
from ndftree import NeuralDecisionForestSegmenter as Segmenter
from ndftree._cli import main
from ndftree._napari import _backups, _training
from ndftree._napari._archive import read_records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari

TRUTH = 1 + np.indices((48, 64))[1] // 32


def noisy(truth=TRUTH, seed=0):
    return np.random.default_rng(seed).normal(60 * truth, 12).clip(0, 255).astype(np.uint8)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.002)


class User:
    """Works the panel through its controls."""

    def __init__(self, viewer, monkeypatch):
        self.viewer, self.monkeypatch = viewer, monkeypatch
        self.open_panel()

    def open_panel(self):
        if isinstance(self.viewer, napari.Viewer):
            self.dock, self.panel = self.viewer.window.add_plugin_dock_widget("ndftree")
        else:
            from ndftree._napari import _widget  # napari warns as it loads, so not at collection

            self.monkeypatch.setattr(_widget, "guard_removals", lambda viewer: None)
            self.dock, self.panel = QWidget(), _widget.SegmenterWidget(self.viewer)
            self.panel.setParent(self.dock)

    def close_panel(self):
        if isinstance(self.viewer, napari.Viewer):
            self.viewer.window.remove_dock_widget(self.dock)
        else:
            self.panel.setParent(None)

    def restart(self):
        self.close_panel()
        self.viewer.layers.clear()
        self.open_panel()

    def wait(self):
        wait_until(lambda: not self.panel.is_busy)

    def choose(self, box, text):
        self.wait()
        box.native.setCurrentIndex(index := box.native.findText(text))
        assert index >= 0
        box.native.activated.emit(index)
        self.wait()

    def click(self, text, path=None):
        self.wait()
        self.monkeypatch.setattr(QFileDialog, "exec", lambda dialog: 1)
        self.monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(path)])
        self.panel.buttons[text].native.click()
        self.wait()

    def new_strokes(self):
        self.click("New")
        return self.viewer.layers.selection.active

    def paint_both(self, *index):
        strokes = self.new_strokes()
        strokes.brush_size = 5
        for row in (8, 24, 40):
            for column, label in [(8, 1), (26, 1), (38, 2), (56, 2)]:
                strokes.paint((*index, row, column), label)
        return strokes

    def say_first_axis(self, role):
        self.choose(self.panel.first_axis, role)

    def tick(self, name):
        self.wait()
        (box,) = (box for box in self.panel.channels if box.text == name)
        box.native.click()

    def name_class(self, label, text):
        self.wait()
        field = self.panel.classes.rows[label][1].native
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.wait()

    @property
    def names(self):
        self.wait()
        return {label: name.value for label, (_, name) in self.panel.classes.rows.items()}

    def start_folder(self, images, place):
        self.wait()
        answers = iter([str(images), str(place)])
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: next(answers))
        self.panel.buttons["Label a folder…"].native.click()

    def hasten_backups(self):
        self.panel._backup_timer.setInterval(200)

    def look(self):
        """Let the window draw itself."""
        self.wait()
        self.viewer.window._qt_window.repaint()
        QTest.qWait(100)

    @property
    def image(self):
        self.wait()
        return self.panel.image.native.currentText()

    @property
    def offer(self):
        self.wait()
        return self.panel.offer.value

    def type_backbone(self, text):
        self.panel.backbone.native.lineEdit().clear()
        QTest.keyClicks(self.panel.backbone.native, text)
        QTest.keyClick(self.panel.backbone.native, Qt.Key.Key_Return)

    @property
    def prediction(self):
        self.wait()
        assert self.error == ""
        return self.viewer.layers["prediction"].data

    @property
    def error(self):
        self.wait()
        return self.panel.error.value

    @property
    def folder_error(self):
        self.wait()
        return self.panel.folder_error.value

    @property
    def model(self):
        self.wait()
        return self.panel.controller.status.model


@pytest.fixture(scope="module")
def hidden_viewer():
    viewer = napari.Viewer(show=False)
    gc.freeze()  # napari collects garbage whenever a layer is removed
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(request, hidden_viewer):
    if not hasattr(request, "param"):
        yield napari.components.ViewerModel()
    elif request.param == "hidden":
        yield hidden_viewer
    else:
        shown = napari.Viewer()
        shown.window.resize(1200, 800)  # or the panels leave the canvas no room to draw
        yield shown
        shown.close()


in_window = pytest.mark.parametrize("viewer", ["hidden"], indirect=True)
on_screen = pytest.mark.parametrize("viewer", ["shown"], indirect=True)


@pytest.fixture
def folder(tmp_path_factory, monkeypatch):
    """Where the plugin keeps strokes."""
    data = tmp_path_factory.mktemp("data")
    monkeypatch.setattr(platformdirs, "user_data_path", lambda *names, **options: data)
    return data / "strokes"


@pytest.fixture
def user(viewer, folder, monkeypatch):
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: escaped.append(error))
    monkeypatch.setattr("ndftree._napari._worker._PAUSE_SECONDS", 0)
    user = User(viewer, monkeypatch)
    yield user
    user.close_panel()
    viewer.layers.clear()
    if escaped:
        raise escaped[0]


@pytest.fixture
def fits(monkeypatch):
    """Lists each fit's model and thread."""
    calls, fit = [], Segmenter.fit

    def spy(model, images, masks):
        calls.append((model, threading.current_thread()))
        return fit(model, images, masks)

    monkeypatch.setattr(Segmenter, "fit", spy)
    return calls


@pytest.fixture
def regions(monkeypatch):
    """Lists each region that is predicted."""
    calls, predict = [], Segmenter.predict_proba

    def spy(model, images, region):
        calls.append(region)
        return predict(model, images, region=region)

    monkeypatch.setattr(Segmenter, "predict_proba", spy)
    return calls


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


KILLED = """
import os, pathlib, sys
import platformdirs
platformdirs.user_data_path = lambda *names, **options: pathlib.Path(sys.argv[1])
from in_napari import QApplication, User, noisy, pytest, wait_until
from napari.components import ViewerModel
application = QApplication([])
user = User(ViewerModel(), pytest.MonkeyPatch())
user.viewer.add_image(noisy())
strokes = user.paint_both()
wait_until(lambda: not user.panel.controller.keeper.is_busy)
print(strokes.data.tolist(), flush=True)
sys.stdin.read()
"""


def test_strokes_are_offered_after_a_kill(user, viewer, folder):
    command = [sys.executable, "-c", KILLED, str(folder.parent)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parent, **pipes) as process:
        painted = json.loads(process.stdout.readline())
        process.kill()
    viewer.add_image(noisy(seed=1))
    assert user.offer == ""
    viewer.add_image(noisy(), name="renamed")
    assert user.offer == "This image has 1 layer of strokes from before."
    user.click("Restore strokes")
    strokes = viewer.layers.selection.active
    np.testing.assert_array_equal(strokes.data, painted)
    assert (user.prediction == TRUTH).mean() > 0.9
    strokes.paint((2, 2), 1)
    assert (user.offer, len(list(folder.iterdir()))) == ("", 1)
    strokes.brush_size = 200
    strokes.paint((24, 32), 0)
    user.wait()
    assert list(folder.iterdir()) == []


@in_window
def test_strokes_are_kept_whatever_becomes_of_the_panel_and_the_layer(user, viewer):
    viewer.add_image(noisy())
    unchosen, removed, late = (user.new_strokes() for _ in range(3))
    unchosen.paint((5, 5), 1)
    removed.paint((5, 5), 2)
    viewer.layers.remove(removed)
    user.close_panel()
    late.paint((5, 5), 3)
    late.paint((30, 30), 4)
    late.undo()
    wait_until(lambda: "ndftree-backup" not in [thread.name for thread in threading.enumerate()])
    viewer.layers.clear()
    user.open_panel()
    viewer.add_image(noisy())
    assert "3 layers" in user.offer
    user.click("Restore strokes")
    restored = sorted((layer.data for layer in viewer.layers[1:]), key=np.max)
    np.testing.assert_array_equal(restored, [unchosen.data, removed.data, late.data])


def test_two_viewers_keep_their_strokes_of_one_image(user, viewer, monkeypatch):
    viewer.add_image(noisy())
    mine = user.new_strokes()
    mine.paint((5, 5), 1)
    user.wait()
    other = User(napari.components.ViewerModel(), monkeypatch)
    other.viewer.add_image(noisy())
    other.click("Restore strokes")
    theirs = other.viewer.layers.selection.active
    theirs.fill((5, 5), 2)  # which deletes the file that both had
    other.wait()
    other.close_panel()
    user.hasten_backups()
    wait_until(lambda: user.offer != "")
    user.restart()
    viewer.add_image(noisy())
    user.click("Restore strokes")
    assert sorted(layer.data[5, 5] for layer in viewer.layers[1:]) == [1, 2]


def test_painting_does_not_wait_for_the_disk(user, viewer, folder, monkeypatch):
    release, write = threading.Event(), _backups.write_records

    def slowly(*arguments, **options):
        release.wait(60)
        write(*arguments, **options)

    monkeypatch.setattr(_backups, "write_records", slowly)
    viewer.add_image(noisy())
    user.paint_both()
    wait_until(lambda: "Up to date" in user.panel.status.value)
    assert list(folder.glob("*")) == []
    release.set()
    user.wait()
    assert len(list(folder.glob("*"))) == 1


@on_screen
def test_an_edit_counts_though_napari_announces_it_first(user, viewer, folder):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    user.look()  # until it is drawn, a layer also announces each edit afterwards
    strokes.events.paint.connect(lambda: time.sleep(0.3), position="last")  # other threads run
    strokes.paint((8, 8), 3)
    assert user.model.classes_.tolist() == [1, 2, 3]
    (path,) = folder.iterdir()
    np.testing.assert_array_equal(read_records(path)[0].strokes.to_array(), strokes.data)


def test_a_folder_that_cannot_be_written_is_reported_and_tried_again(user, viewer, folder):
    folder.write_text("in the way")
    viewer.add_image(noisy())
    user.paint_both()
    assert user.error.startswith(f"Strokes cannot be kept in {folder}")
    assert "prediction" in viewer.layers
    folder.unlink()
    user.hasten_backups()
    wait_until(lambda: user.error == "")
    assert len(list(folder.iterdir())) == 1


def test_strokes_come_back_without_a_channel_and_beside_a_damaged_file(user, viewer, folder):
    viewer.add_image(np.stack([noisy(), noisy(seed=1)]), channel_axis=0)
    painted = user.paint_both().data
    user.wait()
    (path,) = folder.iterdir()
    (damaged := path.with_stem(path.stem + "0")).write_bytes(path.read_bytes()[:-30])
    user.restart()
    viewer.add_image(noisy())
    user.click("Restore strokes")
    np.testing.assert_array_equal(viewer.layers.selection.active.data, painted)
    assert f"{damaged} is damaged" in user.error


@on_screen
@pytest.mark.parametrize("form", ["mixed", "beside"])
def test_the_draft_is_of_what_is_shown_in_any_units(user, viewer, regions, form):
    pixels = noisy(np.broadcast_to(TRUTH, (20, 48, 64)))
    if form == "mixed":
        image = viewer.add_image(pixels, scale=(0.5, 100, 100), units=("um", "nm", "nm"))
    else:
        viewer.add_points([[0, 0, 0]], scale=(500, 100, 100), units=("nm",) * 3)
        image = viewer.add_image(pixels, scale=(0.5, 0.1, 0.1), units=("um",) * 3)
    strokes = user.new_strokes()
    viewer.dims.set_point(0, 2500)
    viewer.reset_view()
    viewer.scene.camera.zoom *= 4
    user.look()
    np.testing.assert_array_equal(image._slice.image.raw, pixels[5])
    strokes.paint((5, 24, 26), 1)
    strokes.paint((5, 24, 38), 2)
    assert user.error == ""
    depth, rows, columns = regions[0]
    assert depth == slice(5, 6)
    assert 0 < rows.start < 24 < rows.stop < 48
    assert 0 < columns.start < 32 < columns.stop < 64
    assert user.model.spacing_ == {"mixed": (500, 100, 100), "beside": (0.5, 0.1, 0.1)}[form]


@pytest.mark.parametrize("form", ["layer", "slider", "unit", "panel", "channels", "volumes"])
def test_a_series_is_labelled_frame_by_frame(user, viewer, form):
    truth = np.stack([np.roll(TRUTH, 16 * time, axis=1) for time in range(3)])
    options = {"axis_labels": ("t", "y", "x")} if form == "layer" else {}
    index = (0,)
    if form == "unit":
        options = {"scale": (30, 1, 1), "units": ("s", "um", "um")}
    if form == "volumes":
        truth, index = np.stack([truth] * 2, axis=1), (0, 1)
        options = {"axis_labels": ("Time", "z", "y", "x")}
    pixels = noisy(truth)
    if form == "channels":
        viewer.add_image(pixels[None], axis_labels=("c", "t", "y", "x"))
    else:
        viewer.add_image(pixels, **options)
    strokes = user.paint_both(*index)
    if form == "slider":
        viewer.dims.axis_labels = ("t", "y", "x")
    if form == "panel":
        user.say_first_axis("time")
    prediction = user.prediction
    viewer.dims.axis_labels = [str(axis) for axis in range(-viewer.dims.ndim, 0)]
    direct = Segmenter(spatial_ndim=truth.ndim - 1, ignore_label=0, random_state=0)
    direct.fit(pixels[0], strokes.data[0])
    np.testing.assert_array_equal(prediction, direct.predict(list(pixels)))
    assert (prediction == truth).mean() > 0.8


@in_window
def test_a_volume_is_no_series_because_another_layer_is(user, viewer):
    pixels = noisy(np.stack([TRUTH] * 3))
    viewer.add_image(pixels, axis_labels=("t", "y", "x"))
    user.wait()
    assert user.panel.first_axis.native.currentText() == "time"
    viewer.add_image(pixels.copy())
    user.wait()
    assert user.panel.first_axis.native.currentText() == "depth"
    viewer.add_image(pixels[:, None], axis_labels=("t", "c", "y", "x"))
    assert "channels on another axis" in user.error


MIRRORED = {"scale": (1, -1), "translate": (0, 63)}


@pytest.mark.parametrize(
    ("of_image", "of_strokes"),
    [
        (MIRRORED, {}),
        ({"affine": [[1, 0, 0], [0, -1, 63], [0, 0, 1]]}, {}),
        ({}, MIRRORED),
        ({"rotate": 180, "translate": (47, 63)}, {}),
        ({"scale": (0.5, 0.5)}, {}),
        ({"units": ("um", "um")}, {"scale": (1000, 1000), "translate": (0, 9000), "units": "nm"}),
    ],
)
def test_strokes_stay_where_they_were_painted(user, viewer, of_image, of_strokes):
    image = viewer.add_image(noisy(), **of_image)
    strokes = viewer.add_labels(np.zeros((48, 64), np.uint8), name="mine", **of_strokes)
    strokes.brush_size, factor = 3, 1000 if "units" in of_image else 1
    for row in (8, 24, 40):
        for column in (14, 26, 38, 56):
            place = np.multiply(image.data_to_world((row, column)), factor)
            strokes.paint(strokes.world_to_data(place), TRUTH[row, column])
    painted, corner = strokes.data.copy(), strokes.data_to_world((5, 8))
    user.choose(user.panel.strokes, "mine")
    assert (user.prediction == TRUTH).mean() > 0.9
    np.testing.assert_array_equal(strokes.data, painted)
    assert strokes.data_to_world((5, 8)) == corner

    redrawn = viewer.layers.selection.active
    assert redrawn.data[8, 14] == 1
    redrawn.translate = (3, 3)
    assert redrawn.data_to_world((5, 8)) == pytest.approx(image.data_to_world((5, 8)))


def test_a_mask_without_a_scale_takes_its_images(user, viewer):
    viewer.add_image(noisy(), scale=(0.5, 0.5))
    mask = viewer.add_labels(TRUTH * (np.arange(48) % 8 == 0)[:, None], name="mask")
    user.choose(user.panel.strokes, "mask")
    assert (user.prediction == TRUTH).mean() > 0.9
    assert tuple(mask.scale) == (0.5, 0.5)
    viewer.add_labels(TRUTH, name="far", translate=(500, 0))
    user.choose(user.panel.strokes, "far")
    assert "None of the strokes of 'far' lies on" in user.error


def test_an_image_of_another_pixel_size_is_labelled_at_the_models(user, viewer):
    """The classes are equally bright, and differ in the width of their stripes."""

    def stripes(zoom):
        rows, columns = np.indices((96 * zoom, 128 * zoom)) // zoom
        truth = 1 + columns // 64
        return noisy(1 + rows // np.where(truth == 1, 2, 6) % 2), truth

    pixels, truth = stripes(1)
    viewer.add_image(pixels, scale=(0.6, 0.6), units=("um", "um"))
    user.new_strokes().data = truth * (np.arange(128) % 8 == 4)
    pixels, truth = stripes(3)
    finer = viewer.add_image(pixels, scale=(200, 200), units=("nm", "nm"))
    assert (user.prediction == truth).mean() > 0.9
    user.new_strokes().data = truth * (np.arange(384) % 64 < 6)
    assert (user.prediction == truth).mean() > 0.9
    assert (user.model.spacing_, user.panel.warnings.value) == ((0.6, 0.6), "")

    # At napari's default scale, a layer is taken as it is.
    viewer.layers.remove(finer)
    pixels, truth = stripes(1)
    viewer.add_image(pixels)
    assert (user.prediction == truth).mean() > 0.9
    assert user.panel.controller.current.channels().spacing is None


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


class Level:
    """A level of a multiscale image, which notes whether a thread of the plugin has read it."""

    def __init__(self, pixels):
        self.pixels, self.was_read = pixels, False
        self.shape, self.dtype = pixels.shape, pixels.dtype
        self.ndim, self.size = pixels.ndim, pixels.size

    def __getitem__(self, key):
        self.was_read |= threading.current_thread() is not threading.main_thread()
        return self.pixels[key]

    def __array__(self, dtype=None, copy=None):
        return self[...]


def pyramid():
    return [Level(noisy(TRUTH.repeat(zoom, 0).repeat(zoom, 1))) for zoom in (4, 2, 1)]


@in_window
def test_a_multiscale_image_is_painted_at_one_level(user, viewer, tmp_path):
    def add():
        levels = pyramid()
        options = {"scale": (0.5, 0.5), "translate": (7, 9), "rotate": 30, "units": ("um", "um")}
        return levels, viewer.add_image(levels, multiscale=True, **options)

    levels, image = add()
    user.choose(user.panel.level, "2: 48 x 64")
    painted = user.paint_both().data
    assert (user.prediction == TRUTH).mean() > 0.9
    assert user.model.spacing_ == (2, 2)
    for layer in viewer.layers[1:]:
        corner = layer.data_to_world((47.5, 63.5))
        np.testing.assert_allclose(corner, image.data_to_world((191.5, 255.5)))
    user.click("Save strokes…", tmp_path / "s.npz")
    user.close_panel()
    user.open_panel()
    assert user.prediction.shape == (48, 64)
    assert [level.was_read for level in levels] == [False, False, True]

    for way in ("Restore strokes", "Open strokes…"):
        user.restart()
        levels, _ = add()
        user.click(way, tmp_path / "s.npz")
        np.testing.assert_array_equal(viewer.layers.selection.active.data, painted)
        assert (user.prediction == TRUTH).mean() > 0.9
        assert [level.was_read for level in levels] == [False, False, True]


def test_another_level_gets_a_copy_of_the_strokes(user, viewer, tmp_path, monkeypatch):
    monkeypatch.setattr("ndftree._napari._selection._FIRST_LEVEL_PIXELS", 13_000)
    monkeypatch.setattr("ndftree._napari._selection._MOST_LEVEL_PIXELS", 20_000)
    viewer.add_image(pyramid(), multiscale=True, name="slide")
    assert user.new_strokes().data.shape == (96, 128)
    user.choose(user.panel.level, "2: 48 x 64")
    assert viewer.layers.selection.active.data.shape == (48, 64)
    coarse = user.paint_both()
    painted = coarse.data.copy()
    user.choose(user.panel.level, "1: 96 x 128")
    fine = viewer.layers.selection.active
    np.testing.assert_array_equal(fine.data, painted.repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(coarse.data, painted)
    assert (coarse in viewer.layers, coarse.visible, fine.mode) == (True, False, "paint")
    assert (user.prediction[::2, ::2] == TRUTH).mean() > 0.9

    fine.data_setitem((np.array([50]), np.array([4])), 3)  # too thin for the coarser level
    user.choose(user.panel.level, "2: 48 x 64")
    assert user.model.classes_.tolist() == [1, 2]
    user.choose(user.panel.level, "1: 96 x 128")
    assert (viewer.layers.selection.active, fine.visible) == (fine, True)
    assert user.model.classes_.tolist() == [1, 2, 3]

    user.choose(user.panel.level, "0: 192 x 256")
    assert "Level 0 of 'slide' has 49,152 pixels" in user.error
    assert user.panel.level.native.currentText() == "1: 96 x 128"
    user.start_folder(tmp_path, tmp_path)
    assert "'slide' is painted at level 1 and has no unit" in user.error
