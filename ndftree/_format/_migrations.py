"""The one chain of steps that brings an older file or pickle to the present format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._utils._typing import Array

State: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, Array]


class Step(NamedTuple):
    """What changed from one format version to the next."""

    # Takes a model's "estimator", "parameters" and "fitted", which is None before a fit.
    model: Callable[[State], State] = dict
    # Takes the arrays of each tree, wherever it is stored.
    tree: Callable[[Arrays], Arrays] = dict


def _to_several_outputs(state: State) -> State:
    """A classifier lists its outputs, and a forest's runs may record the rows that they drew."""
    fitted = state["fitted"]
    if fitted is not None and state["estimator"] in ("tree", "forest", "soft"):
        fitted["classes"] = [fitted["classes"]]
        for run in fitted.get("runs", []):
            run["draws"] = None
        if "oob_decision_function" in fitted:
            fitted["oob_outputs"] = fitted.pop("oob_decision_function")
    return state


def _to_probability_power(state: State) -> State:
    """A fitted forest goes on giving the plain mean of its trees, even if it is fitted again."""
    if state["fitted"] is not None and state["estimator"] == "forest":
        state["parameters"]["probability_power"] = state["fitted"]["probability_power"] = 1.0
    return state


def _to_volumes(state: State) -> State:
    """A fitted segmenter has square pixels on one scale.

    It goes on refining its grid cell by cell, and reading the colours of ImageJ's display tables.
    """
    if state["fitted"] is not None and state["estimator"] == "segmenter":
        state["fitted"] |= {"spacing": np.ones(2), "unit": "", "normalizes": False}
        state["fitted"] |= {"magnitudes": np.empty(0), "least_lead": 0.0, "display_colours": True}
    return state


def _to_version_2(state: State) -> State:
    return _to_volumes(_to_probability_power(_to_several_outputs(state)))


def _to_backbones(state: State) -> State:
    if state["fitted"] is not None and state["estimator"] == "segmenter":
        state["fitted"]["head"] = None
    return state


def _to_blocks(state: State) -> State:
    """An encoder is a list of blocks. Its numbers have no limits, and its texts match exactly."""
    if state["fitted"] is None or "encoder" not in state["fitted"]:
        return state
    encoder = state["fitted"]["encoder"]
    numbers = {name: encoder[name] for name in ("kinds", "origins", "flagged")}
    scaler = encoder["scaler"] and encoder["scaler"] | {"limits": None}
    blocks = [{"type": "numbers", **numbers, "scaler": scaler}]
    counts = {"n_counted": encoder.get("n_counted")}
    columns = np.flatnonzero(encoder["kinds"] == 3).tolist()
    for column, codes in zip(columns, encoder["categories"], strict=True):
        block = {"type": "categories", "column": column, "is_lenient": False, **codes}
        blocks.append(block | counts if column in encoder.get("counted", []) else block)
    blocks += [{"type": "pairs", **pair, **counts} for pair in encoder.get("pairs", [])]
    state["fitted"]["encoder"] = {"blocks": blocks}
    return state


def _to_spellings(state: State) -> State:
    """A model does not know how its columns were written, nor whether its times had a zone."""
    if state["fitted"] is not None and "encoder" in state["fitted"]:
        state["fitted"]["encoder"]["blocks"][0]["spellings"] = []
    return state


def _to_kinds_of_quantiles(state: State) -> State:
    """A regressor goes on taking its quantiles from its list of held-out rows."""
    if state["fitted"] is not None and state["fitted"].get("quantiles") is not None:
        state["fitted"]["quantiles"]["kind"] = "listed"
    return state


def _to_exposures(state: State) -> State:
    """A segmenter knows no exposure. Its spacing is a real size only if it has a unit."""
    if state["fitted"] is not None and state["estimator"] == "segmenter":
        state["fitted"] |= {"exposure": None, "matches_exposure": False}
        state["fitted"] |= {"lacks_depth": False, "image_side": 0.0}
        state["fitted"]["knows_spacing"] = bool(state["fitted"]["unit"])
    return state


def _to_fingerprints(state: State) -> State:
    """A backbone has no fingerprint, and goes on seeing red first."""
    if state["fitted"] is not None and state["fitted"].get("head") is not None:
        state["fitted"]["head"]["backbone"] |= {"fingerprint": np.empty(0), "is_bgr": False}
    return state


def _to_version_4(state: State) -> State:
    for step in (
        _to_blocks,
        _to_spellings,
        _to_kinds_of_quantiles,
        _to_exposures,
        _to_fingerprints,
    ):
        state = step(state)
    return state


# The first step leads from version 1 to version 2. A released step never changes.
STEPS = [Step(_to_version_2), Step(_to_backbones), Step(_to_version_4)]


def format_version() -> int:
    return len(STEPS) + 1


def check_version(version: object, source: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{source} is not a valid ndftree model: its version is {version!r}.")
    if version > format_version():
        raise ValueError(
            f"{source} has format version {version}, but this ndftree reads only up to "
            f"{format_version()}. Upgrade ndftree to open it, unless it is damaged."
        )


def migrate_tree(arrays: Arrays, version: int) -> Arrays:
    for step in STEPS[version - 1 :]:
        arrays = step.tree(arrays)
    return arrays


def migrate_model(state: State, version: int) -> State:
    for step in STEPS[version - 1 :]:
        for holder in _tree_holders(state["fitted"] or {}):
            each = [step.tree(arrays) for arrays in split_trees(holder["trees"])]
            holder["trees"] = join_trees(each, holder["trees"]["smoothings"])
        state = step.model(state)
    return state


def _tree_holders(fitted: State) -> Iterator[State]:
    holders = [fitted, fitted.get("quantiles") or {}, *fitted.get("stages", [])]
    return (holder for holder in holders if "trees" in holder)


def join_trees(each: Sequence[Mapping[str, Array]], smoothings: Sequence[float]) -> State:
    """Put the trees' arrays end to end, where they compress better."""
    names = list(each[0])
    return {
        "smoothings": np.array(smoothings),
        "lengths": np.array([[len(arrays[name]) for name in names] for arrays in each], np.int64),
        **{name: np.concatenate([arrays[name] for arrays in each]) for name in names},
    }


def split_trees(joined: State) -> list[Arrays]:
    """The columns of "lengths" follow the order of the arrays, whichever those are."""
    names = [name for name in joined if name not in ("smoothings", "lengths")]
    lengths, totals = joined["lengths"], [len(joined[name]) for name in names]
    is_valid = lengths.dtype == np.int64 and 0 <= lengths.min() <= lengths.max() < 2**40
    if not (is_valid and lengths.sum(axis=0).tolist() == totals):
        raise ValueError("its trees' arrays have the wrong lengths")
    ends = np.cumsum(lengths[:-1], axis=0).T
    parts = [np.split(joined[name], own) for name, own in zip(names, ends, strict=True)]
    return [dict(zip(names, own, strict=True)) for own in zip(*parts, strict=True)]
