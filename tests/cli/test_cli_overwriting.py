"""What the commands write over, and what they keep."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from files import as_text, fail, people, starting_with, succeed
from helpers import needs_posix
from pictures import scenes, segmenter
from PIL import Image

import ndftree
from ndftree._cli import _demo
from ndftree.io import read_volume

COMMANDS = {
    "fit": "fit train.csv --target plan --estimator tree -o out",
    "refine": "refine m.ndf train.csv -o out",
    "compress": "compress m.ndf train.csv --max-bytes 1MB -o out",
    "predict": "predict m.ndf train.csv -o out",
    "parquet": "predict m.ndf train.csv -o out.parquet",
    "c": "export m.ndf -o out",
    "onnx": "export m.ndf -o out.onnx",
    "report": "inspect m.ndf --html out",
}
IMAGES, MASKS = scenes(2, (24, 32), noise=10)
EXTRAS = "--overlay", "--proba", "--objects"


def write_files():
    Path("train.csv").write_text(as_text(people()), "utf-8")
    succeed(
        "fit",
        "train.csv",
        "--target",
        "plan",
        "--estimator=forest",
        "--set",
        "n_estimators=2",
        "-o",
        "m.ndf",
    )


originals, copies = starting_with(write_files)


@pytest.fixture(scope="module")
def labeller(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "segmenter.ndf"
    ndftree.save(segmenter().fit(IMAGES, MASKS), path)
    return path


def every_file():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_keeps_all(*command):
    before = every_file()
    assert "is kept: choose another output, or add --force" in fail(*command)
    assert every_file() == before


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_is_replaced_only_by_force(name):
    command = COMMANDS[name].split()
    if name == "onnx":
        pytest.importorskip("onnx")
    output = Path(command[-1])
    for text in ("plan\ngold\n", "/* uses ndftree */ int main() {}", "<!doctype html><p>ndftree"):
        output.write_text(text)
        assert_keeps_all(*command)
    succeed(*command, "--force")
    assert b"<p>ndftree" not in output.read_bytes()
    succeed(*command)
    output.write_bytes(b"")
    succeed(*command)
    assert output.stat().st_size


@pytest.mark.parametrize("first", ["fit", "predict", "c", "report"])
def test_one_kind_of_output_does_not_replace_another(first):
    succeed(*COMMANDS[first].split())
    for second in {"fit", "predict", "c", "report"} - {first}:
        assert_keeps_all(*COMMANDS[second].split())


def test_predictions_are_replaced_until_they_are_edited():
    command = COMMANDS["predict"].split()
    succeed(*command)
    succeed(*command, "--proba", "--id", "town")
    status = Path("out").stat()
    Path("out").write_bytes(Path("out").read_bytes().replace(b"gold", b"free"))
    assert_keeps_all(*command)
    os.utime("out", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_keeps_all(*command)


@needs_posix
def test_force_replaces_no_input():
    Path("link").symlink_to("train.csv")
    for output in ("train.csv", "link", "m.ndf"):
        assert "is an input" in fail("predict", "m.ndf", "train.csv", "-o", output, "--force")
    os.mkfifo("pipe")
    assert "not a regular file" in fail("export", "m.ndf", "-o", "pipe")


@pytest.mark.parametrize(
    "name",
    [
        "a.npy",
        "overlays/a.png",
        "probabilities/a.npy",
        "objects/a.csv",
        "objects/a.npy",
        "summary.csv",
    ],
)
def test_every_output_of_an_image_is_guarded(name, labeller):
    np.save("a.npy", IMAGES[0])
    command = "predict", labeller, "a.npy", "-o", "out", *EXTRAS
    Path("out", name).parent.mkdir(parents=True)
    with Path("out", name).open("wb") as file:
        np.save(file, MASKS[1])
    assert_keeps_all(*command)
    succeed(*command, "--force")
    succeed(*command)


def test_a_corrected_picture_is_kept_with_its_tags(labeller):
    Image.fromarray(IMAGES[0]).save("a.tif")
    command = "predict", labeller, "a.tif", "-o", "out"
    succeed(*command)
    with Image.open("out/a.tif") as picture:
        corrected, software = picture.point(lambda label: 2 - label), picture.tag_v2[305]
    corrected.save("out/a.tif", software=software)
    assert_keeps_all(*command)
    assert "1 skipped" in succeed(*command, "--skip-existing").err


def correct_nifti(path):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.load(path, mmap=False)
    labels = np.asarray(image.dataobj).copy()
    labels[0, 0] = 7
    nibabel.save(type(image)(labels, image.affine, image.header), path)


def correct_hdf5(path):
    with pytest.importorskip("h5py").File(path, "r+") as file:
        file["labels"][0, 0] = 7


def correct_zarr(path):
    pytest.importorskip("zarr").open(path, mode="r+")["0"][0, 0] = 7


def save_scans():
    """Write one small volume in several formats, and a model for it."""
    volume = np.stack([IMAGES[0][..., 0]] * 6)
    ndftree.save(segmenter(spatial_ndim=3).fit(volume, np.stack([MASKS[0]] * 6)), "v.ndf")
    nibabel = pytest.importorskip("nibabel")
    nibabel.save(nibabel.Nifti1Image(volume.T, np.eye(4)), "a.nii.gz")
    with pytest.importorskip("h5py").File("a.h5", "w") as file:
        file["raw"] = volume
    pytest.importorskip("zarr").save_array("a.zarr", volume)


@pytest.mark.parametrize(
    ("name", "correct"),
    [("a.nii.gz", correct_nifti), ("a.h5", correct_hdf5), ("a.zarr", correct_zarr)],
)
def test_a_corrected_volume_is_kept(name, correct):
    save_scans()
    command = "predict", "v.ndf", name, "-o", "out", "--proba"
    succeed(*command)
    succeed(*command)
    correct(Path("out", name))
    assert_keeps_all(*command)
    succeed(*command, "--force")
    assert np.max(read_volume(Path("out", name))) < 7


def test_force_removes_no_folder_that_holds_an_input():
    save_scans()
    Path("out/a.zarr").mkdir(parents=True)
    shutil.copy("v.ndf", "out/a.zarr")
    command = "predict", "out/a.zarr/v.ndf", "a.zarr", "-o", "out", "--force"
    assert "holds an input" in fail(*command)


def test_the_demo_keeps_a_picture_of_the_users(monkeypatch):
    monkeypatch.setattr(_demo, "classify_digits", lambda: None)
    monkeypatch.setattr(_demo, "predict_numbers", lambda: None)
    monkeypatch.setattr(_demo, "load_sample_image", lambda _: np.zeros((427, 640), np.uint8))
    Image.fromarray(IMAGES[0]).save("overlay.png")
    assert_keeps_all("demo", "-o", ".")
    succeed("demo", "-o", ".", "--force")
    succeed("demo", "-o", ".")
