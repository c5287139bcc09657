"""Errors and warnings as text for the window."""

import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")

_this_thread = threading.local()


def describe(error: Exception) -> str:
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _ShowWarning:
    def __init__(self, previous: Callable[..., None]) -> None:
        self.previous = previous

    def __call__(self, message: Warning | str, *details: Any, **options: Any) -> None:
        if report := getattr(_this_thread, "report", None):
            report(str(message))
        else:
            self.previous(message, *details, **options)


def run_reporting_warnings(work: Callable[[], Value], report: Callable[[str], None]) -> Value:
    """Report only the work's warnings. `catch_warnings` would take napari's threads' too."""
    # napari sets its own hook when its event loop starts, so ours may have been replaced.
    if not isinstance(warnings.showwarning, _ShowWarning):
        warnings.showwarning = _ShowWarning(warnings.showwarning)
    _this_thread.report = report
    try:
        return work()
    finally:
        _this_thread.report = None
