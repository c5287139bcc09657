"""Volumes in their files, from Python and from the command line."""

import json
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import tifffile
from files import PALETTE, fail, interrupt_third_tile, paletted, run, succeed
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pictures import phantom, segmenter
from PIL import Image
from scipy import ndimage

import ndftree
from ndftree.io import read_volume, write_volume
from ndftree.io._volumes import _planes
from ndftree.io._volumes._opening import states_volume

h5py, nibabel, zarr, _ = map(pytest.importorskip, ["h5py", "nibabel", "zarr", "ngff_zarr"])

SPACING = (2.0, 0.5, 0.5)
_FLOATS, MASK = phantom((6, 20, 24), spacing=SPACING, noise=0.1)
VOLUME = (1000 * _FLOATS).astype(np.uint16)
AFFINE = nibabel.affines.from_matvec(np.diag(SPACING[::-1]), [10, -20, 30])
QUICK = [
    f"--set={setting}"
    for setting in ("n_estimators=3", "radius=2", "n_boxes=4", "use_position=False")
]


def save_nifti(path, array, turns=((0, 1), (1, 1), (2, 1)), affine=AFFINE, unit="micron"):
    image = nibabel.Nifti1Image(array.T, affine).as_reoriented(np.array(turns))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)


def save_imagej(path, array, axes="ZYX", **options):
    metadata = {"axes": axes, "spacing": 2.0, "unit": "micron"}
    tifffile.imwrite(path, array, imagej=True, resolution=(2, 2), metadata=metadata, **options)


def save_ome(path, array, axes="ZYX"):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2000}
    metadata = {"axes": axes, "PhysicalSizeZUnit": "nm", **sizes}
    tifffile.imwrite(path, array, ome=True, photometric="minisblack", metadata=metadata)


def save_zarr(path, array, axes="zyx", form=3):
    types, sizes = {"t": "time", "c": "channel"}, dict(zip("zyx", SPACING, strict=True))
    listed = [{"name": a, "type": types.get(a, "space")} for a in axes]
    steps = [
        {"type": "scale", "scale": [sizes.get(a, 1) for a in axes]},
        {"type": "translation", "translation": [7 * (a == "x") for a in axes]},
    ]
    multiscale = {
        "axes": [
            axis | ({"unit": "micrometer"} if axis["name"] in sizes else {}) for axis in listed
        ],
        "datasets": [{"path": "s0", "coordinateTransformations": steps}],
    }
    notes = {"multiscales": [multiscale]}
    group = zarr.create_group(
        path, zarr_format=form, attributes={"ome": notes} if form == 3 else notes
    )
    group.create_array("s0", shape=array.shape, dtype=array.dtype)[...] = array


def save_hdf5(path, array, axes="zyx", name="group/raw"):
    with h5py.File(path, "a") as file:
        file[name] = array
        file[name].attrs["element_size_um"] = SPACING
        if axes:
            file[name].attrs["axistags"] = json.dumps({"axes": [{"key": a} for a in axes]})


def save_slices(path, array):
    path.mkdir()
    for z, plane in enumerate(array, 7):
        Image.fromarray(plane).save(path / f"slice{z}.png")


SAVERS = {
    "a.nii": save_nifti,
    "a.NII.GZ": lambda path, array: save_nifti(path, array, [(2, -1), (0, 1), (1, -1)]),
    "a.tif": save_imagej,
    "packed.tif": lambda path, array: save_imagej(path, array, compression="zlib", byteorder=">"),
    "a.ome.tif": save_ome,
    "a.ome.zarr": lambda path, array: save_zarr(path, array[None, None], "tczyx"),
    "old.zarr": lambda path, array: save_zarr(path, array, form=2),
    "a.h5": lambda path, array: save_hdf5(path, array.T[..., None], "xyzc"),
    "bare.hdf5": lambda path, array: save_hdf5(path, array, ""),
}
WITHOUT_SPACING = {
    "pages.tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
    "appended.tif": lambda path, array: [tifffile.imwrite(path, one, append=True) for one in array],
    "plain.zarr": lambda path, array: zarr.create_array(path, data=array),
    "a.npy": np.save,
    "slices": save_slices,
}
EVERY = SAVERS | WITHOUT_SPACING


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_imagej(folder / "a.tif", VOLUME), save_imagej(folder / "b.tif", MASK)
    result = succeed(
        "fit", folder / "a.tif", "--masks", folder / "b.tif", *QUICK, "-o", folder / "m"
    )
    assert "2 x 0.5 x 0.5 µm" in result.err
    return folder / "m"


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("n_slices", [3, 4, 6])
def test_each_format_gives_the_same_volume_and_takes_results_back(name, n_slices, tmp_path, rng):
    EVERY[name](tmp_path / name, VOLUME[:n_slices])
    volume = read_volume(tmp_path / name)
    assert_array_equal(np.asarray(volume), VOLUME[:n_slices], strict=True)
    assert volume.spacing == (pytest.approx(SPACING) if name in SAVERS else None)
    shares = rng.random((*volume.shape, 3), np.float32)
    for result in MASK[:n_slices], MASK[:n_slices] - np.int32(5), shares:
        path = tmp_path / f"out{volume.stack.suffix}"
        write_volume(path, result, like=volume)
        written = read_volume(path)
        assert_array_equal(written, result)
        assert (written.spacing, written.unit) == (pytest.approx(volume.spacing), volume.unit)
        assert_allclose(*(one.geometry.locate(np.ones((3, 1))) for one in (written, volume)))


