"""Counting, measuring and scoring objects from the command line, and in reports."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from files import fail, interrupt_third_tile, run, starting_with, succeed
from numpy.testing import assert_allclose, assert_array_equal
from pictures import phantom, scene, segmenter
from PIL import Image
from skimage import measure

import ndftree
from ndftree import inspection
from ndftree._cli._images import _objects
from ndftree.io import ImageFiles, MaskFiles, read_volume
from ndftree.metrics import object_scores

QUICK = ["--set=n_estimators=4", "--set=radius=3", "--set=n_boxes=8", "--set=use_position=False"]
NUMBERED = "images", "--masks", "numbered"
PREDICT = "predict", "strokes.ndf", "images", "-o", "out", "--objects"
SIDE = 14
# The blank of the strokes is also an object's number.
BLANK = 255


def discs(n_rows, n_columns, seed=0):
    """An image of bright discs, one in each cell of a grid, and its numbered mask."""
    rng, count = np.random.default_rng(seed), n_rows * n_columns
    rows, columns = np.indices((SIDE * n_rows, SIDE * n_columns))
    cells = rows // SIDE * n_columns + columns // SIDE
    distances = np.hypot(rows % SIDE - 6.5, columns % SIDE - 6.5)
    mask = np.where(distances < rng.uniform(3.5, 5.5, count)[cells], cells + 250, 0)
    image = rng.normal(np.where(mask > 0, 160, 60), 10).astype(np.uint8)
    return image, mask.astype(np.uint16)


def save(path, pixels):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_files():
    for seed, name in enumerate("abc"):
        image, mask = discs(4, 4 + seed, seed)
        strokes = np.full_like(image, BLANK)
        strokes[::3] = mask[::3] > 0
        for folder, pixels in ("images", image), ("numbered", mask), ("strokes", strokes):
            save(f"{folder}/{name}.png", pixels)
    succeed("fit", "images", "--masks", "strokes", "--ignore", BLANK, *QUICK, "-o", "strokes.ndf")
    succeed("fit", *NUMBERED, "--set", "instances=True", *QUICK, "-o", "instances.ndf")


originals, copies = starting_with(write_files)


def summary():
    return pd.read_csv("out/summary.csv", index_col="image")


def scores(*arguments):
    return json.loads(succeed("score", *arguments, "--json").out)


# predict


@pytest.mark.parametrize("model", ["strokes.ndf", "instances.ndf"])
@pytest.mark.parametrize("options", [[], ["--proba", "--overlay"]])
def test_the_image_the_table_and_the_summary_agree(model, options):
    result = succeed("predict", model, "images", "-o", "out", "--objects", *options)
    assert "60 objects in 3 images" in result.err
    assert ("Class 0 is taken as the background" in result.err) == (model == "strokes.ndf")
    assert summary()["count"].to_dict() == {"a.png": 16, "b.png": 20, "c.png": 24}
    for name, image in zip("abc", ImageFiles("images"), strict=True):
        objects = tifffile.imread(f"out/objects/{name}.tif")
        assert objects.dtype == np.uint16
        assert_array_equal(objects, ndftree.load(model).predict_objects(image))
        assert_array_equal(Image.open(f"out/{name}.png"), ndftree.load(model).predict(image))
        table, regions = pd.read_csv(f"out/objects/{name}.csv"), measure.regionprops(objects, image)
        assert_allclose(
            table[["number", "pixels", "centroid_y", "centroid_x", "mean_intensity", "solidity"]],
            [(r.label, r.area, *r.centroid, r.intensity_mean, r.solidity) for r in regions],
        )
        areas = [region.area for region in regions]
        assert_allclose(
            summary().loc[f"{name}.png", ["total_area", "median_area", "share_covered"]].tolist(),
            [sum(areas), np.median(areas), np.mean(objects > 0)],
        )


def test_an_empty_field_and_objects_at_the_edge():
    image, _ = discs(4, 4)
    save("new/cut.png", image[7:])
    save("new/summary.png", np.random.default_rng(0).normal(60, 10, (40, 40)).astype(np.uint8))
    succeed("predict", "strokes.ndf", "new", "-o", "out", "--objects", "--overlay")
    assert summary()[["count", "count_at_edge"]].to_numpy().tolist() == [[16, 4], [0, 0]]
    header, *_ = Path("out/objects/cut.csv").read_text().splitlines()
    assert Path("out/objects/summary.csv").read_text() == f"{header}\n"


def test_classes_are_numbered_apart_and_one_may_be_named():
    image, mask = discs(4, 4)
    is_odd = mask % 2 == 1
    image[is_odd] += 50
    colours = np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8)
    save("two/a.png", image), save("colours/a.png", colours[(mask > 0).astype(int) + is_odd])
    succeed("fit", "two", "--masks", "colours", *QUICK, "-o", "m.ndf")
    command = "predict", "m.ndf", "two", "-o", "out", "--objects"
    assert "Class #ffffff is taken as the background" in succeed(*command).err
    table = pd.read_csv("out/objects/a.csv")
    assert table["class"].tolist() == ["#0000ff"] * 8 + ["#ff0000"] * 8
    assert table["object"].tolist() == [*range(1, 9)] * 2
    assert table["number"].tolist() == [*range(1, 17)]
    assert summary()["count"].tolist() == [8, 8]

    assert "background" not in succeed(*command, "--class", "red").err
    assert summary()[["class", "count"]].to_numpy().tolist() == [["#ff0000", 8]]
    save("red/a.png", mask * ~is_odd)
    found = scores("m.ndf", "two", "--masks", "red", "--objects", "--class", "255,0,0")
    assert (found["object_f1"], found["predicted_objects"]) == (1, 8)
    assert "classes: #0000ff, #ff0000, #ffffff" in fail(*command, "--class", "green")
    assert "without --objects" in fail(*command[:-1], "--class", "red")
    assert "one kind of object" in fail("predict", "instances.ndf", *command[2:], "--class", 1)


def test_the_background_is_the_same_in_a_crowded_image():
    image, mask = discs(4, 4)
    save("images/d.png", np.where(mask > 0, image - 100, image + 100))
    succeed(*PREDICT)
    assert summary()[["class", "background"]].to_numpy().tolist() == [[1, 0]] * 4
    assert summary()["share_covered"]["d.png"] > 0.5


def test_the_summary_outlasts_failures_and_several_runs():
    Path("images/=b.png").write_bytes(b"no image")
    assert run(*PREDICT).status == 1
    first = summary()
    assert first["count"].fillna(-1).to_dict() == {
        "'=b.png": -1, "a.png": 16, "b.png": 20, "c.png": 24,
    }  # fmt: skip
    assert first["error"].notna().tolist() == [True, False, False, False]

    shutil.copy("images/a.png", "images/=b.png")
    assert "1 labelled, 3 skipped" in succeed(*PREDICT, "--skip-existing").err
    assert summary()["count"].tolist() == [16, 16, 20, 24]
    assert summary()["error"].isna().all()

    Path("out/objects/b.csv").unlink()
    succeed("predict", "strokes.ndf", "images/c.png", "-o", "out", "--objects")
    assert summary().index.tolist() == ["'=b.png", "a.png", "c.png"]

    for path in Path("images").iterdir():
        path.write_bytes(b"no image")
    assert run(*PREDICT).status == 1
    assert summary()["count"].isna().tolist() == [True] * 4


def test_counts_of_another_model_or_class_are_neither_reused_nor_mixed_in():
    succeed(*PREDICT)
    assert "3 labelled, 0 skipped" in succeed(*PREDICT, "--skip-existing", "--class", 0).err
    assert summary()["class"].tolist() == [0, 0, 0]
    other = "predict", "instances.ndf", "images/b.png", "-o", "out", "--objects", "--skip-existing"
    assert "leaves out 2 images" in succeed(*other).err
    assert summary()["count"].fillna(-1).tolist() == [-1, 20, -1]
    assert "another model" in summary()["error"]["a.png"]
    assert Path("out/objects/a.csv").exists()


def test_a_transparent_canvas_is_no_class_where_another_label_is_ignored():
    _, mask = discs(4, 4)
    layer = np.zeros((*mask.shape, 4), np.uint8)
    layer[6] = layer[20] = 0, 0, 0, 255
    layer[(mask > 0) & (layer[..., 3] > 0), 0] = 255
    save("layer.png", layer)
    command = "fit", "images/a.png", "--masks", "layer.png", *QUICK, "-o", "m.ndf"
    assert "give --ignore transparent" in fail(*command, "--ignore", 0)
    succeed(*command, "--ignore", "transparent")
    assert ndftree.load("m.ndf").classes_.tolist() == [0, 0xFF0000]
    succeed(*command, "--ignore", 0, "--max-classes", 2)


def test_an_edited_summary_and_a_folder_of_inputs_are_kept():
    succeed(*PREDICT)
    Path("out/summary.csv").write_text("my notes")
    assert "summary.csv was not written by ndftree" in fail(*PREDICT, "--skip-existing")
    assert Path("out/summary.csv").read_text() == "my notes"
    shutil.copytree("images", "study/objects")
    command = "predict", "strokes.ndf", "study/objects", "-o", "study", "--objects", "--force"
    assert "holds the images" in fail(*command)
    # The masks can still be read as a folder of masks.
    assert scores("strokes.ndf", "images", "--masks", "out")["jaccard"] == 1


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "series.tif"])
def test_more_objects_than_16_bits_can_number(name, monkeypatch):
    def one_in_each_pixel(model, image, chances, label, out, n_threads):
        out[:, :] = expected
        return np.ones(expected.size, int)

    expected = np.arange(1, 257**2 + 1).reshape(257, 257)
    monkeypatch.setattr(_objects, "find_objects", one_in_each_pixel)
    monkeypatch.setattr("ndftree._object_metrics._measure_outlines", lambda *_: {})
    image = discs(19, 19)[0][:257, :257]
    np.save("a.npy", image), tifffile.imwrite("a.tif", image)
    tifffile.imwrite("series.tif", np.stack([image] * 2), imagej=True, metadata={"axes": "TYX"})
    succeed("predict", "strokes.ndf", name, "-o", "out", "--objects")
    written = (np.load if name == "a.npy" else tifffile.imread)(f"out/objects/{name}")
    assert (written == expected).all()


def test_a_series_of_volumes_goes_on_after_an_interruption(monkeypatch):
    volume, mask = phantom()
    model = segmenter(spatial_ndim=3).fit(volume, mask)
    ndftree.save(model, "m.ndf")
    frames = [volume, volume[::-1], volume[:, ::-1]]
    notes = {"axes": "TZYX", "spacing": 0.5, "unit": "um"}
    tifffile.imwrite("a.tif", np.stack(frames), imagej=True, resolution=(2, 2), metadata=notes)
    expected, calls = model.predict_objects(frames), interrupt_third_tile(monkeypatch)
    command = "predict", "m.ndf", "a.tif", "-o", "out", "--objects", "--overlay", "--jobs", 1
    assert run(*command).status == 130
    succeed(*command, "--skip-existing")
    assert len(calls) == 4
    assert not list(Path("out").glob(".*"))
    written = read_volume("out/objects/a.tif")
    assert_array_equal(list(map(np.asarray, written)), expected)
    assert (written[0].spacing, written[0].unit) == ((0.5, 0.5, 0.5), "µm")
    rows = [[frame, label, 1] for frame in range(3) for label in (1, 2)]
    assert summary()[["frame", "class", "count"]].to_numpy().tolist() == rows
    sizes = np.ravel([np.bincount(objects.ravel())[1:] for objects in expected])
    assert_allclose(summary()["total_volume"], sizes / 8)


# fit and score


@pytest.mark.parametrize("style", ["grey", "colour"])
def test_a_fit_on_hundreds_of_objects(style):
    for seed, name in enumerate("ab"):
        image, mask = discs(17, 18, seed)
        colours = (mask.astype(int)[..., None] * 40_503 >> np.array([16, 8, 0])).astype(np.uint8)
        save(f"many/{name}.png", image)
        save(f"masks/{name}.png", mask if style == "grey" else colours)
    command = "fit", "many", "--masks", "masks", *QUICK, "--set=max_pixels=20000", "-o", "m.ndf"
    assert "If it numbers objects, add --set instances=True." in fail(*command)
    result = succeed(*command, "--set", "instances=True", "--holdout", 0.5, "--json")
    assert f"{style} masks, 612 numbered objects" in result.err
    assert "306 to 306" in result.err
    held = json.loads(result.out)
    assert (held["true_objects"], held["object_f1"] > 0.95) == (306, True)
    # Other masks need not have the style of those, and the layers are plain numbers.
    assert scores("m.ndf", *NUMBERED)["object_f1"] > 0.95
    assert "add --objects" in succeed("predict", "m.ndf", "images", "-o", "out").err
    assert np.unique(Image.open("out/a.png")).tolist() == [0, 1, 2, 3]


@pytest.mark.filterwarnings("default")
def test_masks_of_the_other_kind_get_advice():
    advice = "add --set instances=True"
    assert advice in succeed("fit", *NUMBERED, *QUICK, "-o", "m.ndf").err
    photograph, regions = scene()
    save("a.png", photograph), save("b.png", regions)
    assert advice not in succeed("fit", "a.png", "--masks", "b.png", *QUICK, "-o", "m.ndf").err
    assert "add --objects" in succeed("score", "strokes.ndf", *NUMBERED).err
    succeed(*PREDICT)
    result = succeed("score", "strokes.ndf", "images", "--masks", "out", "--objects")
    assert "Give each object its own number" in result.err
    save("white.png", discs(4, 4)[1] + 1)
    result = succeed("score", "instances.ndf", "images/a.png", "--masks", "white.png")
    assert "lack a background" in result.err


@pytest.mark.parametrize("arguments", [["instances.ndf"], ["strokes.ndf", "--objects"]])
def test_scores_count_every_object(arguments):
    mask = np.array(Image.open("numbered/a.png"))
    save("numbered/a.png", np.where(mask > 261, 0, mask))
    assert scores(*arguments, *NUMBERED) == {
        "object_f1": 2 * 56 / (56 + 60),
        "count_error": pytest.approx(4 / 12 / 3),
        "true_objects": 56,
        "predicted_objects": 60,
        "matched_objects": 56,
        "images": 3,
    }
    assert scores(*arguments, *NUMBERED, "--ignore", BLANK)["true_objects"] == 53
    assert succeed("score", *arguments, *NUMBERED).out.split()[:3] == ["object", "F1", "96.55%"]


def test_volumes_of_numbered_objects():
    volume, mask = phantom()
    np.save("a.npy", volume), np.save("b.npy", 300 * mask.astype(np.uint16))
    data, settings = ("a.npy", "--masks", "b.npy"), ("--set=instances=True", "--set=spatial_ndim=3")
    assert "2 numbered objects" in succeed("fit", *data, *settings, *QUICK, "-o", "m.ndf").err
    assert scores("m.ndf", *data)["matched_objects"] == 2
    succeed("inspect", "m.ndf", *data, "--html", "report.html")


@pytest.mark.parametrize("command", [["refine"], ["compress", "--max-bytes", "4kB"]])
def test_an_improved_model_still_finds_objects(command):
    succeed(*command, "instances.ndf", *NUMBERED, "-o", "m.ndf")
    assert ndftree.load("m.ndf").instances
    assert scores("m.ndf", *NUMBERED)["object_f1"] > 0.9


def test_the_report_and_a_comparison_score_objects():
    models = {name: ndftree.load(f"{name}.ndf") for name in ("instances", "strokes")}
    images, masks = (
        list(ImageFiles("images")),
        [mask * (mask < 270) for mask in MaskFiles("numbered")],
    )
    comparison = inspection.compare(models, images, masks)
    assert "object F1" in repr(comparison)
    for row, model in zip(comparison.rows, models.values(), strict=True):
        expected = object_scores(masks, model.predict_objects(images))
        assert (row["object_f1"], row["count_error"]) == (expected.f1, expected.count_error)
    assert models["strokes"].ignore_label == BLANK

    result = succeed("inspect", "instances.ndf", *NUMBERED, "--html", "report.html")
    assert "background, core, border" in result.out
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("On 60 objects", "object F1", "Its true objects"))
