"""Warnings that point at the user's own line."""

import sys
import traceback
import warnings
from itertools import takewhile

_OUR_CALLERS = "ndftree.", "sklearn.callback."


def warn_caller(message: str) -> None:
    """Warn from the first frame outside this package. scikit-learn may have wrapped its `fit`."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    n_ours = len(list(takewhile(lambda name: name.startswith(_OUR_CALLERS), modules)))
    warnings.warn(message, stacklevel=n_ours + 1)
