"""TIFFs as microscopes, scanners and mapping programs save them."""

import logging
from itertools import product

import numpy as np
import pytest
import tifffile
from files import DISPLAY_TABLES, PALETTE
from numpy.testing import assert_array_equal
from pictures import regions, scene
from PIL import Image

from ndftree.io import MaskFiles, read_image
from ndftree.io._images import _tiff

PLANES = np.random.default_rng(0).integers(1, 2**16, size=(6, 12, 16), dtype=np.uint16)
GREY = {"photometric": "minisblack"}


@pytest.fixture(autouse=True)
def _silent_log(caplog):
    caplog.set_level(logging.CRITICAL, "tifffile")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("options", [{"shaped": True}, {"shaped": False}, {"ome": True}])
@pytest.mark.parametrize(("step", "is_marked"), [(2, False), (4, False), (4, True)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_thumbnail_is_passed_over(order, step, is_marked, options, path):
    image = scene((33, 41))[0]
    pages = [(image[::step, ::step] // 2, int(is_marked)), (image, 0)]
    with tifffile.TiffWriter(path, **options) as writer:
        for pixels, kind in pages[::order]:
            writer.write(pixels, subfiletype=kind)
    assert_array_equal(read_image(path), image, strict=True)


def test_several_images_are_never_channels(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for well, plane in zip(("A1", "A2", "A3"), PLANES, strict=False):
            writer.write(plane, metadata={"Name": well})
    with pytest.raises(ValueError, match=r"a\.tif holds 3 images"):
        read_image(path)
    tifffile.imwrite(path, PLANES[:3], metadata={"axes": "RYX"}, **GREY)
    with pytest.raises(ValueError, match="stack of 3 positions"):
        read_image(path)
    tifffile.imwrite(path, PLANES[0])
    tifffile.imwrite(path, PLANES[1].T, append=True)
    with pytest.raises(ValueError, match="holds 2 images"):
        read_image(path)


def test_plain_pages_are_channels(path):
    for plane in PLANES[:3]:
        tifffile.imwrite(path, plane, append=True)
    assert_array_equal(read_image(path), np.dstack(PLANES[:3]), strict=True)


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}])
def test_a_stack_of_one_slice_is_that_slice(options, path):
    tifffile.imwrite(path, PLANES[:1], metadata={"axes": "ZYX"}, **options)
    assert_array_equal(read_image(path), PLANES[0], strict=True)


def write_ome_set(folder, n_wells=1, n_slices=1, n_channels=1):
    """Write each plane to a file of its own, which describes the whole set."""
    images, number = "", 0
    for well in range(n_wells):
        images += (
            f'<Image ID="Image:{well}"><Pixels ID="Pixels:{well}" DimensionOrder="XYCZT" '
            f'Type="uint16" SizeX="16" SizeY="12" SizeC="{n_channels}" SizeZ="{n_slices}" '
            'SizeT="1">'
        )
        for z, c in product(range(n_slices), range(n_channels)):
            images += (
                f'<TiffData FirstZ="{z}" FirstC="{c}" IFD="0" PlaneCount="1">'
                f'<UUID FileName="{number}.ome.tif">urn:uuid:{number}</UUID></TiffData>'
            )
            number += 1
        images += "</Pixels></Image>"
    paths = [folder / f"{at}.ome.tif" for at in range(number)]
    for at, path in enumerate(paths):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{at}">{images}</OME>'
        )
        tifffile.imwrite(path, PLANES[at], description=xml, metadata=None)
    return paths


@pytest.mark.parametrize("sizes", [{"n_wells": 3}, {"n_slices": 3}])
def test_one_file_of_an_ome_set_is_its_own_plane(sizes, tmp_path):
    for at, path in enumerate(paths := write_ome_set(tmp_path, **sizes)):
        assert_array_equal(read_image(path), PLANES[at], strict=True)
    paths[0].unlink()
    assert_array_equal(read_image(paths[1]), PLANES[1], strict=True)


@pytest.mark.parametrize("sizes", [{}, {"n_wells": 2}, {"n_slices": 2}])
@pytest.mark.parametrize("lost", [-3, -1])
def test_channel_files_are_joined_and_none_may_be_missing(lost, sizes, tmp_path):
    paths = write_ome_set(tmp_path, n_channels=3, **sizes)
    assert_array_equal(read_image(paths[-2]), np.dstack(PLANES[: len(paths)][-3:]), strict=True)
    paths[lost].unlink()
    with pytest.raises(ValueError, match=f"incomplete: plane {4 + lost} of 3 is missing"):
        read_image(paths[-2])


def write_with_pillow(path, planes, **options):
    first, *others = map(Image.fromarray, planes)
    first.save(path, save_all=True, append_images=others, **options)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (write_with_pillow, {}),
        (write_with_pillow, {"compression": "tiff_lzw"}),
        (tifffile.imwrite, {}),
        (tifffile.imwrite, {"compression": "lzw", "rowsperstrip": 2, "bigtiff": True}),
        (tifffile.imwrite, {"compression": "zlib", "tile": (16, 16), "byteorder": ">"}),
        (tifffile.imwrite, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (tifffile.imwrite, {"imagej": True, "truncate": True, "metadata": {"axes": "CYX"}}),
        (tifffile.imwrite, {"ome": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_a_file_cut_anywhere_is_refused_or_whole(write, options, path):
    write(path, PLANES[:2, :5, :6], **options)
    stored = path.read_bytes()
    for end in range(len(stored), 0, -7):
        path.write_bytes(stored[:end])
        try:
            image = read_image(path)
        except ValueError:
            assert end < len(stored)
        else:
            assert_array_equal(image, np.dstack(PLANES[:2, :5, :6]), strict=True)


@pytest.mark.parametrize("kept", [lambda counts: counts[:-1], lambda counts: (0, *counts[1:])])
def test_lost_strips_are_refused(kept, path):
    tifffile.imwrite(path, PLANES[0], compression="zlib", rowsperstrip=4)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tag = tiff.pages.first.tags["StripByteCounts"]
        tag.overwrite(kept(tag.value))
    with pytest.raises(ValueError, match=r"a\.tif is incomplete"):
        read_image(path)


def test_tiles_that_were_left_out_are_empty(path):
    tile = np.ones((16, 16), np.uint8)
    tifffile.imwrite(path, iter([tile, None]), shape=(16, 32), dtype=np.uint8, tile=(16, 16))
    assert_array_equal(read_image(path), np.hstack([tile, 0 * tile]))


@pytest.mark.parametrize("table", DISPLAY_TABLES)
def test_a_display_table_is_not_applied(table, path):
    values = scene()[0][..., 0]
    tifffile.imwrite(path, values, imagej=True, colormap=DISPLAY_TABLES[table])
    assert_array_equal(read_image(path), values, strict=True)


def test_masks_with_different_display_tables_keep_their_values(tmp_path):
    for name, table in DISPLAY_TABLES.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", 100 * regions(), imagej=True, colormap=table)
    assert_array_equal(list(MaskFiles(tmp_path)), [100 * regions()] * 2)


@pytest.mark.parametrize("n_colours", [3, 256])
def test_imagejs_indexed_photographs_are_rgb(n_colours, path):
    photo = Image.fromarray(scene()[0]).quantize(n_colours)
    table = np.zeros((3, 256), np.uint16)
    table[:, :n_colours] = 256 * np.reshape(photo.getpalette(), (-1, 3))[:n_colours].T
    tifffile.imwrite(path, np.asarray(photo), imagej=True, colormap=table)
    assert_array_equal(read_image(path), photo.convert("RGB"))


def test_cmyk_keeps_sixteen_bits(path):
    rgb = PALETTE[regions()] * np.uint16(300)
    inks = np.dstack([65535 - rgb, np.zeros_like(rgb[..., 0])])
    tifffile.imwrite(path, np.moveaxis(inks, 2, 0), photometric="separated", planarconfig=2)
    assert_array_equal(read_image(path), rgb, strict=True)


def test_a_large_plain_file_is_mapped(path, monkeypatch):
    monkeypatch.setattr(_tiff, "_LEAST_MAPPED_BYTES", 100)
    tifffile.imwrite(path, PLANES[0, :2, :2])
    tifffile.imwrite(path, PLANES, append=True, **GREY)
    image = read_image(path)
    assert isinstance(image, np.memmap)
    assert not image.flags.writeable
    assert_array_equal(image, np.dstack(PLANES))
