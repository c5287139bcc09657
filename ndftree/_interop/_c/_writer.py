"""Joins a model's tables and the C templates."""

import re
from importlib.resources import files
from typing import Any

from ..._utils._atomic import open_atomically
from ..._utils._parameters import check_parameters
from ..._utils._typing import PathLike
from ..._view import ModelView, starts, view_of
from .._spellings import reads_codes_as_text
from ._encoding import emit_encoder
from ._literals import numbers, texts
from ._tables import grown_tables, soft_tables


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
    view = view_of(model, ["grown", "boosted", "soft"], refusal)
    if not (isinstance(prefix, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix)):
        raise ValueError(f"prefix must be a letter and then letters, digits or _, not {prefix!r}.")
    if view.soft:
        check_parameters({"routing": model.routing}, model._rules)
    tables, constants = soft_tables(view.soft) if view.soft else grown_tables(view.trees)
    if view.boosting:
        tables["baseline"] = view.boosting.baseline
        constants["IS_LOGARITHM"] = view.boosting.link == "exp"
    if view.power != 1:
        tables["power"] = [view.power]
    if view.classes is not None:
        tables["doubt"] = [view.doubt.chance] if view.doubt else []
        tables["doubt_shares"] = view.doubt.shares if view.doubt else []
        constants["HAS_DOUBT"] = view.doubt is not None
    task, labels = _task(view, prefix)
    encoding = emit_encoder(view.inputs.encoder, reads_codes_as_text(model))
    tables = encoding.tables | tables
    constants |= encoding.constants | {
        "N_COLUMNS": model.n_features_in_,
        "N_OUTPUTS": view.n_outputs,
        "N_CLASSES": sum(map(len, view.output_classes)),
        "N_VOTES": view.width,
    }
    enum = ",\n".join(f"    {prefix}_{name} = {int(value)}" for name, value in constants.items())

    def template(name: str) -> str:
        return files(__package__).joinpath(f"{name}.in").read_text("ascii").replace("@", prefix)

    doubt = [] if view.classes is None else ["doubt"]
    parts = [
        template("interface.c"),
        template(f"{task}.h"),
        f"enum {{\n{enum}\n}};",
        texts(f"const char *const {prefix}_columns[]", view.inputs.titles),
        *labels,
        *(
            texts(f"static const char *const {prefix}_{name}[]", values)
            for name, values in encoding.texts.items()
        ),
        *(numbers(f"{prefix}_{name}", values) for name, values in tables.items()),
        *(template(f"{name}.c") for name in ["rounding", *encoding.templates]),
        encoding.function.replace("@", prefix),
        *(template(f"{name}.c") for name in ["arithmetic", *_voting(view), *doubt, task]),
    ]
    with open_atomically(path) as file:
        file.write(("\n\n".join(part.strip() for part in parts) + "\n").encode("ascii"))


def _voting(view: ModelView[Any]) -> list[str]:
    """Return the templates that turn features into votes."""
    if view.soft:
        return ["soft"]
    leaves = "value_leaves" if view.trees[0].has_values else "class_leaves"
    mean = "mean" if view.power == 1 else "sharpened"
    return [leaves, "grown", "boosted" if view.boosting else mean]


def _task(view: ModelView[Any], prefix: str) -> tuple[str, list[str]]:
    """Return the template that turns votes into a prediction, and the definitions that it needs."""
    if view.classes is None:
        return "regressor", []
    labels = [
        label.decode("latin-1") if isinstance(label, bytes) else str(label)
        for classes in view.output_classes
        for label in classes.tolist()
    ]
    names = texts(f"const char *const {prefix}_classes[]", labels)
    if view.n_outputs == 1:
        return "classifier", [names]
    counts = list(map(len, view.output_classes))
    return "multi_output", [names, numbers(f"{prefix}_class_starts", starts(counts))]
