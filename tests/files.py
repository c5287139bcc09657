"""Runs the command line, and writes small files for it."""

import io
import shutil
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import ndftree
from ndftree._cli import main
from ndftree._format._files import to_bytes
from ndftree._image._predict._labelling import Labeller

PALETTE = np.array([[0, 0, 0], [200, 10, 10], [10, 10, 200]], np.uint8)
_RAMP = 256 * np.arange(256, dtype=np.uint16)
# ImageJ's look-up tables, as a TIFF stores them.
DISPLAY_TABLES = {
    "green": np.stack([0 * _RAMP, _RAMP, 0 * _RAMP]),
    "inverted": np.stack([_RAMP[::-1]] * 3),
}


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(list(map(str, arguments)))
    return Result(status, out.getvalue(), err.getvalue())


def succeed(*arguments):
    result = run(*arguments)
    assert result.status == 0, result.err
    return result


def fail(*arguments):
    """Return the one line that the command ends with."""
    result = run(*arguments)
    assert result.status in (1, 2)
    assert not result.out
    assert result.err.splitlines()[-1].startswith("Error: ")
    return result.err.splitlines()[-1]


def interrupt_third_tile(monkeypatch):
    """Press Ctrl-C once, and return a list that grows by each tile that is begun."""
    real, calls = Labeller.predict, []

    def predict(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Labeller, "predict", predict)
    return calls


def starting_with(write_files):
    """Return two fixtures, by which each test works on a copy of files that are written once."""

    @pytest.fixture(scope="module")
    def originals(tmp_path_factory):
        with chdir(folder := tmp_path_factory.mktemp("originals")):
            write_files()
        return folder

    @pytest.fixture(autouse=True)
    def copies(originals, tmp_path, monkeypatch):
        shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)

    return originals, copies


def without_spelling(path):
    """Return a model's bytes, less its notes on the training file."""
    model = ndftree.load(path)
    model._notes = replace(model._notes, spelling=None, fingerprint=None)
    return to_bytes(model)


def people(n=120, seed=0):
    """A header and rows of text."""
    rng = np.random.default_rng(seed)
    rows = [["age", "pay", "town", "joined", "member", "plan"]]
    for at in range(n):
        age, pay = rng.integers(18, 70), rng.uniform(1, 5000)
        town = rng.choice(["Köln", "São Paulo", "Oslo"])
        plan = "gold" if pay > 3000 else "basic" if town == "Oslo" else "free"
        day = np.datetime64("2023-01-01") + np.timedelta64(at, "D")
        member = str(at % 3 == 0).lower()
        rows.append([str(age) if at % 10 else "", f"{pay:.2f}", str(town), str(day), member, plan])
    return rows


def as_text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def paletted(mask, palette=PALETTE):
    picture = Image.fromarray(mask)
    picture.putpalette(palette.tobytes())
    return picture
