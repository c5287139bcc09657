"""Brings the state of an older file or pickle to the present format.

A step takes a model's "estimator", and changes its "fitted" in place. Released steps never change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

State: TypeAlias = dict[str, Any]

FORMAT_VERSION = 4


def _from_format_1(estimator: str, fitted: State) -> None:
    if estimator == "segmenter":
        # It has square pixels on one scale, and goes on refining its grid cell by cell.
        fitted |= {"spacing": np.ones(2), "unit": "", "normalizes": False, "head": None}
        fitted |= {"magnitudes": np.empty(0), "least_lead": 0.0}
    elif "classes" in fitted:
        fitted["classes"] = [fitted["classes"]]
        fitted["oob_outputs"] = fitted.get("oob_decision_function")
        for run in fitted.get("runs", []):
            run["draws"] = None


def _from_format_3(estimator: str, fitted: State) -> None:
    if estimator == "segmenter":
        # It knows no exposure, and its spacing is a real size only if it has a unit.
        fitted |= {"exposure": None, "matches_exposure": False, "lacks_depth": False}
        fitted |= {"image_side": 0.0, "knows_spacing": bool(fitted["unit"]), "has_instances": False}
        fitted["background"] = None
        if fitted["head"] is not None:  # its backbone goes on seeing red first
            fitted["head"]["backbone"] |= {"fingerprint": np.empty(0), "is_bgr": False}
        return
    fitted["encoder"] = {"blocks": _as_blocks(fitted["encoder"])}
    if estimator == "columns":
        return
    member, link = _as_member(estimator, fitted), {"type": fitted.get("link", "identity")}
    if "classes" in fitted and "link" not in fitted:
        link = {"type": "calibration", "power": fitted.get("probability_power", 1.0), "doubt": None}
    quantiles = fitted.get("quantiles")
    fitted |= {
        "members": [member | {"weight": 1.0}],
        "link": link,
        "quantiles": quantiles and quantiles | {"kind": "listed"},
        "out_of_bag": fitted.get("oob_outputs", fitted.get("oob_scores")),
    }


def _as_member(estimator: str, fitted: State) -> State:
    """Return format 3's one member, whose entries lie among those of the model."""
    if estimator == "soft":
        return fitted | fitted["forest"] | {"type": "soft_forest"}
    if "bags" in fitted:
        return fitted | {"type": "sum_of_trees"}
    if "runs" in fitted:
        return fitted | {"type": "mean_of_trees"}
    run = {"parameters": {"max_features": fitted["max_features"]}, "seeds": [0], "draws": None}
    return fitted | {"type": "mean_of_trees", "runs": [run], "draw": None}


def _as_blocks(encoder: State) -> list[State]:
    """Return format 3's encoder as blocks."""
    # Its numbers have no limits and no known spelling, and its texts match exactly.
    numbers = {name: encoder[name] for name in ("kinds", "origins", "flagged")}
    scaler = encoder["scaler"] and encoder["scaler"] | {"limits": None}
    blocks = [{"type": "numbers", **numbers, "scaler": scaler, "spellings": []}]
    counts = {"n_counted": encoder.get("n_counted")}
    columns = np.flatnonzero(encoder["kinds"] == 3).tolist()
    for column, codes in zip(columns, encoder["categories"], strict=True):
        block = {"type": "categories", "column": column, "is_lenient": False, **codes}
        blocks.append(block | counts if column in encoder.get("counted", []) else block)
    return blocks + [{"type": "pairs", **pair, **counts} for pair in encoder.get("pairs", [])]


# Each leads from a released version to the next. No release wrote version 2.
STEPS: dict[int, Callable[[str, State], None]] = {1: _from_format_1, 3: _from_format_3}


def check_version(version: object, source: str) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, but this ndftree reads only up to "
            f"{FORMAT_VERSION}. Upgrade ndftree to open it, unless it is damaged."
        )
    if version not in (*STEPS, FORMAT_VERSION):
        raise ValueError(f"{source} is not a valid ndftree model: its version is {version!r}.")


def migrate(estimator: str, fitted: State, version: int) -> State:
    for start, step in STEPS.items():
        if version <= start:
            step(estimator, fitted)
    return fitted
