"""The plugin in real napari. test_napari.py runs this file in a process of its own.

To run some of it: xvfb-run -a pytest tests/in_napari.py -k name
"""

import gc
import sys
import threading
import time
import warnings
from itertools import groupby

import napari
import numpy as np
import pytest
import tifffile
from imageio.v3 import imread
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

import ndftree
from ndftree import NeuralDecisionForestSegmenter as Segmenter
from ndftree._cli import main
from ndftree._napari import _training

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
        self.dock, self.panel = self.viewer.window.add_plugin_dock_widget("ndftree")

    def close_panel(self):
        self.viewer.window.remove_dock_widget(self.dock)

    def restart(self):
        self.close_panel()
        self.viewer.layers.clear()
        self.open_panel()

    def wait(self):
        wait_until(lambda: not self.panel.is_busy)

    def choose(self, box, text):
        self.wait()
        box.setCurrentIndex(index := box.findText(text))
        assert index >= 0
        box.activated.emit(index)
        self.wait()

    def click(self, text, path=None):
        self.wait()
        self.monkeypatch.setattr(QFileDialog, "exec", lambda dialog: 1)
        self.monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(path)])
        self.panel.buttons[text].click()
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

    def type_backbone(self, text):
        self.panel.backbone.lineEdit().clear()
        QTest.keyClicks(self.panel.backbone, text)
        QTest.keyClick(self.panel.backbone, Qt.Key.Key_Return)

    @property
    def prediction(self):
        self.wait()
        assert self.error == ""
        return self.viewer.layers["prediction"].data

    @property
    def error(self):
        self.wait()
        return self.panel.error.text()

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
    """A window that draws is not reused: under Mesa, napari can crash once it has been cleared."""
    if not hasattr(request, "param"):
        yield hidden_viewer
    else:
        yield (shown := napari.Viewer())
        shown.close()


on_screen = pytest.mark.parametrize("viewer", ["shown"], indirect=True)


@pytest.fixture
def user(viewer, monkeypatch):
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


@on_screen
def test_strokes_of_the_mouse_give_the_librarys_own_prediction(user, viewer, fits):
    image = viewer.add_image(noisy(), name="cells")
    menu = [action.text() for action in viewer.window.plugins_menu.actions()]
    assert "Segment from strokes (ndftree)" in menu
    strokes = user.new_strokes()
    assert (strokes.name, strokes.mode) == ("cells strokes", "paint")
    assert user.panel.status.text() == "Paint with at least two labels."
    canvas, strokes.brush_size = viewer.window._qt_viewer.canvas.native, 3
    for strokes.selected_label, side in [(1, -1), (2, 1)]:
        step = round(viewer.scene.camera.zoom * 12)
        points = [canvas.rect().center() + QPoint(side * step, i * step) for i in (-1, 0, 1)]
        QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
        for point in points:
            QTest.mouseMove(canvas, point)
            QTest.qWait(30)
        QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1])

    assert (user.prediction == TRUTH).mean() > 0.9
    assert threading.main_thread() not in [thread for _, thread in fits]
    assert user.panel.status.text() == "Up to date, from 2 labels on 1 image."
    own = Segmenter(ignore_label=0, random_state=0).fit(image.data, strokes.data)
    np.testing.assert_array_equal(user.prediction, own.predict(image.data))
    uncertainty = viewer.layers["uncertainty"].data
    np.testing.assert_allclose(uncertainty, 2 * own.predict_proba(image.data).min(-1), atol=1e-5)
    assert uncertainty[:, 30:34].mean() > uncertainty[:, 18:22].mean()
    assert viewer.layers.selection.active is viewer.layers[-1] is strokes
    assert strokes.mode == "paint"
    for viewer.dims.ndisplay in (3, 2):
        assert not viewer.layers["prediction"].editable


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
    assert not user.panel.buttons["Save model…"].isEnabled()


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
    assert "draft" in user.panel.status.text().lower()
    release.set()
    assert user.model.classes_.tolist() == [1, 2, 3]
    assert outcomes == ["cancelled"]