@pytest.mark.parametrize("name", [name for name in EVERY if "pages" not in name != "appended.tif"])
def test_a_volume_of_one_slice(name, tmp_path):
    EVERY[name](tmp_path / name, VOLUME[:1])
    assert_array_equal(np.asarray(read_volume(tmp_path / name)), VOLUME[:1], strict=True)


@pytest.mark.parametrize(
    "name", ["a.NII.GZ", "a.tif", "packed.tif", "appended.tif", "a.h5", "slices"]
)
def test_slicing_is_numpys(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_planes, "_MOST_KEPT_BYTES", 0)
    EVERY[name](tmp_path / name, VOLUME)
    volume = read_volume(tmp_path / name)

    @given(st.tuples(*(st.slices(n) | st.integers(-n, n - 1) for n in VOLUME.shape)))
    def check(key):
        assert_array_equal(volume[key], VOLUME[key], strict=True)

    check()
    assert_array_equal(volume[..., 3], VOLUME[..., 3])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.tif", lambda path, array: save_imagej(path, array.transpose(0, 1, 4, 2, 3), "TZCYX")),
        ("a.ome.tif", lambda path, array: save_ome(path, array.transpose(4, 0, 1, 2, 3), "CTZYX")),
        ("a.zarr", lambda path, array: save_zarr(path, array.transpose(0, 4, 1, 2, 3), "tczyx")),
        ("a.h5", lambda path, array: save_hdf5(path, array, "tzyxc")),
        ("a.nii", lambda path, array: save_nifti(path, array.transpose(4, 0, 1, 2, 3))),
    ],
)
def test_time_and_channels(name, save, tmp_path, rng):
    series = rng.integers(999, size=(2, 3, 5, 6, 4), dtype=np.uint16)
    save(tmp_path / name, series)
    frames = read_volume(tmp_path / name)
    assert_array_equal(list(map(np.asarray, frames)), series)
    write_volume(tmp_path / f"out_{name}", list(series[..., 0]), like=frames)
    assert_array_equal(list(map(np.asarray, read_volume(tmp_path / f"out_{name}"))), series[..., 0])


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, -1, 1), (1, -1, -1)])
def test_a_scan_in_any_orientation_gets_the_same_labels_in_space(order, signs, model, tmp_path):
    tilted = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.2, 0.1)) @ AFFINE
    save_nifti(tmp_path / "a.nii.gz", VOLUME, list(zip(order, signs, strict=True)), tilted)
    succeed("predict", model, tmp_path / "a.nii.gz", "-o", tmp_path / "out", "--objects")
    scan, mask = (nibabel.load(folder / "a.nii.gz") for folder in (tmp_path, tmp_path / "out"))
    assert_array_equal(mask.affine, scan.affine)
    assert mask.get_data_dtype() == np.uint8
    labels = np.asarray(mask.dataobj)
    expected = ndftree.load(model).predict(VOLUME)
    assert_array_equal(nibabel.as_closest_canonical(mask).get_fdata().T, expected)
    ball = pd.read_csv(tmp_path / "out/objects/a.csv").query("`class` == 1").iloc[0]
    objects = nibabel.load(tmp_path / "out/objects/a.nii.gz")
    is_ball = np.asarray(objects.dataobj) == ball["number"]
    assert np.sum(is_ball != (labels == 1)) < 0.1 * is_ball.sum()
    centre = nibabel.affines.apply_affine(scan.affine, ndimage.center_of_mass(is_ball))
    assert_allclose(ball[["centroid_x", "centroid_y", "centroid_z"]].tolist(), centre, atol=1e-4)
    assert (ball["volume"], ball["unit"]) == (pytest.approx(is_ball.sum() / 2), "µm")
    assert_allclose(ball["mean_intensity"], scan.get_fdata()[is_ball].mean(), rtol=1e-6)


