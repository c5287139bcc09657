"""Joins a model's tables and the C templates."""

import re
from typing import Any

from ..._base import model_of
from ..._input import Encoder
from ..._model import Model, Task
from ..._utils._atomic import open_atomically
from ..._utils._typing import PathLike
from ..._view import starts
from .._emitters import emitter_for
from .._spellings import label_texts
from ._encoding import emit_encoder, with_inputs
from ._literals import Code, number_literal, template, texts
from ._members import LINK_EMITTERS, MEMBER_EMITTERS


def export_c(model: Any, path: PathLike, *, prefix: str = "model") -> None:
    """Write a fitted classifier or regressor as one C99 file, which needs no library and no heap.

    The file's first comment documents its functions. A tree or forest gives the library's
    probabilities or numbers to the last bit, a boosted model to about fourteen digits, and a soft
    forest or an ensemble to about five. Quantiles are not exported.

    Parameters
    ----------
    model : a fitted ndftree classifier or regressor
    path : str or path
    prefix : str, default="model"
        Starts every name in the file, so that one program can hold several models.
    """
    refusal = "export_c takes ndftree's regressors and classifiers of tables, not a {}."
    fitted = model_of(model, refusal)
    if not (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix)):
        raise ValueError(f"prefix must be a letter and then letters, digits or _, not {prefix!r}.")
    task = fitted.task
    constants = {
        "N_COLUMNS": len(fitted.encoder.kinds),
        "N_FEATURES": len(fitted.encoder.feature_columns),
        "N_OUTPUTS": task.n_outputs,
        "N_CLASSES": sum(map(len, task.classes)),
        "N_SCORES": fitted.n_scores,
        "N_VOTES": task.width,
    }
    predicting, labels = _emit_task(task, prefix)
    parts = [
        template("interface.c", prefix),
        *_declare_text(fitted.encoder, prefix),
        with_inputs(template(f"{predicting}.h", prefix), fitted.encoder),
        texts(f"const char *const {prefix}_columns[]", fitted.columns.titles),
        *labels,
        *Code(["rounding", "sigmoid", "add_member"], {}, constants).source(prefix),
        *emit_encoder(fitted.encoder, prefix),
        *_emit_vote(fitted, prefix),
        with_inputs(template(f"{predicting}.c", prefix), fitted.encoder).replace(
            "<offsets>", _offsets(fitted)
        ),
    ]
    with open_atomically(path) as file:
        file.write(("\n\n".join(part.strip() for part in parts) + "\n").encode("ascii"))


def _offsets(model: Model) -> str:
    """Return what the votes start from. The scores are the last of them."""
    cells = [f"row[{column}]" for column in model.offset_columns]
    return ", ".join(["0"] * (model.task.width - len(cells)) + cells) if cells else "0"


def _declare_text(encoder: Encoder, prefix: str) -> list[str]:
    if not encoder.texts:
        return []
    marks = ", ".join(str(int(j in encoder.texts)) for j in range(len(encoder.kinds)))
    return [template("with_text.h", prefix), f"const char {prefix}_reads_text[] = {{{marks}}};"]


def _emit_vote(model: Model, prefix: str) -> list[str]:
    """Return the definitions that end in `vote`, which turns features into the model's outputs."""
    parts, calls = [], []
    for number, member in enumerate(model.members):
        name, weight = f"{prefix}_member{number}", number_literal(float(member.weight))
        parts += emitter_for(member, MEMBER_EMITTERS, "C")(member).source(prefix, name)
        calls.append(f"{prefix}_add_member({name}_score, {weight}, features, votes);")
    link, steps = emitter_for(model.link, LINK_EMITTERS, "C")(model.link)
    parts += link.source(prefix)
    calls += [f"{prefix}_{step}(votes);" for step in steps]
    head = f"static void {prefix}_vote(const float *features, double *votes)"
    return [*parts, head + "\n{\n    " + "\n    ".join(calls) + "\n}"]


def _emit_task(task: Task, prefix: str) -> tuple[str, list[str]]:
    """Return the template that turns votes into a prediction, and the definitions that it needs."""
    if not task.classes:
        return "regressor", []
    labels = [text for classes in task.classes for text in label_texts(classes)]
    names = texts(f"const char *const {prefix}_classes[]", labels)
    if task.n_outputs == 1:
        return "classifier", [names]
    return "multi_output", [names, *Code([], {"class_starts": starts(task.widths)}).source(prefix)]
