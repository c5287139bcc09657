"""How a fitted segmenter's masks were stored, and what its classes are called."""

from typing import Any

from ..._format._state import reading
from ..._image import pixel_model_of
from ..._image._objects._borders import CLASS_NAMES
from ._masks import Convention


def convention_of(model: Any) -> Convention | None:
    with reading("The model's file"):
        return None if model._notes.masks is None else Convention.unpack(model._notes.masks)


def class_names(model: Any) -> dict[Any, str]:
    if pixel_model_of(model).has_instances:
        return dict(CLASS_NAMES)
    convention = convention_of(model) or Convention("grey")
    return {label: convention.name_of(label) for label in model.classes_.tolist()}