@on_screen
def test_a_volume_is_predicted_from_the_view_outwards(user, viewer, fits, monkeypatch):
    regions, predict = [], Segmenter.predict_proba

    def spy(model, images, region):
        regions.append(region)
        return predict(model, images, region=region)

    monkeypatch.setattr(Segmenter, "predict_proba", spy)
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
        user.panel.channel_axis.click()
    user.paint_both()
    prediction = user.prediction.copy()
    assert (prediction == TRUTH).mean() > 0.9
    assert user.model.n_channels_in_ == 3

    user.click("Save model…", tmp_path / "m.ndf")
    (folder := tmp_path / "new").mkdir()
    tifffile.imwrite(folder / "a.tif", last, photometric="rgb")
    main(["predict", str(tmp_path / "m.ndf"), str(folder), "-o", str(tmp_path / "out")])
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
    assert user.model.n_channels_in_ == 1
    user.panel.channels.item(0).setCheckState(Qt.CheckState.Checked)
    assert user.model.n_channels_in_ == 2
    assert (user.prediction == TRUTH).mean() > 0.9


def test_a_volume_may_have_an_axis_of_channels(user, viewer):
    truth = np.broadcast_to(TRUTH, (4, 48, 64))
    viewer.add_image(np.stack([noisy(0 * truth), noisy(truth)]), scale=(1, 2, 1, 1), name="four")
    assert "'four' has 4 axes of space" in user.error
    user.panel.channel_axis.click()
    user.paint_both(1)
    assert (user.prediction == truth).mean() > 0.9
    assert (user.model.n_channels_in_, user.model.spacing_) == (2, (2, 1, 1))


def test_several_images_train_one_model_and_lose_no_strokes(user, viewer, tmp_path):
    path, pixels = tmp_path / "s.npz", [noisy(TRUTH), noisy(TRUTH + 1, 1)]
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
    assert "3 labels on 2 images" in user.panel.status.text()

    viewer.layers.remove(first)
    viewer.layers.remove(painted[0])
    painted[1].name = "renamed"
    user.click("Save strokes…", path)

    # The other image now has the name "a", and is saved again before the first is open.
    user.restart()
    viewer.add_image(pixels[1].copy(), name="a")
    user.click("Open strokes…", path)
    np.testing.assert_array_equal(viewer.layers["renamed"].data, painted[1].data)
    assert "Open these images to see their strokes: 'a'." in user.panel.status.text()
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
    for label in (user.panel.error, user.panel.warnings, user.panel.status):
        assert label.textFormat() == Qt.TextFormat.PlainText
    image.data = np.nan_to_num(pixels)
    assert (user.prediction == TRUTH).mean() > 0.9

    viewer.add_image(noisy(np.ones((4, 9, 9))), name="volume")
    user.choose(user.panel.image, "volume")
    assert "both flat images and volumes" in user.error
    assert "prediction" not in viewer.layers
    viewer.add_labels(np.zeros((4, 9, 8), int), name="narrow")
    user.choose(user.panel.strokes, "narrow")
    assert "'narrow' has the shape (4, 9, 8)" in user.error
    viewer.add_image([noisy(), noisy()[::2, ::2]], name="pyramid")
    user.choose(user.panel.image, "pyramid")
    user.click("New")
    assert user.error.count("'pyramid' is multiscale") == 1


def test_warnings_are_shown(user, viewer):
    warnings.filterwarnings("always", ".* has the spacing")
    viewer.add_image(noisy(), name="a")
    user.paint_both()
    viewer.add_image(noisy(), name="b", scale=(2, 2))
    user.choose(user.panel.image, "b")
    user.paint_both()
    assert user.error == ""
    assert "'b' has the spacing (2.0, 2.0)" in user.panel.warnings.text()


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


def test_closing_the_panel_ends_its_threads(user, viewer):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    user.close_panel()
    strokes.paint((1, 1), 3)
    wait_until(lambda: not any(own.name.startswith("ndftree") for own in threading.enumerate()))
    assert strokes.data[1, 1] == 3
    user.open_panel()
