"""Image and mask files, and how they pair."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from files import PALETTE, paletted
from numpy.testing import assert_array_equal
from pictures import regions, scene
from PIL import Image, ImageOps

from ndftree.io import ImageFiles, MaskFiles, pair_files, read_image

M = regions()
PACKED = np.array([0, 0xC80A0A, 0x0A0AC8])


@pytest.mark.parametrize("suffix", ["png", "bmp", "ppm", "tif"])
def test_eight_bits(suffix, tmp_path):
    for image in (scene((5, 7))[0], scene((5, 7))[0][..., 0]):
        Image.fromarray(image).save(path := tmp_path / f"a.{suffix}")
        assert_array_equal(read_image(path), image, strict=True)


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_sixteen_bits_are_kept_whole(shape, tmp_path, rng):
    image = rng.integers(4096, size=shape, dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(image))
    (tmp_path / "a.ppm").write_bytes(
        b"P%d 7 5 4095\n" % (3 + len(shape)) + image.astype(">u2").tobytes()
    )
    tifffile.imwrite(tmp_path / "a.tif", image, compression="lzw")
    np.save(tmp_path / "a.npy", image)
    assert len(ImageFiles(tmp_path)) == 4
    for found in ImageFiles(tmp_path):
        assert_array_equal(np.asarray(found), image, strict=True)


@pytest.mark.parametrize(
    ("n_channels", "options"),
    [
        (3, {"photometric": "minisblack"}),
        (3, {"photometric": "rgb", "planarconfig": "separate"}),
        (200, {"photometric": "minisblack", "planarconfig": "separate"}),
        (2, {"imagej": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_a_tiff_is_read_by_its_own_axes(n_channels, options, tmp_path, rng):
    planes = rng.integers(2**16, size=(n_channels, 5, 3), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", planes, **options)
    assert_array_equal(read_image(tmp_path / "a.tif"), np.moveaxis(planes, 0, 2))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(9))
def test_exif_orientation_is_applied_as_pillow_does(orientation, suffix, tmp_path):
    picture, exif = Image.fromarray(scene((5, 7))[0]), Image.Exif()
    exif[274] = orientation
    picture.save(tmp_path / "a.png", exif=exif)
    if suffix == "tif":
        tifffile.imwrite(
            tmp_path / "a.tif", np.asarray(picture), extratags=[(274, "H", 1, orientation)]
        )
    else:
        picture.save(tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(tmp_path / f"a.{'png' if suffix == 'tif' else suffix}") as stored:
        assert_array_equal(read_image(tmp_path / f"a.{suffix}"), ImageOps.exif_transpose(stored))


def test_palette_photos_and_opaque_alpha_become_rgb(tmp_path):
    paletted(M).save(tmp_path / "a.gif")
    paletted(M).save(tmp_path / "b.tif")
    paletted(M).convert("RGBA").save(tmp_path / "c.png")
    for image in ImageFiles(tmp_path):
        assert_array_equal(image, PALETTE[M], strict=True)


def test_files_that_are_refused(tmp_path):
    tifffile.imwrite(
        tmp_path / "stack.tif", np.zeros((5, 8, 8), np.uint8), imagej=True, metadata={"axes": "ZYX"}
    )
    paletted(M).save(tmp_path / "film.gif", save_all=True, append_images=[paletted(M.T.copy())])
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    np.save(tmp_path / "line.npy", np.ones(3))
    paletted(M).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:-40])
    (tmp_path / "empty.jpg").touch()
    paletted(M).convert("YCbCr").save(tmp_path / "video.tif")
    for name, message in {
        "video.tif": "YCbCr",
        "stack.tif": "5 slices",
        "film.gif": "2 frames",
        "objects.npy": "cannot be read",
        "line.npy": "shape",
        "cut.png": "cannot be read",
        "empty.jpg": "cannot be read",
    }.items():
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            read_image(tmp_path / name)
    with pytest.raises(ValueError, match=r"32 x 32 pixels.*max_image_pixels"):
        read_image(tmp_path / "whole.png", max_image_pixels=1000)


@pytest.mark.parametrize(
    ("picture", "suffix", "expected"),
    [
        (Image.fromarray(M * 100), "png", M * 100),
        (Image.fromarray(M * np.uint16(300)), "png", M * np.uint16(300)),
        (paletted(M), "png", M),
        (paletted(M), "gif", M),
        (paletted(M), "tif", M),
        (Image.fromarray(M + 1), "gif", M + 1),
        (paletted(M).convert("RGB"), "png", PACKED[M]),
        (paletted(M).convert("RGBA"), "png", PACKED[M]),
        (
            Image.fromarray(np.dstack([PALETTE[M], 99 * (M != 1).astype("u1")])),
            "png",
            np.where(M == 1, -1, PACKED[M]),
        ),
        (Image.fromarray(M == 1), "png", M == 1),
        (Image.fromarray(M == 1), "tif", M == 1),
    ],
)
def test_each_style_of_mask(picture, suffix, expected, tmp_path):
    picture.save(tmp_path / f"a.{suffix}")
    assert_array_equal(MaskFiles(tmp_path)[0], expected)


@pytest.mark.parametrize("n_channels", [3, 4])
def test_colour_masks_in_sixteen_bits(n_channels, tmp_path):
    colours = np.dstack([PALETTE[M], np.full_like(M, 255)])[..., :n_channels]
    wide = np.ascontiguousarray(colours / 255 * 65535).round().astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(wide))
    tifffile.imwrite(tmp_path / "b.tif", wide, photometric="rgb")
    np.save(tmp_path / "c.npy", wide.astype(">u2"))
    Image.fromarray(PALETTE[M]).save(tmp_path / "d.png")
    assert_array_equal([np.asarray(mask) for mask in MaskFiles(tmp_path)], [PACKED[M]] * 4)

    wide[0, 0, 2] ^= 1
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(wide))
    with pytest.raises(ValueError, match=rf"a\.png has {n_channels} channels of uint16"):
        MaskFiles(tmp_path)


def test_a_label_means_the_same_in_every_file(tmp_path):
    paletted(M).save(tmp_path / "a.png")
    first = MaskFiles(tmp_path)
    paletted(2 - M, PALETTE[::-1]).save(tmp_path / "b.png")
    Image.fromarray(PALETTE[M]).save(tmp_path / "c.png")
    with pytest.warns(UserWarning, match=r"c\.png a colour one"):
        mixed = MaskFiles(tmp_path)
    for mask in mixed:
        assert_array_equal(mask, PACKED[M])
    for mask in MaskFiles(tmp_path, like=first):
        assert_array_equal(mask, M)
    assert [first.label_of(given) for given in (2, "black", "200, 10, 10", "#0a0ac8")] == [
        2,
        0,
        1,
        2,
    ]
    assert mixed.label_of((200, 10, 10)) == 0xC80A0A
    for given, message in [
        ("red", "do not have the colour #ff0000"),
        ("1,2", "neither"),
        ("0,0,999", "neither"),
    ]:
        with pytest.raises(ValueError, match=message):
            first.label_of(given)
    Image.fromarray(M).save(tmp_path / "d.png", "JPEG")
    with pytest.raises(ValueError, match=r"d\.png is a JPEG"):
        MaskFiles(tmp_path)


def folders(tmp_path, images, masks):
    for folder, names in (("images", images), ("masks", masks)):
        (tmp_path / folder).mkdir()
        for name in [*names.split(), ".hidden.png", "Thumbs.db"]:
            (tmp_path / folder / name).touch()
    return tmp_path / "images", tmp_path / "masks"


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("1.jpg 10.JPG 2.jpg", "1.png 10.png 2.png"),
        ("a.jpg a_1.jpg b.jpg", "a_mask.png a_1_mask.png B_Mask.png"),
        ("a.jpg b.jpg", "gt-a.png gt-b.png"),
        ("07_training.tif 08_training.tif", "07_manual1.gif 08_manual1.gif"),
        ("07_training.tif", "07_manual1.gif"),
        ("img1.png img10.png img2.png", "label1.png label10.png label2.png"),
        ("img1.png img10.png img2.png", "mask01.png mask10.png mask02.png"),
        ("0.png 1.png", "seg_000.png seg_001.png"),
        ("img01.png img1.png", "mask01.png mask1.png"),
        ("case_000_0000.png case_001_0000.png", "case_000.png case_001.png"),
        ("kidney_0000.png liver_0000.png", "kidney.png liver_mask.png"),
        ("case_0000.png case_0001.png", "case_0000.png case_0001.png"),
        ("case_0000_0000.png case_0001_0000.png", "case_0000.png case_0001.png"),
    ],
)
def test_pairing(images, masks, tmp_path):
    found = pair_files(*folders(tmp_path, images, masks))
    assert [[path.name for path in side] for side in found] == [images.split(), masks.split()]


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        ("a.jpg b.jpg", "a.png", r"b\.jpg has no mask"),
        ("a.jpg", "a_2.png", r"a\.jpg has no mask"),
        ("07_training.tif", "08_manual1.gif", "has no mask"),
        ("train_1.png train_2.png", "test_1.png test_2.png", "different splits"),
        ("cat.jpg", "dog.png", "has no mask"),
        ("a.jpg", "a.png a_mask.png", "could have either"),
        ("07_training.tif", "07_manual1.gif 07_manual2.gif", r"07_training\.tif"),
        ("a.jpg a.png", "a.png", "could be the mask of either"),
        ("img1.png", "mask01.png mask001.png", "could have either"),
        ("img0.png img1.png", "mask01.png mask02.png", r"img0\.png has no mask"),
        ("a_1_0000.png a_1_0001.png", "a_1.png", r"a_1_0001\.png .* channel of an nnU-Net case"),
        ("a.jpg", "", "masks holds no"),
    ],
)
def test_pairings_that_are_refused(images, masks, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pair_files(*folders(tmp_path, images, masks))


def test_a_spare_mask_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"b\.png"):
        assert len(pair_files(*folders(tmp_path, "a.jpg", "a.png b.png"))[1]) == 1


def test_grey_and_palette_masks_share_their_numbers(tmp_path):
    paletted(M).save(tmp_path / "a.png")
    Image.fromarray(M).save(tmp_path / "b.png")
    with pytest.warns(UserWarning, match="check the classes"):
        assert_array_equal(list(MaskFiles(tmp_path)), [M, M])
    paletted(2 - M, PALETTE[::-1]).save(tmp_path / "b.png")
    with pytest.warns(UserWarning, match="colours are the labels"):
        assert_array_equal(list(MaskFiles(tmp_path)), [PACKED[M]] * 2)


@pytest.mark.parametrize("other", [Image.fromarray(M == 1), paletted(M % 2).convert("RGB")])
def test_styles_that_would_give_a_class_two_labels_are_refused(other, tmp_path):
    Image.fromarray(M % 2).save(tmp_path / "a.png")
    other.save(tmp_path / "b.png")
    with pytest.raises(ValueError, match=r"a\.png is a grey mask.*save all in one style"):
        MaskFiles(tmp_path)


def test_a_bmp_with_a_palette_of_black_and_white_in_eight_bits(tmp_path):
    values = np.array([[0, 1, 1, 0, 1, 1, 0, 0]] * 2, np.uint8)
    image = Image.fromarray(values)
    image.putpalette([0, 0, 0, 255, 255, 255])
    image.save(tmp_path / "a.bmp")
    assert_array_equal(read_image(tmp_path / "a.bmp"), values)


GREY_AND_RED = np.array([[0, 0, 0], [90, 90, 90], [200, 10, 10]], np.uint8)
GREYS = np.array([[0, 0, 0], [90, 90, 90], [200, 200, 200]], np.uint8)


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_photographs_of_one_palette_have_the_same_channels(suffix, tmp_path):
    for indices in (M, M % 2):
        paletted(indices, GREY_AND_RED).save(path := tmp_path / f"a.{suffix}", optimize=False)
        assert_array_equal(read_image(path), GREY_AND_RED[indices], strict=True)


@pytest.mark.parametrize("suffix", ["png", "gif"])
@pytest.mark.parametrize("palette", [GREYS, GREY_AND_RED, np.indices((256, 3), np.uint8)[0]])
def test_a_palette_photograph_in_greys_follows_its_neighbours(palette, suffix, tmp_path):
    paletted(M % 2, palette).save(tmp_path / f"a.{suffix}", optimize=False)
    (tmp_path / "b.png").touch()
    Image.fromarray(PALETTE[M]).save(tmp_path / "c.png")
    assert_array_equal(ImageFiles(tmp_path)[0], palette[M % 2], strict=True)
    Image.fromarray(M).save(tmp_path / "c.png")
    assert_array_equal(ImageFiles(tmp_path)[0], palette[M % 2, 0], strict=True)


@pytest.mark.parametrize("name", ["a.webp", "a.jp2", "a.j2k", "a.tif", "a.jpg"])
def test_other_photographs_are_rgb_as_in_pillow(name, tmp_path, rng):
    if name in ("a.tif", "a.jpg"):
        Image.frombytes("CMYK", (7, 5), rng.bytes(140)).save(tmp_path / name)
    else:
        Image.fromarray(scene((5, 7))[0]).save(tmp_path / name)
    with Image.open(tmp_path / name) as stored:
        assert_array_equal(ImageFiles(tmp_path)[0], np.asarray(stored.convert("RGB")), strict=True)


def test_jpeg_2000_keeps_sixteen_bits_of_colour(tmp_path, rng):
    image = rng.integers(2**16, size=(5, 7, 3), dtype=np.uint16)
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(image, codecformat="jp2"))
    assert_array_equal(read_image(tmp_path / "a.jp2"), image, strict=True)


@pytest.mark.parametrize(
    ("name", "lossless", "lossy", "message"),
    [
        ("a.jp2", {}, {"irreversible": True}, "lossy JPEG 2000"),
        ("a.j2k", {"num_resolutions": 2}, {"quality_layers": [8]}, "lossy JPEG 2000"),
        ("a.webp", {"lossless": True}, {"quality": 100}, "lossy WebP"),
        ("jpeg2000.tif", {}, {"level": 40, "reversible": False}, "lossy JPEG 2000"),
        ("webp.tif", {"lossless": True}, {"level": 90, "lossless": False}, "lossy WebP"),
    ],
)
def test_a_mask_is_refused_only_if_its_compression_is_lossy(
    name, lossless, lossy, message, tmp_path
):
    def read(options):
        path = tmp_path / name
        if path.suffix == ".tif":
            tifffile.imwrite(path, PALETTE[M], compression=path.stem, compressionargs=options)
        else:
            Image.fromarray(PALETTE[M]).save(path, **options)
        return MaskFiles(tmp_path)[0]

    assert_array_equal(read(lossless), PACKED[M])
    with pytest.raises(ValueError, match=f"{name} is a {message}, which blurs"):
        read(lossy)


@pytest.mark.parametrize(
    ("image", "mask", "warns"),
    [
        (((8, 6), 3), ((8, 6), 0), True),
        (((8, 8), 6), ((8, 8), 1), True),
        (((8, 6), 6), ((8, 6), 1), True),
        (((8, 6), 1), ((8, 6), 3), True),
        (((8, 6), 6), ((6, 8), 1), False),
        (((8, 6), 3), ((8, 6), 3), False),
        (((8, 6), 1), ((8, 6), 0), False),
    ],
)
def test_a_mask_that_may_be_turned_otherwise_is_a_warning(image, mask, warns, tmp_path, recwarn):
    paths = tmp_path / "a.jpg", tmp_path / "a.png"
    for path, (size, orientation) in zip(paths, (image, mask), strict=True):
        exif = Image.Exif()
        exif[274] = orientation
        Image.new("L", size).save(path, exif=exif)
    pair_files(*paths)
    expected = f"{paths[0]} has {image[1]}, and {paths[1]} has {mask[1] or 1}"
    assert [expected in str(warning.message) for warning in recwarn] == [True] * warns


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_image_shows_whether_a_mask_was_drawn_upright(orientation, tmp_path):
    mask, exif = np.zeros((32, 32), np.uint8), Image.Exif()
    mask[2:10, 12:30], exif[274] = 1, orientation
    paths = tmp_path / "a.jpg", tmp_path / "a.png"
    Image.fromarray(200 * mask).save(paths[0], exif=exif)
    Image.fromarray(mask).save(paths[1])
    with pytest.raises(ValueError, match="only if their EXIF orientations are ignored"):
        pair_files(*paths)
    with Image.open(paths[0]) as photo:
        Image.fromarray(np.asarray(ImageOps.exif_transpose(photo)) > 100).save(paths[1])
    assert pair_files(*paths) == ([paths[0]], [paths[1]])
