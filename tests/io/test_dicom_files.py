"""DICOM series and single images, against what SimpleITK reads."""

from pathlib import Path

import numpy as np
import pytest
from files import fail, succeed
from numpy.testing import assert_allclose, assert_array_equal
from pictures import phantom
from PIL import Image

import ndftree
from ndftree.io import read_image, read_volume, write_volume

nibabel, pydicom, itk = map(pytest.importorskip, ["nibabel", "pydicom", "SimpleITK"])

_FLOATS, MASK = phantom((6, 20, 24), spacing=(2, 0.5, 0.5), noise=0.1)
STORED = (500 * _FLOATS).astype(np.uint16)
AXIAL, SAGITTAL, OBLIQUE = (1, 0, 0, 0, 1, 0), (0, 1, 0, 0, 0, -1), (0.8, 0.6, 0, 0, 0, -1)
QUICK = ["--set=n_estimators=3", "--set=radius=2", "--set=n_boxes=4", "--set=use_position=False"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dataset(**attributes):
    made = pydicom.Dataset()
    made.update(attributes)
    return made


def save(path, pixels, shade="MONOCHROME2", **attributes):
    usual = {"SOPClassUID": pydicom.uid.CTImageStorage, "SeriesInstanceUID": "1.2.3"}
    image = dataset(**usual | attributes)
    image.set_pixel_data(pixels, shade, 12)
    image.save_as(path, enforce_file_format=True)


def save_series(folder, turn=AXIAL, step=None, name="IM{}", **attributes):
    """The files' names are not in the order of the slices."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    step = 2 * np.cross(turn[:3], turn[3:]) if step is None else np.array(step)
    for z, number in enumerate([3, 0, 5, 1, 4, 2]):
        save(
            Path(folder, name.format(number)),
            STORED[z],
            ImageOrientationPatient=list(turn),
            ImagePositionPatient=((10, -20, 30) + z * step).round(4).tolist(),
            PixelSpacing=[0.5, 0.75],
            RescaleSlope=2,
            RescaleIntercept=-1024,
            **attributes,
        )


def read_with_itk(folder):
    return itk.ReadImage(itk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))


@pytest.mark.parametrize("turn", [AXIAL, SAGITTAL, OBLIQUE])
def test_a_series_and_its_result_lie_where_itk_puts_them(turn):
    save_series("scan", turn)
    expected, volume = read_with_itk("scan"), read_volume("scan")
    turned = itk.DICOMOrient(expected, "RAS")
    assert_array_equal(volume, itk.GetArrayFromImage(turned))
    assert (volume.spacing, volume.unit) == (pytest.approx(turned.GetSpacing()[::-1]), "mm")
    write_volume("result.nii.gz", np.asarray(volume), like=volume)
    result = itk.ReadImage("result.nii.gz")
    assert_array_equal(itk.GetArrayFromImage(result), itk.GetArrayFromImage(expected))
    for method in "GetOrigin", "GetSpacing", "GetDirection":
        assert_allclose(getattr(result, method)(), getattr(expected, method)(), atol=1e-5)


@pytest.mark.parametrize("name", ["IM{}", "{}.dcm"])
def test_the_commands_take_series_with_nifti_masks(name):
    save_series("scans/a", name=name), Path("masks").mkdir()
    mask = itk.GetImageFromArray(MASK)
    mask.CopyInformation(read_with_itk("scans/a"))
    itk.WriteImage(mask, "masks/a.nii.gz")
    for scans, masks in ("scans", "masks"), ("scans/a", "masks/a.nii.gz"):
        succeed("fit", scans, "--masks", masks, *QUICK, "-o", "m.ndf")
        succeed("predict", "m.ndf", scans, "-o", "out")
        assert np.mean(itk.GetArrayFromImage(itk.ReadImage("out/a.nii.gz")) == MASK) > 0.98


def test_a_tilted_gantry_shears_the_affine():
    save_series("scan", (1, 0, 0, 0, 0.8, 0.6), step=(0, 0, 2))
    volume = read_volume("scan")
    write_volume("result.nii", MASK, like=volume)
    last = nibabel.affines.apply_affine(nibabel.load("result.nii").affine, (0, 10, 5))
    assert_allclose(last, (-10, 20 - 4, 30 + 3 + 10), atol=1e-4)
    assert volume.geometry.pixel_size(3) == pytest.approx(0.5 * 0.75 * 2 * 0.8)


def test_one_file_of_many_frames():
    save_series("scan")
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[dataset(PixelSpacing=[0.5, 0.75])],
        PixelValueTransformationSequence=[dataset(RescaleSlope=2, RescaleIntercept=-1024)],
    )
    places = [dataset(ImagePositionPatient=[10, -20, 40 - 2 * z]) for z in range(6)]
    each = [dataset(PlanePositionSequence=[place]) for place in places]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": each}
    save("a.dcm", STORED[::-1].copy(), **groups)
    volume, expected = read_volume("a.dcm"), read_volume("scan")
    assert_array_equal(volume, expected)
    assert_allclose(volume.geometry.affine, expected.geometry.affine)


def test_folders_that_make_no_volume():
    save_series("gap"), Path("gap/IM5").unlink()
    save_series("two"), save_series("two", name="B{}", SeriesInstanceUID="1.2.4")
    save_series("echoes"), save_series("echoes", name="B{}")
    for folder, cause in {
        "gap": "from 2 to 4 mm apart. Is one missing after IM0",
        "two": "2 DICOM series",
        "echoes": "several images at the place",
    }.items():
        with pytest.raises(ValueError, match=cause):
            read_volume(folder)
    save_series("whole")
    with pytest.raises(ValueError, match="2,880 voxels, which is over the limit"):
        read_volume("whole", max_image_pixels=2000)


def test_a_scout_and_a_note_are_passed_over():
    save_series("scan"), Path("scan/README").write_text("A scan.")
    save("scan/scout", STORED[0, :5], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert read_volume("scan").shape == STORED.shape


def test_radiographs_are_flat_images():
    Path("images").mkdir(), Path("masks").mkdir()
    for z, shade, pixels in (2, "MONOCHROME2", STORED[2]), (3, "MONOCHROME1", 4095 - STORED[3]):
        notes = {"ImagerPixelSpacing": [0.2, 0.2], "SeriesInstanceUID": f"1.2.{z}"}
        save(f"images/{z}.dcm", pixels, shade, **notes)
        Image.fromarray(MASK[z]).save(f"masks/{z}.png")
        assert_array_equal(read_image(f"images/{z}.dcm"), STORED[z], strict=True)
    succeed("fit", "images", "--masks", "masks", *QUICK, "-o", "m.ndf")
    assert ndftree.load("m.ndf").spacing_ == (0.2, 0.2)
    succeed("predict", "m.ndf", "images", "-o", "out")
    assert np.mean(read_image("out/3.png") == MASK[3]) > 0.95
    Path("images/3.dcm").write_bytes(Path("images/3.dcm").read_bytes()[:-99])
    assert "3.dcm cannot be read" in fail("score", "m.ndf", "images", "--masks", "masks")