def test_scaled_nifti_values(tmp_path):
    image = nibabel.Nifti1Image(VOLUME.T / 7, AFFINE, dtype=np.int16)
    nibabel.save(image, tmp_path / "a.nii")
    volume = read_volume(tmp_path / "a.nii")
    assert_allclose(volume, VOLUME / 7, atol=0.01)
    write_volume(tmp_path / "b.nii", MASK, like=volume)
    assert_array_equal(nibabel.load(tmp_path / "b.nii").get_fdata().T, MASK)
    nibabel.save(nibabel.Nifti1Image(MASK.T / 1, AFFINE, dtype=np.int16), tmp_path / "b.nii")
    succeed("fit", tmp_path / "a.nii", "--masks", tmp_path / "b.nii", *QUICK, "-o", tmp_path / "m")
    assert ndftree.load(tmp_path / "m").classes_.tolist() == [0, 1, 2]


def test_a_mask_that_lost_its_affine_is_refused(tmp_path):
    save_nifti(tmp_path / "a.nii", VOLUME, [(0, -1), (1, 1), (2, 1)])
    nibabel.save(nibabel.Nifti1Image(MASK.T[::-1], np.eye(4)), tmp_path / "b.nii")
    arguments = tmp_path / "a.nii", "--masks", tmp_path / "b.nii", "-o", tmp_path / "m"
    assert "apart in space" in fail("fit", *arguments)
    np.save(tmp_path / "b.npy", MASK[..., ::-1])
    assert "only one says how it is turned" in fail(
        "fit", *arguments, "--masks", tmp_path / "b.npy"
    )
    with pytest.raises(ValueError, match="apart in space"):
        segmenter(spatial_ndim=3).fit(
            *(read_volume(tmp_path / name) for name in ("a.nii", "b.nii"))
        )


@pytest.mark.parametrize("name", EVERY)
def test_fit_predict_and_score_in_each_format(name, tmp_path):
    for folder, array in ("images", VOLUME), ("masks", MASK):
        (tmp_path / folder).mkdir()
        EVERY[name](tmp_path / folder / name, array)
    data = tmp_path / "images", "--masks", tmp_path / "masks"
    told = ["--set", "spatial_ndim=3"] * (name in WITHOUT_SPACING)
    succeed("fit", *data, *QUICK, *told, "-o", tmp_path / "m")
    fitted = ndftree.load(tmp_path / "m")
    assert fitted.spacing_ == pytest.approx(SPACING if name in SAVERS else (1, 1, 1))
    scores = json.loads(succeed("score", tmp_path / "m", *data, "--json").out)
    assert scores["dice"] >= scores["jaccard"] > 0.95
    for _ in range(2):
        options = "-o", tmp_path / "out", "--proba", "--overlay", "--objects"
        succeed("predict", tmp_path / "m", data[0], *options)
    (mask,) = (path for path in (tmp_path / "out").iterdir() if path.suffix not in ("", ".csv"))
    assert_array_equal(read_volume(mask), fitted.predict(VOLUME))
    shares = read_volume(tmp_path / "out/probabilities" / mask.name)
    assert_array_equal(shares, fitted.predict_proba(VOLUME))
    objects = read_volume(tmp_path / "out/objects" / mask.name)
    assert_array_equal(objects, fitted.predict_objects(VOLUME))
    assert (objects.dtype, objects.spacing) == (np.uint16, read_volume(mask).spacing)


