"""The napari plugin: its parts that need no window, and then in_napari."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import run_script

from ndftree._napari._archive import Archive, read_records
from ndftree._napari._backups import Backup
from ndftree._napari._examples import ChannelStack, LayerSource, LiveExample, Strokes
from ndftree._napari._regions import Regions
from ndftree._napari._training import StrokeSet


def example(pixels, label=1, name="image"):
    labels = np.zeros(pixels.shape, np.uint8)
    labels[2, 2:6], labels[-2, 2:6] = label, label + 1
    return LiveExample(ChannelStack([LayerSource(name, pixels, None)]), labels, "strokes")


def test_in_real_napari(tmp_path):
    """Qt, OpenGL and napari's global settings would stay for all later tests, which also fork."""
    if not find_spec("napari"):
        pytest.skip("napari is not installed")
    command = [sys.executable, "-m", "pytest", "--tb=short", f"--basetemp={tmp_path / 'tests'}"]
    command += ["-p", "no:cacheprovider", str(Path(__file__).with_name("in_napari"))]
    settings = {name: str(tmp_path) for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
    settings["NAPARI_CONFIG"] = str(tmp_path / "settings.yaml")
    settings["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # or pytest recompiles all of napari
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        if not shutil.which("xvfb-run"):
            pytest.skip("there is neither a display nor xvfb-run")
        command = ["xvfb-run", "--auto-servernum", "-s", "-screen 0 1280x900x24", *command]
        settings["QT_QPA_PLATFORM"] = "xcb"
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_manifest_is_found_without_importing_napari_or_qt():
    script = """
        import importlib.util, pathlib, sys
        import ndftree._napari._archive, ndftree._napari._worker
        folders = importlib.util.find_spec("ndftree").submodule_search_locations
        assert any(pathlib.Path(folder, "napari.yaml").exists() for folder in folders)
        print([name for name in sys.modules if name.startswith(("napari", "qtpy", "PyQt"))])
    """
    assert run_script(script) == "[]"


@pytest.mark.parametrize(
    ("shape", "view"),
    [
        ((1300, 1100), np.s_[600:1250, 900:1000]),
        ((70, 600, 140), np.s_[50:51, 0:600, 10:140]),
        ((40, 130, 10), np.s_[0:40, 0:130, 0:10]),
    ],
)
def test_regions_cover_the_view_and_then_the_rest(shape, view):
    regions, counts = Regions(shape), np.zeros(shape, np.uint8)
    while region := regions.next_in_view(view):
        counts[region] += 1
        regions.finish(region)
    assert counts[view].all()
    assert counts.sum() == counts[view].size
    while region := regions.next_block(view):
        counts[region] += 1
        regions.finish(region)
    assert counts.all()
    assert regions.share_done == 1
    assert regions.next_in_view((slice(0, 5),) * len(shape)) is None


def test_strokes_are_copied_exactly(rng, monkeypatch):
    monkeypatch.setattr("ndftree._napari._examples._VALUES_PER_READ", 50)
    labels = rng.choice([0, 0, 0, -3, 70_000], (7, 5, 4)).T
    strokes = Strokes.read(labels)
    np.testing.assert_array_equal(strokes.to_array(), labels, strict=True)
    assert strokes.classes == {-3, 70_000}


def test_a_draft_reuses_the_final_models_radius(rng):
    painted, blank = example(rng.random((30, 30))), example(rng.random((9, 9)))
    blank.labels[:] = 0
    training = StrokeSet.read([blank, painted], None)
    assert training == StrokeSet.read([painted], None)
    final = training.fit(lambda: None)
    assert training.fit_draft(None, lambda: None).radius_ != final.radius_
    assert training.fit_draft(final, lambda: None).radius == final.radius_


def test_strokes_find_their_image_by_pixels_and_only_then_by_name(rng, tmp_path):
    pixels, other = rng.random((2, 9, 9))
    in_use = {1: example(pixels, 1, "a"), 2: example(pixels, 3, "b"), 3: example(other, 5, "a")}
    Archive().save(tmp_path / "s.npz", in_use)
    archive = Archive()
    archive.open(tmp_path / "s.npz", {})
    images = [
        LayerSource("b", pixels, None),
        LayerSource("a", pixels, None),
        LayerSource("c", other, None),
    ]
    found = {min(record.strokes.classes): at for record, at in archive.match(images)}
    assert found == {1: [1], 3: [0], 5: [2]}


def test_a_failed_save_leaves_the_older_file(rng, tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("The disk is full.")

    archive, path, painted = Archive(), tmp_path / "s.npz", example(rng.random((9, 9)))
    with pytest.raises(ValueError, match="no strokes to save"):
        archive.save(path, {})
    archive.save(path, {1: painted})
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="full"):
        archive.save(path, {1: example(rng.random((9, 9)), 3)})
    assert [record.strokes for record in read_records(path)] == [Strokes.read(painted.labels)]
    assert list(tmp_path.iterdir()) == [path]


def test_other_files_are_refused(rng, tmp_path):
    Archive().save(path := tmp_path / "s.npz", {1: example(rng.random((9, 9)))})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        read_records(path)
    np.savez(path, index='{"version": 3}')
    with pytest.raises(ValueError, match="newer version"):
        read_records(path)


def test_a_file_of_version_1_opens(rng, tmp_path):
    pixels, labels = rng.random((2, 9, 9)), np.eye(9, dtype=np.uint8)
    entry = {"name": "old", "image_names": ["a"], "first_axis_holds_channels": True}
    entry["digests"] = [hashlib.sha256(b"(2, 9, 9)" + pixels.astype("<f8").tobytes()).hexdigest()]
    index = json.dumps({"version": 1, "strokes": [entry]})
    np.savez(tmp_path / "s.npz", index=index, strokes_0=labels)
    archive = Archive()
    archive.open(tmp_path / "s.npz", {})
    ((record, positions),) = archive.match([LayerSource("b", pixels, None)])
    assert (record.first_axis, positions) == ("channels", [0])
    np.testing.assert_array_equal(record.strokes.to_array(), labels)


def kept_labels(backup, folder):
    while backup.is_busy:
        time.sleep(0.002)
    return sorted(max(read_records(path)[0].strokes.classes) for path in folder.iterdir())


def test_a_backup_gives_way_only_to_a_whole_later_one_of_its_layer(rng, tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("The disk is full.")

    backup, painted = Backup(tmp_path), example(rng.random((9, 9)))
    backup.save(painted)
    assert kept_labels(backup, tmp_path) == [2]
    painted.labels[0, 0] = 3
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez_compressed", fail)
        backup.save(painted)
        assert kept_labels(backup, tmp_path) == [2]
    assert "The disk is full." in backup.error
    backup.save(painted)
    assert (kept_labels(backup, tmp_path), backup.error) == ([3], "")
    backup.save(example(rng.random((9, 9)), 5))
    backup.save(example(rng.random((9, 9)), 7))
    assert kept_labels(backup, tmp_path) == [3, 6, 8]


def test_python_exits_only_once_the_backup_is_written(tmp_path):
    script = f"""
        import pathlib, time
        import numpy as np
        from ndftree._napari._backups import Backup
        from ndftree._napari._examples import ChannelStack, LiveExample, LayerSource
        write = np.savez_compressed
        np.savez_compressed = lambda *args, **arrays: (time.sleep(0.5), write(*args, **arrays))
        image = ChannelStack([LayerSource("a", np.eye(9), None)])
        Backup(pathlib.Path({str(tmp_path)!r})).save(LiveExample(image, np.eye(9, dtype=int), "s"))
    """
    run_script(script)
    (path,) = tmp_path.iterdir()
    np.testing.assert_array_equal(read_records(path)[0].strokes.to_array(), np.eye(9))
