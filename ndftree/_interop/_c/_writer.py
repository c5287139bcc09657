"""Joins a model's tables and the C templates."""

import re
from importlib.resources import files
from typing import Any

from ..._base import model_of
from ..._model import Model, Task
from ..._utils._atomic import open_atomically
from ..._utils._typing import PathLike
from ..._view import starts
from .._emitters import emitter_for
from .._spellings import reads_codes_as_text
from ._encoding import emit_encoder
from ._literals import Tables, numbers, texts
from ._members import LINK_EMITTERS, MEMBER_EMITTERS


def export_c(model: Any, path: PathLike, *, prefix: str = "model") -> None:
    """Write a fitted classifier or regressor as one C99 file, which needs no library and no heap.

    The file's first comment documents its functions. A tree or forest gives the library's
    probabilities or numbers to the last bit, a boosted model to about fourteen digits, and a soft
    forest to about five. A forest's quantiles are not exported.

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
    task, encoding = fitted.task, emit_encoder(fitted.encoder, reads_codes_as_text(model))
    constants = encoding.constants | {
        "N_COLUMNS": len(fitted.encoder.kinds),
        "N_OUTPUTS": task.n_outputs,
        "N_CLASSES": sum(map(len, task.classes)),
        "N_SCORES": fitted.n_scores,
        "N_VOTES": task.width,
    }
    predicting, labels = _emit_task(task, prefix)
    parts = [
        _template("interface.c", prefix),
        _template(f"{predicting}.h", prefix),
        _enum(constants, prefix),
        texts(f"const char *const {prefix}_columns[]", fitted.columns.titles),
        *labels,
        *(
            texts(f"static const char *const {prefix}_{name}[]", values)
            for name, values in encoding.texts.items()
        ),
        *_arrays(encoding.tables, prefix),
        *(_template(f"{name}.c", prefix) for name in ["rounding", *encoding.templates, "sigmoid"]),
        encoding.function.replace("@", prefix),
        *_emit_vote(fitted, prefix),
        _template(f"{predicting}.c", prefix),
    ]
    with open_atomically(path) as file:
        file.write(("\n\n".join(part.strip() for part in parts) + "\n").encode("ascii"))


def _template(name: str, prefix: str) -> str:
    return files(__package__).joinpath(f"{name}.in").read_text("ascii").replace("@", prefix)


def _enum(constants: dict[str, int], prefix: str) -> str:
    lines = (f"    {prefix}_{name} = {int(value)}" for name, value in constants.items())
    return "enum {\n" + ",\n".join(lines) + "\n};"


def _arrays(tables: Tables, prefix: str) -> list[str]:
    return [numbers(f"{prefix}_{name}", values) for name, values in tables.items()]


def _emit_vote(model: Model, prefix: str) -> list[str]:
    """Return the definitions that end in `vote`, which turns features into the model's outputs."""
    parts, calls = [_template("add_member.c", prefix)], []
    for number, member in enumerate(model.members):
        code = emitter_for(member, MEMBER_EMITTERS, "C")(member)
        name = f"{prefix}_member{number}"
        parts += [_enum(code.constants, name), *_arrays(code.tables, name)]
        parts += [_template(f"{part}.c", prefix).replace("$", name) for part in code.templates]
        calls.append(f"{prefix}_add_member({name}_score, {member.weight!r}, features, votes);")
    link = emitter_for(model.link, LINK_EMITTERS, "C")(model.link)
    parts += _arrays(link.tables, prefix)
    parts += [_template(f"{part}.c", prefix) for part in (*link.helpers, *link.steps)]
    calls += [f"{prefix}_{step}(votes);" for step in link.steps]
    head = f"static void {prefix}_vote(const float *features, double *votes)"
    return [*parts, head + "\n{\n    " + "\n    ".join(calls) + "\n}"]


def _emit_task(task: Task, prefix: str) -> tuple[str, list[str]]:
    """Return the template that turns votes into a prediction, and the definitions that it needs."""
    if not task.classes:
        return "regressor", []
    labels = [
        label.decode("latin-1") if isinstance(label, bytes) else str(label)
        for classes in task.classes
        for label in classes.tolist()
    ]
    names = texts(f"const char *const {prefix}_classes[]", labels)
    if task.n_outputs == 1:
        return "classifier", [names]
    return "multi_output", [names, numbers(f"{prefix}_class_starts", starts(task.widths))]