def test_outputs_as_other_programs_read_them(model, tmp_path):
    for name in "ij.tif", "b.ome.tif", "c.ome.zarr":
        SAVERS[f"a.{name.partition('.')[2]}"](tmp_path / name, VOLUME)
    succeed("predict", model, tmp_path, "-o", tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out/ij.tif") as tiff:
        assert {"slices": 6, "spacing": 2, "unit": "um"}.items() <= tiff.imagej_metadata.items()
        assert tiff.pages.first.resolution == (2, 2)
    with tifffile.TiffFile(tmp_path / "out/b.ome.tif") as tiff:
        assert 'PhysicalSizeZ="2.0"' in tiff.ome_metadata
        assert tiff.series[0].axes == "ZYX"
    ours, theirs = (
        zarr.open(folder / "c.ome.zarr").attrs["ome"]["multiscales"][0]
        for folder in (tmp_path / "out", tmp_path)
    )
    assert ours["axes"] == theirs["axes"]
    assert ours["datasets"] == [theirs["datasets"][0] | {"path": "0"}]


def test_a_spacing_in_a_wrong_unit_is_an_error_with_both(model, tmp_path):
    save_nifti(tmp_path / "a.nii", VOLUME, unit="mm")
    with pytest.raises(ValueError, match=r"2 x 0.5 x 0.5 mm, but the model's is 2 x 0.5 x 0.5 µm"):
        ndftree.load(model).predict(read_volume(tmp_path / "a.nii"))


def test_a_flat_time_series_is_labelled_frame_by_frame(tmp_path):
    save_imagej(tmp_path / "a.tif", VOLUME, "TYX"), save_imagej(tmp_path / "b.tif", MASK, "TYX")
    data = tmp_path / "a.tif", "--masks", tmp_path / "b.tif"
    succeed("fit", *data, *QUICK, "--holdout", 0.1, "-o", tmp_path / "m")
    succeed("predict", tmp_path / "m", data[0], "-o", tmp_path / "out", "--objects", "--overlay")
    with tifffile.TiffFile(tmp_path / "out/a.tif") as tiff:
        assert tiff.series[0].axes == "TYX"
        assert_array_equal(tiff.asarray(), ndftree.load(tmp_path / "m").predict(list(VOLUME)))
    objects = tifffile.imread(tmp_path / "out/objects/a.tif")
    assert_array_equal(objects, ndftree.load(tmp_path / "m").predict_objects(list(VOLUME)))
    areas = pd.read_csv(tmp_path / "out/summary.csv").groupby("frame")["total_area"].sum()
    assert areas.tolist() == (np.count_nonzero(objects, axis=(1, 2)) / 4).tolist()

    Image.fromarray(VOLUME[3]).save(tmp_path / "one.png")
    succeed("predict", tmp_path / "m", tmp_path / "one.png", "-o", tmp_path / "out", "--objects")
    assert pd.read_csv(tmp_path / "out/objects/one.csv")["area"].sum() == pytest.approx(areas[3])
    save_imagej(tmp_path / "deep.tif", VOLUME)
    result = run("predict", tmp_path / "m", tmp_path / "deep.tif", "-o", tmp_path / "out")
    assert (result.status, "spatial_ndim=3" in result.err) == (1, True)
    assert not list((tmp_path / "out").glob(".*"))


def test_axes_are_never_guessed(model, tmp_path):
    both = np.stack([VOLUME, VOLUME])
    save_hdf5(tmp_path / "a.h5", both, "", "raw"), save_hdf5(tmp_path / "a.h5", MASK, "", "labels")
    with pytest.raises(ValueError, match=r"2 arrays .* as in .*a\.h5.labels"):
        read_volume(tmp_path / "a.h5")
    data = tmp_path / "a.h5/raw", "--masks", tmp_path / "a.h5/labels", *QUICK
    assert "set --axes" in fail("fit", *data, "-o", tmp_path / "m")
    assert "4 different letters" in fail("fit", *data, "--axes", "ZZYX", "-o", tmp_path / "m")
    assert "is an input" in fail("fit", *data, "--axes", "czyx", "-o", tmp_path / "a.h5")
    succeed("fit", *data, "--axes", "czyx", "-o", tmp_path / "m")
    assert ndftree.load(tmp_path / "m").n_channels_in_ == 2

    tifffile.imwrite(tmp_path / "c.tif", VOLUME, imagej=True)
    with pytest.raises(ValueError, match=r"axes CYX.*spatial_ndim=2"):
        read_volume(tmp_path / "c.tif")
    assert_array_equal(read_volume(tmp_path / "c.tif", axes="ZYX"), VOLUME)

    (
        save_nifti(tmp_path / "d.nii", both, [(1, -1), (0, 1), (2, 1)]),
        save_nifti(tmp_path / "e.nii", MASK),
    )
    data = tmp_path / "d.nii", "--masks", tmp_path / "e.nii", *QUICK, "-o", tmp_path / "m"
    assert "2 time point(s)" in fail("fit", *data)
    succeed("fit", *data, "--axes", "XYZC")
    assert ndftree.load(tmp_path / "m").score(np.moveaxis(both, 0, -1), MASK) > 0.95


@pytest.mark.parametrize("name", ["a.nii", "a.NII.GZ", "a.tif", "packed.tif", "a.h5", "a.npy"])
def test_a_file_that_is_cut_short_stops_only_itself(name, model, tmp_path):
    EVERY[name](tmp_path / name, VOLUME), save_imagej(tmp_path / "whole.tif", VOLUME)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:3000])
    result = run("predict", model, tmp_path, "-o", tmp_path / "out")
    assert (result.status, f"{tmp_path / name}" in result.err) == (1, True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["whole.tif"]


def test_unlike_slices_limits_and_missing_libraries(tmp_path, monkeypatch):
    save_slices(tmp_path / "slices", [*VOLUME, VOLUME[0, 1:]])
    with pytest.raises(ValueError, match=r"slice13\.png is \(19, 24\)"):
        np.asarray(read_volume(tmp_path / "slices"))
    save_nifti(tmp_path / "a.nii.gz", VOLUME)
    with pytest.raises(ValueError, match="2,880 voxels, which is over the limit"):
        read_volume(tmp_path / "a.nii.gz", max_image_pixels=2000)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ValueError, match=r"ndftree\[volumes\]"):
        read_volume(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("name", ["a.nii", "a.tif", "a.ome.zarr", "a.h5"])
def test_nothing_of_the_users_is_written_over(name, model, tmp_path):
    (tmp_path / "out").mkdir()
    SAVERS[name](tmp_path / name, VOLUME), SAVERS[name](tmp_path / "out" / name, MASK)
    assert "is kept" in fail("predict", model, tmp_path / name, "-o", tmp_path / "out")
    fail("predict", model, tmp_path / name, "-o", tmp_path)
    volume = read_volume(tmp_path / name)
    with pytest.raises(ValueError, match="not written over"):
        write_volume(tmp_path / name, MASK, like=volume)
    with pytest.raises(ValueError, match="must end in"):
        write_volume(tmp_path / "b.npy", MASK, like=volume)
    with pytest.raises(ValueError, match=r"but labels has 1 of \(24, 20, 6\)"):
        write_volume(tmp_path / f"b{name}", MASK.T, like=volume)
    assert_array_equal(volume, VOLUME)
    assert_array_equal(read_volume(tmp_path / "out" / name), MASK)


def test_the_command_goes_on_after_an_interruption(model, tmp_path, monkeypatch):
    save_imagej(tmp_path / "a.tif", np.stack([VOLUME, VOLUME[::-1], VOLUME]), "TZYX")
    calls = interrupt_third_tile(monkeypatch)
    command = "predict", model, tmp_path / "a.tif", "-o", tmp_path / "out", "--jobs", 1
    assert run(*command).status != 0
    (tmp_path / "out/.a.tif.shares.npy").touch()
    assert not (tmp_path / "out/a.tif").exists()
    succeed(*command)
    assert len(calls) == 4
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.tif"]
    expected = ndftree.load(model).predict([VOLUME, VOLUME[::-1], VOLUME])
    assert_array_equal(tifffile.imread(tmp_path / "out/a.tif"), expected)


@pytest.mark.parametrize(
    "names", ["z0um z0.25um z0.5um z0.75um", "z-2 z-1 z0 z1", "s1.8 s1.9 s1.10 s1.11", "a-9 a-10"]
)
def test_slices_are_ordered_by_their_number(names, tmp_path):
    for name, plane in zip(names.split(), VOLUME, strict=False):
        Image.fromarray(plane).save(tmp_path / f"{name}.png")
    assert_array_equal(read_volume(tmp_path), VOLUME[: len(names.split())])


def test_slices_without_an_order_or_with_a_gap(model, tmp_path):
    save_slices(tmp_path / "a", VOLUME)
    assert "holds the images" in fail("predict", model, tmp_path, "-o", tmp_path)
    (tmp_path / "a/slice9.png").rename(tmp_path / "a/preview.png")
    with pytest.raises(ValueError, match=r"preview\.png .* give no order"):
        read_volume(tmp_path / "a")
    assert "spatial_ndim=2" in fail("predict", model, tmp_path / "a/preview.png", "-o", tmp_path)
    (tmp_path / "a/preview.png").unlink()
    with pytest.raises(ValueError, match=r"missing after .*slice8\.png"):
        read_volume(tmp_path / "a")
    save_hdf5(tmp_path / "a/shares.h5", VOLUME)
    assert "5 flat images" in fail("predict", model, tmp_path / "a", "-o", tmp_path / "out")
    for name in "z0_c0", "z0_c1", "z1_c0", "z1_c1":
        Image.fromarray(VOLUME[0]).save(tmp_path / f"{name}.png")
    with pytest.raises(ValueError, match="give no order"):
        read_volume(tmp_path)


def test_folders_of_masks_share_their_labels(tmp_path):
    (tmp_path / "images").mkdir()
    for name, order in ("a", [0, 1, 2]), ("b", [1, 0, 2]):
        save_slices(tmp_path / "images" / name, VOLUME)
        (tmp_path / "masks" / name).mkdir(parents=True)
        for z, plane in enumerate(np.array(order, np.uint8)[MASK]):
            paletted(plane, PALETTE[order]).save(tmp_path / "masks" / name / f"{z}.png")
    a, b = ([tmp_path / "images" / name, "--masks", tmp_path / "masks" / name] for name in "ab")
    succeed("fit", *a, *QUICK, "--set", "spatial_ndim=3", "-o", tmp_path / "m")
    assert json.loads(succeed("score", tmp_path / "m", *b, "--json").out)["jaccard"] > 0.95


def test_arrays_of_one_container_have_outputs_of_their_own(model, tmp_path):
    (
        save_hdf5(tmp_path / "a.h5", VOLUME, name="one"),
        save_hdf5(tmp_path / "a.h5", VOLUME, name="g/2"),
    )
    save_zarr(tmp_path / "b.ome.zarr", VOLUME)
    for name in "a.h5/one", "a.h5/g/2", "b.ome.zarr/s0":
        succeed("predict", model, tmp_path / name, "-o", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "a_one.h5",
        "a_g_2.h5",
        "b_s0.zarr",
    }


def test_a_flat_nifti_file_beside_a_preview(tmp_path):
    save_nifti(tmp_path / "deep.nii", VOLUME), save_nifti(tmp_path / "deep2.nii", VOLUME)
    Image.fromarray(MASK[0]).save(tmp_path / "preview.png")
    assert states_volume(tmp_path)
    nibabel.save(nibabel.Nifti1Image(VOLUME[3].T, np.eye(4)), tmp_path / "a.nii")
    ndftree.save(flat := segmenter().fit(VOLUME[3], MASK[3]), tmp_path / "m")
    succeed("predict", tmp_path / "m", tmp_path / "a.nii", "-o", tmp_path / "out", "--proba")
    shares = nibabel.load(tmp_path / "out/probabilities/a.nii").get_fdata()
    assert_array_equal(shares, flat.predict_proba(VOLUME[3]).swapaxes(0, 1)[:, :, None, None])


def test_a_tiffs_calibration_is_carried_on(tmp_path):
    notes = {"axes": "TZYX", "unit": "inch", "finterval": 2.5}
    tifffile.imwrite(tmp_path / "a.tif", np.stack([MASK, MASK]), imagej=True, metadata=notes)
    write_volume(tmp_path / "b.tif", [MASK, MASK], like=read_volume(tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert {"unit": "inch", "finterval": 2.5}.items() <= tiff.imagej_metadata.items()
    tifffile.imwrite(tmp_path / "a.tif", MASK, resolution=(2000, 2000), resolutionunit="CENTIMETER")
    write_volume(tmp_path / "b.tif", MASK, like=read_volume(tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert (tiff.imagej_metadata["unit"], tiff.pages.first.resolution) == ("cm", (2000, 2000))
    with pytest.raises(ValueError, match="cannot move them"):
        read_volume(tmp_path / "a.tif", axes="XYZ")


def test_an_ome_set_with_a_file_for_each_channel(tmp_path):
    parts = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="6"><UUID FileName="{c}.ome.tif">urn:uuid:{c}'
        "</UUID></TiffData>"
        for c in (0, 1)
    )
    pixels = (
        'DimensionOrder="XYZCT" Type="uint16" SizeX="24" SizeY="20" SizeZ="6" SizeC="2" SizeT="1"'
    )
    for c in 0, 1:
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{c}"><Image><Pixels {pixels}>{parts}'
        xml += "</Pixels></Image></OME>"
        tifffile.imwrite(tmp_path / f"{c}.ome.tif", VOLUME + c, description=xml, metadata=None)
    assert states_volume(tmp_path)
    assert_array_equal(read_volume(tmp_path / "1.ome.tif"), np.stack([VOLUME, VOLUME + 1], axis=3))
