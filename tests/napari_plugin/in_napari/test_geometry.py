"""Units, transforms and series."""

import numpy as np
import pytest
from user import TRUTH, in_window, noisy, on_screen

from ndftree import NeuralDecisionForestSegmenter as Segmenter

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari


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
