"""Multiscale images."""

import threading

import numpy as np
import pytest
from user import TRUTH, in_window, noisy

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari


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
