"""Progress on a terminal, and in a log."""

import sys
from types import SimpleNamespace

import pytest

from ndftree._utils import _progress
from ndftree._utils._progress import progress_bar


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_bar("Working", 4, 1) as report:
        report(1)
    assert "\rWorking: 100%|" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("total", "second", "last"), [(4000, "0%", "100%"), (None, "20 trees", "3,599 trees")]
)
def test_an_hour_leaves_a_few_plain_lines_in_a_log(capsys, monkeypatch, total, second, last):
    now = 0
    monkeypatch.setattr(_progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress_bar("Working", total, 1) as report:
        for now in range(3600):
            report(now)
    lines = capsys.readouterr().err.split("\n")
    assert len(lines) == 11
    assert lines[1] == f"Working: {second}, 20.0 s"
    assert lines[-2:] == [f"Working: {last}, 3,599.0 s", ""]


def test_work_that_fails_is_not_called_done(capsys):
    with pytest.raises(ZeroDivisionError), progress_bar("Working", 4, 1) as report:
        report(1 / 0)
    assert capsys.readouterr().err == ""
