"""Tells scikit-learn's callbacks how a fit goes. Before its version 1.9 there are none."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._model import Model

__all__ = ["CallbackSupportMixin", "FitTasks", "with_callbacks"]

Method = TypeVar("Method", bound=Callable[..., Any])

try:
    from sklearn import callback
    from sklearn.callback import CallbackSupportMixin
except ImportError:
    callback = None

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass


def with_callbacks(fit: Method) -> Method:
    return callback.with_callbacks(fit) if callback else fit


class FitTasks:
    """One fit as a task of the callbacks, with a subtask for each of its steps."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, has_steps: bool) -> None:
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        self._arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._root = estimator._init_callback_context(max_subtasks=None if has_steps else 0)
        self._root.call_on_fit_task_begin(**self._arguments)

    def report_step(self, model_so_far: Callable[[], Model]) -> bool:
        """Return whether a callback asks to stop. Only one that reads the model pays for it."""
        step = self._root.subcontext("rounds").call_on_fit_task_begin(**self._arguments)
        return bool(
            step.call_on_fit_task_end(
                **self._arguments, reconstruction_attributes=lambda: {"_model": model_so_far()}
            )
        )

    def end(self) -> None:
        self._root.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})
