"""Strokes are kept on disk, and offered again."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import napari
import numpy as np
import pytest
from user import TRUTH, User, in_window, noisy, on_screen, wait_until

from ndftree._napari import _backups
from ndftree._napari._archive import read_records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pydantic")  # from napari

KILLED = """
import os, pathlib, sys
import platformdirs
platformdirs.user_data_path = lambda *names, **options: pathlib.Path(sys.argv[1])
from user import QApplication, User, noisy, pytest, wait_until
from napari.components import ViewerModel
application = QApplication([])
user = User(ViewerModel(), pytest.MonkeyPatch())
user.viewer.add_image(noisy())
strokes = user.paint_both()
wait_until(lambda: not user.panel.controller.keeper.is_busy)
print(strokes.data.tolist(), flush=True)
sys.stdin.read()
"""


def test_strokes_are_offered_after_a_kill(user, viewer, folder):
    command = [sys.executable, "-c", KILLED, str(folder.parent)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parent, **pipes) as process:
        painted = json.loads(process.stdout.readline())
        process.kill()
    viewer.add_image(noisy(seed=1))
    assert user.offer == ""
    viewer.add_image(noisy(), name="renamed")
    assert user.offer == "This image has 1 layer of strokes from before."
    user.click("Restore strokes")
    strokes = viewer.layers.selection.active
    np.testing.assert_array_equal(strokes.data, painted)
    assert (user.prediction == TRUTH).mean() > 0.9
    strokes.paint((2, 2), 1)
    assert (user.offer, len(list(folder.iterdir()))) == ("", 1)
    strokes.brush_size = 200
    strokes.paint((24, 32), 0)
    user.wait()
    assert list(folder.iterdir()) == []


@in_window
def test_strokes_are_kept_whatever_becomes_of_the_panel_and_the_layer(user, viewer):
    viewer.add_image(noisy())
    unchosen, removed, late = (user.new_strokes() for _ in range(3))
    unchosen.paint((5, 5), 1)
    removed.paint((5, 5), 2)
    viewer.layers.remove(removed)
    user.close_panel()
    late.paint((5, 5), 3)
    late.paint((30, 30), 4)
    late.undo()
    wait_until(lambda: "ndftree-backup" not in [thread.name for thread in threading.enumerate()])
    viewer.layers.clear()
    user.open_panel()
    viewer.add_image(noisy())
    assert "3 layers" in user.offer
    user.click("Restore strokes")
    restored = sorted((layer.data for layer in viewer.layers[1:]), key=np.max)
    np.testing.assert_array_equal(restored, [unchosen.data, removed.data, late.data])


def test_two_viewers_keep_their_strokes_of_one_image(user, viewer, monkeypatch):
    viewer.add_image(noisy())
    mine = user.new_strokes()
    mine.paint((5, 5), 1)
    user.wait()
    other = User(napari.components.ViewerModel(), monkeypatch)
    other.viewer.add_image(noisy())
    other.click("Restore strokes")
    theirs = other.viewer.layers.selection.active
    theirs.fill((5, 5), 2)  # which deletes the file that both had
    other.wait()
    other.close_panel()
    user.hasten_backups()
    wait_until(lambda: user.offer != "")
    user.restart()
    viewer.add_image(noisy())
    user.click("Restore strokes")
    assert sorted(layer.data[5, 5] for layer in viewer.layers[1:]) == [1, 2]


def test_painting_does_not_wait_for_the_disk(user, viewer, folder, monkeypatch):
    release, write = threading.Event(), _backups.write_records

    def slowly(*arguments, **options):
        release.wait(60)
        write(*arguments, **options)

    monkeypatch.setattr(_backups, "write_records", slowly)
    viewer.add_image(noisy())
    user.paint_both()
    wait_until(lambda: "Up to date" in user.panel.status.value)
    assert list(folder.glob("*")) == []
    release.set()
    user.wait()
    assert len(list(folder.glob("*"))) == 1


@on_screen
def test_an_edit_counts_though_napari_announces_it_first(user, viewer, folder):
    viewer.add_image(noisy())
    strokes = user.paint_both()
    user.look()  # until it is drawn, a layer also announces each edit afterwards
    strokes.events.paint.connect(lambda: time.sleep(0.3), position="last")  # other threads run
    strokes.paint((8, 8), 3)
    assert user.model.classes_.tolist() == [1, 2, 3]
    (path,) = folder.iterdir()
    np.testing.assert_array_equal(read_records(path)[0].strokes.to_array(), strokes.data)


def test_a_folder_that_cannot_be_written_is_reported_and_tried_again(user, viewer, folder):
    folder.write_text("in the way")
    viewer.add_image(noisy())
    user.paint_both()
    assert user.error.startswith(f"Strokes cannot be kept in {folder}")
    assert "prediction" in viewer.layers
    folder.unlink()
    user.hasten_backups()
    wait_until(lambda: user.error == "")
    assert len(list(folder.iterdir())) == 1


def test_strokes_come_back_without_a_channel_and_beside_a_damaged_file(user, viewer, folder):
    viewer.add_image(np.stack([noisy(), noisy(seed=1)]), channel_axis=0)
    painted = user.paint_both().data
    user.wait()
    (path,) = folder.iterdir()
    (damaged := path.with_stem(path.stem + "0")).write_bytes(path.read_bytes()[:-30])
    user.restart()
    viewer.add_image(noisy())
    user.click("Restore strokes")
    np.testing.assert_array_equal(viewer.layers.selection.active.data, painted)
    assert f"{damaged} is damaged" in user.error
