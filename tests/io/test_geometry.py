"""Axes, spacing and place, from each format's metadata to masks, results and measurements."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import tifffile
from files import fail, succeed
from numpy.testing import assert_allclose, assert_array_equal
from pictures import phantom, scene, segmenter
from PIL import Image
from scipy import ndimage

import ndftree
from ndftree.io import ImageFiles, MaskFiles, read_image, read_volume, write_volume

h5py, nibabel, ngff_zarr, zarr = map(pytest.importorskip, ["h5py", "nibabel", "ngff_zarr", "zarr"])

_FLOATS, MASK = phantom((16, 16, 16), noise=0.1)
CUBE = (1000 * _FLOATS).astype(np.uint16)
PHOTO, REGIONS = scene((32, 40), noise=5)
GREY = PHOTO[..., 0]
QUICK = ["--set=n_estimators=3", "--set=radius=2", "--set=n_boxes=4", "--set=use_position=False"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(image, mask, *options):
    succeed("fit", image, "--masks", mask, *QUICK, *options, "-o", "m.ndf")
    return ndftree.load("m.ndf")


def refusal(image, mask):
    return fail("fit", image, "--masks", mask, *QUICK, "-o", "m.ndf")


def objects_of(name, label):
    succeed("predict", "m.ndf", name, "-o", "out", "--objects")
    table = pd.read_csv(f"out/objects/{name.partition('.')[0]}.csv")
    return table[table["class"] == label].iloc[0]


def save_hdf5(path, array, axes="", steps=(), **attributes):
    with h5py.File(path, "w") as file:
        file["data"] = array
        file["data"].attrs.update(attributes)
        tags = [
            {"key": key, "resolution": steps[at] if steps else 0} for at, key in enumerate(axes)
        ]
        if tags:
            file["data"].attrs["axistags"] = json.dumps({"axes": tags})


def save_zarr(path, array, scale, shift=None, names="zyx", units=("micrometer",) * 3, **more):
    axes = [
        {"name": name, "type": "space"} | ({"unit": unit} if unit else {})
        for name, unit in zip(names, units, strict=False)
    ]
    steps = [{"type": "scale", "scale": scale}]
    steps += [{"type": "translation", "translation": shift}] if shift else []
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    multiscale = {"version": "0.4", "axes": axes, "datasets": datasets, **more}
    zarr.create_group(path, zarr_format=2, attributes={"multiscales": [multiscale]})
    zarr.create_array(f"{path}/0", data=array, zarr_format=2)


# Axes


@pytest.mark.parametrize(("name", "save"), [("{}.npy", np.save), ("{}.h5", save_hdf5)])
def test_a_model_remembers_the_axes(name, save):
    scan, mask = name.format("scan"), name.format("mask")
    save(scan, CUBE.T), save(mask, MASK.T)
    expected = fit(scan, mask, "--axes", "XYZ").predict(CUBE)
    succeed("refine", "m.ndf", scan, "--masks", mask, "-o", "refined.ndf")
    for model in "m.ndf", "refined.ndf":
        scores = json.loads(succeed("score", model, scan, "--masks", mask, "--json").out)
        assert scores["jaccard"] > 0.9
    succeed("predict", "m.ndf", scan, "-o", "out", "--objects")
    found = pd.read_csv("out/objects/scan.csv").query("`class` == 1").iloc[0]
    assert_allclose(found["centroid_x"], ndimage.center_of_mass(expected == 1)[2], rtol=1e-5)

    # A file that names its axes needs no correction, and the option overrules the model.
    save_hdf5("named.h5", CUBE, "zyx"), np.save("other.npy", CUBE)
    succeed("predict", "m.ndf", "named.h5", "-o", "out")
    succeed("predict", "m.ndf", "other.npy", "-o", "out", "--axes", "ZYX")
    for result in "out/named.h5", "out/other.npy":
        assert_array_equal(read_volume(result), expected)


def test_a_flat_model_remembers_that_channels_come_first():
    np.save("a.npy", np.moveaxis(PHOTO, 2, 0)), np.save("b.npy", REGIONS)
    model = fit("a.npy", "b.npy", "--axes", "CYX")
    succeed("predict", "m.ndf", "a.npy", "-o", "out")
    assert_array_equal(np.load("out/a.npy"), model.predict(PHOTO))


def test_renamed_axes_keep_their_own_spacing():
    save_zarr("a.zarr", CUBE, [1, 2, 3])
    assert read_volume("a.zarr", axes="XYZ").spacing == (3, 2, 1)


@pytest.mark.parametrize(("name", "save"), [("mask.h5", save_hdf5), ("mask.npy", np.save)])
@pytest.mark.parametrize(("axes", "more"), [("xyz", ()), ("xyzc", (None,))])
@pytest.mark.parametrize("depth", [16, 12])
def test_a_mask_without_axes_has_those_of_its_scan(name, save, axes, more, depth):
    volume, mask = CUBE[:depth], MASK[:depth]
    save_hdf5("scan.h5", volume.T[..., *more], axes), save(name, mask.T)
    assert fit("scan.h5", name).score(volume, mask) > 0.9
    files = read_volume("scan.h5"), read_volume(name)
    model = segmenter(spatial_ndim=3).fit(*files)
    assert model.score(*files) == model.score(volume, mask) > 0.9


def test_a_bare_mask_that_fits_a_nifti_scan_in_two_ways_is_refused():
    nibabel.save(nibabel.Nifti1Image(CUBE.T, np.eye(4)), "scan.nii"), np.save("mask.npy", MASK.T)
    assert "both as it is stored and as Z, Y and X" in refusal("scan.nii", "mask.npy")
    nibabel.save(nibabel.Nifti1Image(CUBE[:12].T, np.eye(4)), "scan.nii")
    for mask in MASK[:12], MASK[:12].T:
        np.save("mask.npy", mask)
        assert fit("scan.nii", "mask.npy").score(CUBE[:12], MASK[:12]) > 0.9


# OME-Zarr


@pytest.mark.parametrize(("version", "separator"), [("0.1", "."), ("0.2", "/"), ("0.3", "/")])
def test_old_zarr_does_not_say_how_its_chunks_are_named(version, separator, tmp_path):
    multiscale = {"version": version, "datasets": [{"path": "0"}]}
    multiscale |= {"axes": list("tczyx")} if version == "0.3" else {}
    zarr.create_group("a.zarr", zarr_format=2, attributes={"multiscales": [multiscale]})
    naming = {"name": "v2", "separator": separator}
    options = {"chunks": (1, 1, 8, 8, 8), "chunk_key_encoding": naming, "zarr_format": 2}
    zarr.create_array("a.zarr/0", data=CUBE[None, None], **options)
    header = json.loads((tmp_path / "a.zarr/0/.zarray").read_text())
    del header["dimension_separator"]
    (tmp_path / "a.zarr/0/.zarray").write_text(json.dumps(header))
    for path in "a.zarr", "a.zarr/0":
        assert_array_equal(read_volume(path), CUBE)


@pytest.mark.parametrize(
    ("options", "spacing", "unit"),
    [
        ({"names": ["depth", "row", "column"]}, (4, 2, 3), "µm"),
        ({"names": ["plane", "Y", "X"]}, (4, 2, 3), "µm"),
        ({"names": "xyz"}, (3, 2, 4), "µm"),
        ({"units": ["nanometer", "picometer", "picometer"]}, (4, 0.002, 0.003), "nm"),
        ({"units": ["picometer"] * 3}, (0.004, 0.002, 0.003), "nm"),
        ({"units": [None, "micrometer", "micrometer"]}, (4, 2, 3), "µm"),
        ({"units": ["second", "micrometer", "micrometer"]}, None, ""),
        ({"coordinateTransformations": [{"type": "scale", "scale": [2, 1, 1]}]}, (8, 2, 3), "µm"),
    ],
)
def test_the_spacing_of_zarr(options, spacing, unit):
    save_zarr("a.zarr", CUBE, [4, 2, 3], **options)
    volume = read_volume("a.zarr")
    write_volume("b.zarr", MASK, like=volume)
    for found in volume, read_volume("b.zarr"):
        assert (found.spacing, found.unit) == (pytest.approx(spacing), unit)


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_zarr_to_and_from_another_library(version):
    pytest.importorskip("numpy", "2.1", "ngff-zarr reads with an older NumPy, but cannot write")
    scale, shift = {"z": 2.0, "y": 0.5, "x": 0.25}, {"z": 1.0, "y": -7.0, "x": 30.0}
    units = dict.fromkeys("zyx", "nanometer")
    image = ngff_zarr.to_ngff_image(CUBE, list("zyx"), scale, shift, axes_units=units)
    pyramid = ngff_zarr.to_multiscales(image, [2], ngff_zarr.Methods.DASK_BIN_SHRINK, chunks=8)
    ngff_zarr.to_ngff_zarr("a.zarr", pyramid, version=version)
    volume = read_volume("a.zarr")
    assert_array_equal(volume, CUBE)
    assert read_volume(f"a.zarr/{pyramid.metadata.datasets[1].path}").spacing == (4, 1, 0.5)
    write_volume("b.zarr", MASK, like=volume)
    (written,) = ngff_zarr.from_ngff_zarr("b.zarr", validate=True).images
    assert (written.scale, written.translation, written.axes_units) == (scale, shift, units)
    assert_array_equal(written.data, MASK)


@pytest.mark.parametrize("more", [{}, {"bioformats2raw.layout": 3}])
def test_a_plate_says_what_it_is(more):
    plate = {"wells": [{"path": "B/3"}], "rows": [{"name": "B"}], "columns": [{"name": "3"}]}
    group = zarr.create_group("a.zarr", zarr_format=2, attributes={"plate": plate, **more})
    group.create_group("B").create_group("3")
    save_zarr("a.zarr/B/3/0", CUBE, [4, 2, 3])
    with pytest.raises(ValueError, match=r"is a plate.*a\.zarr.B.3.0"):
        read_volume("a.zarr")
    assert read_volume("a.zarr/B/3/0").spacing == (4, 2, 3)


@pytest.mark.parametrize(
    ("scale", "shift", "unit", "fits"),
    [
        ([2, 1, 1], [0, 0, 5], "micrometer", True),
        ([2000, 1000, 1000], [0, 0, 5000], "nanometer", True),
        ([1, 1, 1], None, None, True),
        ([2, 1, 1], [0, 0, 9], "micrometer", False),
        ([2, 1, 1], None, "micrometer", False),
        ([2, 2, 2], [0, 0, 5], "micrometer", False),
    ],
)
def test_a_zarr_mask_must_lie_on_its_scan(scale, shift, unit, fits):
    save_zarr("a.zarr", CUBE, [2, 1, 1], [0, 0, 5])
    save_zarr("b.zarr", MASK, scale, shift, units=[unit] * 3)
    if fits:
        assert fit("a.zarr", "b.zarr").score(CUBE, MASK) > 0.9
        return
    assert "apart in space" in refusal("a.zarr", "b.zarr")
    model = segmenter(spatial_ndim=3).fit(read_volume("a.zarr"), MASK)
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match="apart in space"):
            method(read_volume("a.zarr"), read_volume("b.zarr"))


# HDF5, TIFF and NIfTI


@pytest.mark.parametrize(
    "units", [json.dumps({"z": "μm", "y": "nm", "x": "nm"}), ["micrometer", "nm", "nm"]]
)
def test_ilastiks_units(units):
    save_hdf5("a.h5", CUBE, "zyx", (0.5, 100, 100), axis_units=units)
    volume = read_volume("a.h5")
    assert (volume.spacing, volume.unit) == ((500, 100, 100), "nm")
    write_volume("b.h5", MASK, like=volume)
    with h5py.File("b.h5") as file:
        found = dict(file["labels"].attrs)
    assert [tag["resolution"] for tag in json.loads(found["axistags"])["axes"]] == [500, 100, 100]
    assert json.loads(found["axis_units"]) == dict.fromkeys("zyx", "nm")
    assert_allclose(found["element_size_um"], (0.5, 0.1, 0.1))


@pytest.mark.parametrize(
    ("notes", "spacing"),
    [
        ("", None),
        ("spacing=2\n", None),
        ("unit=um\n", (1, 0.5, 0.5)),
        ("unit=um\nspacing=2\n", (2, 0.5, 0.5)),
    ],
)
def test_a_stack_with_pixels_per_centimetre(notes, spacing):
    options = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER", "metadata": None}
    description = f"ImageJ=\nhyperstack=true\nimages=16\nchannels=1\nslices=16\nframes=1\n{notes}"
    tifffile.imwrite("a.tif", CUBE, description=description, **options)
    volume = read_volume("a.tif")
    write_volume("b.tif", MASK, like=volume)
    for found in volume, read_volume("b.tif"):
        assert (found.spacing, found.unit) == (spacing, "µm" if spacing else "")


def test_nifti_in_metres():
    image = nibabel.Nifti1Image(CUBE.T, np.diag([1.4e-6, 1.4e-6, 3e-7, 1]))
    image.header.set_xyzt_units("meter")
    nibabel.save(image, "a.nii")
    volume = read_volume("a.nii")
    assert (volume.spacing, volume.unit) == ((3e-7, 1.4e-6, 1.4e-6), "m")


def test_a_tilted_gantry_shrinks_each_voxel():
    affine = np.diag([0.5, 0.5, 1, 1])
    affine[1:3, 2] = 2 * np.sin(np.radians(28)), 2 * np.cos(np.radians(28))
    for name, array in ("a.nii", CUBE), ("b.nii", MASK):
        nibabel.save(nibabel.Nifti1Image(array.T, affine), name)
    fit("a.nii", "b.nii")
    ball = objects_of("a.nii", 1)
    assert_allclose(ball["volume"], ball["voxels"] * np.linalg.det(affine), rtol=1e-5)


@pytest.mark.parametrize("labels", [(0, 1, 2), (0, 17, 53), (-3, 4, 200)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_a_mask_whose_labels_were_scaled_to_fill_their_type(labels, dtype):
    nibabel.save(nibabel.Nifti1Image(CUBE.T, np.eye(4)), "a.nii")
    mask = np.array(labels, float)[MASK]
    nibabel.save(nibabel.Nifti1Image(mask.T, np.eye(4), dtype=dtype), "b.nii")
    assert nibabel.load("b.nii").dataobj.slope != 1
    in_python = segmenter(spatial_ndim=3).fit(read_volume("a.nii"), read_volume("b.nii"))
    for model in fit("a.nii", "b.nii"), in_python:
        assert model.classes_.tolist() == list(labels)
        assert model.score(CUBE, mask) > 0.9


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_in_colour(name, rng):
    colours = rng.integers(256, size=(4, 5, 6, 3), dtype=np.uint8)
    packed = colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    nibabel.save(nibabel.Nifti1Image(packed.T, np.eye(4)), name)
    volume = read_volume(name)
    assert_array_equal(np.asarray(volume), colours, strict=True)
    write_volume("b.nii", colours[..., 0], like=volume)
    assert_array_equal(nibabel.load("b.nii").get_fdata().T, colours[..., 0])


@pytest.mark.parametrize("kind", ["Nifti1Pair", "Nifti2Pair", "AnalyzeImage"])
@pytest.mark.parametrize("suffix", [".img", ".img.gz"])
def test_a_header_and_its_data_are_one_scan(kind, suffix, tmp_path):
    for folder, array in ("scans", CUBE.astype(np.int16)), ("masks", MASK):
        (tmp_path / folder).mkdir()
        getattr(nibabel, kind)(array.T, np.diag([-1, 1, 2, 1])).to_filename(f"{folder}/a{suffix}")
    assert fit("scans", "masks").spacing_ == (2, 1, 1)
    succeed("predict", "m.ndf", "scans", "-o", "out")
    (result,) = map(nibabel.load, (tmp_path / "out").iterdir())
    assert_allclose(result.affine, nibabel.load(f"scans/a{suffix}").affine)
    assert np.mean(result.get_fdata().T == MASK) > 0.98
    assert_array_equal(read_volume(f"scans/a{suffix}"), CUBE[..., ::-1])


# Flat images


def save_map(path, array, step=10, corner=(500_000, 4_000_000), keys=((1024, 1), (3076, 9001))):
    directory = [1, 1, 0, len(keys)]
    for key, value in keys:
        directory += [key, 0, 1, value]
    tags = [
        (33550, "d", 3, (step, step, 0)),
        (33922, "d", 6, (0, 0, 0, *corner, 0)),
        (34735, "H", len(directory), directory),
    ]
    tifffile.imwrite(path, array, extratags=tags, resolution=(72, 72))


def save_slide(path, array):
    options = {"metadata": None, "photometric": "rgb"}
    title = "Aperio Image Library v12.0.15\r\n"
    with tifffile.TiffWriter(path) as writer:
        notes = f"{title}40x32 [0,0 40x32] (16x16) RGB|AppMag = 20|MPP = 0.4990"
        writer.write(array, tile=(16, 16), description=notes, **options)
        writer.write(array[::2, ::2], description=f"{title}40x32 -> 20x16", **options)
        writer.write(array[:30], subfiletype=1, description=f"{title}label 40x30", **options)


def save_ome(path, array, x=0.5, y=0.25):
    tifffile.imwrite(path, array, ome=True, metadata={"PhysicalSizeX": x, "PhysicalSizeY": y})


def save_imagej(path, array, resolution=(2, 4), unit="micron"):
    tifffile.imwrite(path, array, imagej=True, resolution=resolution, metadata={"unit": unit})


def save_flat_zarr(path, array):
    save_zarr(path, array, [0.25, 0.5], names="yx")


FLAT = {
    "a.ome.tif": (save_ome, GREY, (0.25, 0.5), "µm"),
    "imagej.tif": (save_imagej, GREY, (0.25, 0.5), "µm"),
    "map.tif": (save_map, PHOTO, (10, 10), "m"),
    "a.svs": (save_slide, PHOTO, (0.499, 0.499), "µm"),
    "a.ome.zarr": (save_flat_zarr, GREY, (0.25, 0.5), "µm"),
}


@pytest.mark.parametrize("name", FLAT)
def test_a_flat_image_brings_its_pixel_size(name, tmp_path):
    save, pixels, spacing, unit = FLAT[name]
    stem = name.partition(".")[0]
    (tmp_path / "images").mkdir(), (tmp_path / "masks").mkdir()
    save(f"images/{name}", pixels), Image.fromarray(REGIONS).save(f"masks/{stem}.png")
    for image in read_image(f"images/{name}"), *ImageFiles("images"):
        assert_array_equal(image, pixels, strict=True)
        assert (image.spacing, image.unit) == (spacing, unit)
    assert segmenter().fit(ImageFiles("images"), MaskFiles("masks")).spacing_ == spacing
    assert fit("images", "masks").spacing_ == spacing
    succeed("predict", "m.ndf", "images", "-o", "out", "--objects")
    (table,) = map(pd.read_csv, tmp_path.glob("out/objects/*.csv"))
    assert_allclose(table["area"], table["pixels"] * np.prod(spacing), rtol=1e-5)
    (objects,) = ImageFiles("out/objects")
    assert (objects.spacing, objects.unit) == (
        MaskFiles("out")[0].spacing,
        MaskFiles("out")[0].unit,
    )
    assert np.bincount(objects.ravel())[1:].tolist() == table["pixels"].tolist()
    assert set(table["unit"]) == {unit}
    # A result is a mask that lies on its image.
    assert (
        json.loads(succeed("score", "m.ndf", "images", "--masks", "out", "--json").out)["dice"] == 1
    )
    assert MaskFiles("out")[0].spacing is not None


def test_the_pixel_size_lasts_as_long_as_the_grid():
    save_ome("a.tif", PHOTO)
    image = read_image("a.tif")
    for same in image / 255, image.astype("f4"), image[..., 0], pickle.loads(pickle.dumps(image)):
        assert (same.spacing, same.unit) == ((0.25, 0.5), "µm")
    for other in image[::2, ::2], np.rot90(image), image[0], np.asarray(image):
        assert getattr(other, "spacing", None) is None
    assert (type(image.max()), type(image.mean())) == (np.uint8, np.float64)
    save_ome("a.tif", GREY[:, :32])
    assert read_image("a.tif").T.spacing is None


@pytest.mark.parametrize("dots", [72, 96, 300])
def test_a_printers_resolution_is_no_pixel_size(dots, tmp_path):
    for suffix in "png", "jpg", "tif":
        Image.fromarray(GREY).save(f"a.{suffix}", dpi=(dots, dots))
    per_cm = round(dots / 2.54)
    tifffile.imwrite("b.tif", GREY, resolution=(per_cm, per_cm), resolutionunit="CENTIMETER")
    save_imagej("c.tif", GREY, (dots, dots), "inch")
    save_ome("d.tif", GREY, *[round(25_400 / dots, 2)] * 2)
    assert [type(image) for image in ImageFiles(tmp_path)] == [np.ndarray] * 6


def test_objects_on_a_map_have_its_coordinates():
    save_map("a.tif", PHOTO), save_map("b.tif", REGIONS)
    labels = fit("a.tif", "b.tif").predict(read_image("a.tif"))
    region, (row, column) = objects_of("a.tif", 1), ndimage.center_of_mass(labels == 1)
    expected = 500_000 + 10 * (column + 0.5), 4_000_000 - 10 * (row + 0.5)
    assert_allclose(region[["centroid_x", "centroid_y"]].tolist(), expected, atol=0.1, rtol=0)
    assert region["area"] == 100 * region["pixels"]
    save_map("b.tif", REGIONS, corner=(500_100, 4_000_000))
    assert "10 pixels apart" in refusal("a.tif", "b.tif")


@pytest.mark.parametrize(
    ("step", "keys", "spacing", "unit"),
    [
        (10, [(1024, 1), (3072, 32633)], (10, 10), "m"),
        (10, [(1024, 1), (3072, 2263), (3076, 9003)], (3.048, 3.048), "m"),
        (10, [(1024, 1), (3072, 2263)], (10, 10), ""),
        # At 60 degrees north, a degree is 111.4 km from south to north and 55.8 km across.
        (1e-4, [(1024, 2), (2048, 4326)], (11.14, 5.58), "m"),
    ],
)
def test_a_maps_pixels_are_measured_on_the_ground(step, keys, spacing, unit):
    save_map("a.tif", GREY, step, (10, 60), keys)
    image = read_image("a.tif")
    assert (image.spacing, image.unit) == (pytest.approx(spacing, rel=0.005), unit)


def test_a_flat_mask_of_another_pixel_size_is_refused():
    save_ome("a.tif", GREY), save_ome("b.tif", REGIONS, 2, 2)
    assert "spacings 0.25 x 0.5 µm and 2 x 2 µm" in refusal("a.tif", "b.tif")
    save_ome("b.tif", REGIONS, 1, 1)
    assert fit("a.tif", "b.tif").spacing_ == (0.25, 0.5)


def test_a_flat_image_at_another_magnification_is_resampled():
    # Only their size tells the two kinds of square apart.
    mask = np.zeros((96, 96), np.uint8)
    mask[8:40, 8:40] = mask[56:88, 56:88] = 1
    mask[16:24, 68:76] = mask[68:76, 16:24] = 2
    image = np.where(mask, 200, 50).astype(np.uint8)
    save_ome("a.tif", image, 0.5, 0.5), save_ome("b.tif", mask, 0.5, 0.5)
    model = fit("a.tif", "b.tif", "--set=radius=8")
    save_imagej("coarse.tif", image[::4, ::4], (0.5, 0.5))
    succeed("predict", "m.ndf", "coarse.tif", "-o", "out")
    for labels in read_image("out/coarse.tif"), model.predict(read_image("coarse.tif")):
        assert np.mean(labels == mask[::4, ::4]) > 0.97
    assert np.mean(model.predict(image[::4, ::4]) == mask[::4, ::4]) < 0.9
