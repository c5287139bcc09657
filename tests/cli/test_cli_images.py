"""The commands, on folders of images."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from files import DISPLAY_TABLES, PALETTE, fail, paletted, run, succeed
from helpers import needs_posix
from numpy.testing import assert_array_equal
from pictures import scenes
from PIL import Image

import ndftree

IMAGES, MASKS = scenes(4, (32, 40), noise=10)
QUICK = [
    f"--set={setting}"
    for setting in ("n_estimators=3", "radius=2", "use_position=false", "n_boxes=4")
]
FIT = ["fit", "images", "--masks", "masks", *QUICK]
STYLES = {
    "grey": lambda mask: Image.fromarray(mask * 100),
    "16-bit": lambda mask: Image.fromarray(mask * np.uint16(300)),
    "palette": paletted,
    "colour": lambda mask: Image.fromarray(PALETTE[mask]),
    "1-bit": lambda mask: Image.fromarray(mask == 1),
}


def write_masks(style):
    for at, mask in enumerate(MASKS):
        STYLES[style](mask).save(f"masks/{at}_mask.png")


def contents(path):
    with Image.open(path) as picture:
        return (
            picture.mode.removesuffix(";16"),
            np.asarray(picture),
            np.asarray(picture.convert("RGB")),
        )


@pytest.fixture(autouse=True)
def _folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("images", "masks"):
        Path(name).mkdir()
    for at, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"images/{at}.png")
    write_masks("grey")


@pytest.mark.parametrize("style", STYLES)
def test_predicted_masks_keep_the_training_masks_style(style):
    write_masks(style)
    assert "40 x 32 (4)" in succeed(*FIT, "-o", "m.ndf").err
    tifffile.imwrite(
        "images/scan.tif", IMAGES[0], resolution=(250, 125), resolutionunit="CENTIMETER"
    )
    succeed("predict", "m.ndf", "images", "-o", "out")
    expected = contents("masks/0_mask.png")
    for found in (contents("out/0.png"), contents("out/scan.tif")):
        assert found[0] == expected[0]
        assert np.mean(found[1] == expected[1]) > 0.98 < np.mean(found[2] == expected[2])
    with tifffile.TiffFile("out/scan.tif") as tiff:
        assert (tiff.pages[0].resolution, tiff.pages[0].resolutionunit.name) == (
            (250, 125),
            "CENTIMETER",
        )
    assert (
        json.loads(succeed("score", "m.ndf", "images", "--masks", "out", "--json").out)["jaccard"]
        == 1
    )


@pytest.mark.parametrize(
    ("options", "attribute", "expected"),
    [
        ({"imagej": True, "metadata": {"unit": "um"}}, "imagej_metadata", "'unit': 'um'"),
        (
            {"ome": True, "metadata": {"PhysicalSizeX": 0.25}},
            "ome_metadata",
            'PhysicalSizeX="0.25"',
        ),
        ({"extratags": [(33550, "d", 3, (30, 30, 0))]}, "pages", None),
    ],
)
def test_tiff_output_keeps_the_pixel_size(options, attribute, expected):
    succeed(*FIT, "-o", "m.ndf")
    tifffile.imwrite("scan.tif", IMAGES[0], **options)
    succeed("predict", "m.ndf", "scan.tif", "-o", "out")
    with tifffile.TiffFile("out/scan.tif") as tiff:
        found = getattr(tiff, attribute)
        assert expected in str(found) if expected else found[0].tags[33550].value == (30, 30, 0)


def label_scan():
    succeed(*FIT, "-o", "m.ndf")
    succeed("predict", "m.ndf", "scan.tif", "-o", "out")
    return tifffile.TiffFile("out/scan.tif")


@pytest.mark.parametrize("resolution", [(0, 0), (0, 1), (72, 0)])
def test_an_unknown_resolution_is_left_out(resolution):
    tifffile.imwrite("scan.tif", IMAGES[0], resolution=(72, 72), byteorder="<")
    stored = Path("scan.tif").read_bytes()
    pair = [struct.pack("<2I", *ratio) for ratio in ((72, 1), resolution)]
    Path("scan.tif").write_bytes(stored.replace(*pair))
    with label_scan() as tiff:
        assert tiff.pages.first.resolutionunit.name == "NONE"
        assert np.mean(tiff.asarray() == MASKS[0] * 100) > 0.98


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accented_units_and_citations_are_kept(encoding):
    citation = "Réseau géodésique|".encode(encoding)
    tifffile.imwrite(
        "scan.tif",
        IMAGES[0],
        description="ImageJ=1.54f\nunit=µm\n".encode(encoding),
        metadata=None,
        extratags=[(34737, "s", 0, citation)],
    )
    with label_scan() as tiff:
        assert tiff.imagej_metadata["unit"] == "µm"
    assert citation in Path("out/scan.tif").read_bytes()


def test_the_pixel_size_is_the_upright_images_and_not_the_thumbnails():
    with tifffile.TiffWriter("scan.tif", ome=True) as writer:
        writer.write(IMAGES[0][::4, ::4], resolution=(1, 1), metadata={"PhysicalSizeX": 1})
        sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeXUnit": "µm"}
        writer.write(IMAGES[0], resolution=(4, 2), metadata=sizes, extratags=[(274, "H", 1, 6)])
    with label_scan() as tiff:
        assert (tiff.pages.first.shape, tiff.pages.first.resolution) == ((40, 32), (2, 4))
        found = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [found[f"PhysicalSize{end}"] for end in ("X", "Y", "YUnit")] == [0.5, 0.25, "µm"]


@pytest.mark.parametrize("table", DISPLAY_TABLES)
def test_a_display_table_changes_no_prediction(table):
    for at, image in enumerate(IMAGES):
        Image.fromarray(image[..., 0]).save(f"images/{at}.png")
    tifffile.imwrite("scan.tif", IMAGES[0][..., 0], imagej=True, colormap=DISPLAY_TABLES[table])
    with label_scan() as tiff:
        assert_array_equal(tiff.asarray(), ndftree.load("m.ndf").predict(IMAGES[0][..., 0]))


def test_a_palette_of_greys_suits_a_model_of_rgb():
    succeed(*FIT, "-o", "m.ndf")
    Image.fromarray(IMAGES[0][..., 0]).convert("P").save("night.png")
    succeed("predict", "m.ndf", "night.png", "-o", "out")
    expected = ndftree.load("m.ndf").predict(IMAGES[0][..., [0, 0, 0]])
    assert_array_equal(contents("out/night.png")[1], expected)


def test_a_huge_mask_is_refused_from_its_header():
    succeed(*FIT, "-o", "m.ndf")
    # Its pixels are not there, so decoding it would be another error.
    stored = bytearray(Path("masks/2_mask.png").read_bytes())
    stored[16:24] = struct.pack(">2I", 30_000, 30_000)
    stored[29:33] = struct.pack(">I", zlib.crc32(stored[12:29]))
    Path("masks/2_mask.png").write_bytes(stored)
    for command in ([*FIT, "-o", "n.ndf"], ["score", "m.ndf", "images", "--masks", "masks"]):
        assert f"mask {Path('masks/2_mask.png')} has 30,000 and 30,000" in fail(*command)


def test_strokes_on_zeros_need_to_be_told_what_0_means():
    strokes = np.zeros_like(MASKS[0])
    strokes[2, 5:18], strokes[29, 5:18] = 1, 2
    for at in range(4):
        Image.fromarray(strokes).save(f"masks/{at}_mask.png")
    error = fail(*FIT, "-o", "m.ndf")
    for option, classes in ("--ignore=0", [1, 2]), ("--max-classes=3", [0, 1, 2]):
        assert f"set {option}." in error
        succeed(*FIT, option, "-o", "m.ndf")
        assert ndftree.load("m.ndf").classes_.tolist() == classes


def test_scores_overlays_and_probabilities_are_the_librarys():
    write_masks("colour")
    result = succeed(*FIT, "--ignore", "black", "--holdout", "0.25", "--json", "-o", "m.ndf")
    assert json.loads(result.out)["images"] == 1
    assert f"ignored {sum((mask == 0).sum() for mask in MASKS):,} pixels" in " ".join(
        result.err.split()
    )
    model, truth = (
        ndftree.load("m.ndf"),
        [np.array([0, 0xC80A0A, 0x0A0AC8])[mask] for mask in MASKS],
    )
    scores = json.loads(succeed("score", "m.ndf", "images", "--masks", "masks", "--json").out)
    assert scores["jaccard"] == model.score(IMAGES, truth)
    assert list(scores["classes"]) == ["#0a0ac8", "#c80a0a"]
    assert {"global", "class_average"} < scores.keys()

    succeed("predict", "m.ndf", "images/1.png", "-o", "out", "--overlay", "--proba")
    assert_array_equal(np.load("out/probabilities/1.npy"), model.predict_proba(IMAGES[1]))
    assert contents("out/overlays/1.png")[1].std() > 10
    succeed("inspect", "m.ndf", "images", "--masks", "masks", "--html", "report.html")
    budget = Path("m.ndf").stat().st_size - 10
    succeed("compress", "m.ndf", "images", "--masks", "masks", "--max-bytes", budget, "-o", "s.ndf")
    assert Path("s.ndf").stat().st_size <= budget
    succeed("predict", "s.ndf", "images/1.png", "-o", "small")
    assert contents("small/1.png")[0] == "RGB"


def test_one_bad_image_does_not_lose_the_batch():
    succeed(*FIT, "-o", "m.ndf")
    Path("images/1.png").write_bytes(b"not an image")
    Image.fromarray(IMAGES[2][..., 0]).save("images/2.png")
    result = run("predict", "m.ndf", "images", "-o", "out", "-q")
    assert result.status == 1
    assert "1.png cannot be read" in result.err
    assert "2.png: The image has 1 channel(s), but the model's images have 3" in result.err
    assert sorted(path.name for path in Path("out").iterdir()) == ["0.png", "3.png"]
    for at in (1, 2):
        Image.fromarray(IMAGES[at]).save(f"images/{at}.png")
    Path("out/0.png").write_bytes(b"kept")
    assert (
        "2 labelled, 2 skipped"
        in succeed("predict", "m.ndf", "images", "-o", "out", "--skip-existing").err
    )
    assert Path("out/0.png").read_bytes() == b"kept"


@needs_posix
def test_outputs_never_replace_inputs():
    succeed(*FIT, "-o", "m.ndf")
    Path("link").symlink_to("images")
    assert "is an input" in fail("predict", "m.ndf", "images", "-o", "link")
    assert "is an input" in fail(*FIT, "-o", "masks/0_mask.png", "--force")
    Path("masks/0_mask.png").rename("masks/0.png")
    assert "0.png was not written by ndftree" in fail("predict", "m.ndf", "images", "-o", "masks")
    for _ in range(2):
        succeed("predict", "m.ndf", "images", "-o", "again")
    Image.fromarray(IMAGES[0]).save("images/0.bmp")
    assert "would have one output" in fail("predict", "m.ndf", "images", "-o", "out")
    assert "holds the images" in fail("predict", "m.ndf", "images/0.bmp", "-o", "images")


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (
            Image.fromarray(MASKS[2][:-1]),
            f"2.png has 32 rows and 40 columns, but mask {Path('masks/2_mask.png')}",
        ),
        (Image.fromarray(np.arange(1280, dtype=np.uint16).reshape(32, 40)), "2_mask.png brings"),
        (None, "2.png has no mask"),
    ],
)
def test_a_bad_mask_is_named(mask, message):
    Path("masks/2_mask.png").unlink()
    if mask:
        mask.save("masks/2_mask.png")
    assert message in fail(*FIT, "-o", "m.ndf")


def test_blended_masks_and_other_mistakes():
    assert "needs --masks" in fail("fit", "images", "-o", "m.ndf")
    assert "only one label" in fail(*FIT, "--ignore=0", "--ignore=1", "-o", "m.ndf")
    assert "two folders" in fail("fit", "images", "--masks", "images", "-o", "m.ndf")
    assert "raise --max-image-pixels." in fail(*FIT, "--max-image-pixels", "100", "-o", "m.ndf")
    for at, mask in enumerate(MASKS):
        Image.fromarray(PALETTE[mask[::2, ::2]]).resize((40, 32), Image.BILINEAR).save(
            f"masks/{at}_mask.png"
        )
    assert "blended edges" in fail(*FIT, "-o", "m.ndf")


def test_only_some_parameters_change_after_the_fit():
    succeed(*FIT, "-o", "m.ndf")
    succeed("predict", "m.ndf", "images", "-o", "out", "--set", "grid_step=16")
    expected = ndftree.load("m.ndf").set_params(grid_step=16).predict(IMAGES[0])
    assert_array_equal(contents("out/0.png")[1], expected)
    assert "radius cannot change" in fail("score", "m.ndf", "images", "--set", "radius=3")
