"""The plugin in real napari. test_napari.py runs this folder in a process of its own.

Most of a window's time goes to making controls and visuals for each layer. So a test gets only
napari's model of a viewer, unless it is marked `in_window` or `on_screen`.

To run some of it: xvfb-run -a pytest tests/napari_plugin/in_napari -k name
"""

import gc
import sys
import threading

import napari
import platformdirs
import pytest
from user import User

from ndftree import NeuralDecisionForestSegmenter as Segmenter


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
