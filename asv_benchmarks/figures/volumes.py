"""Volumes, labelled in three dimensions and slice by slice."""

import time

from benchmarks.volumes import MODELS, REAL, fit, read

from ._markdown import print_header, print_side_by_side


def measure(name: str, model: str) -> list[str]:
    train, test = (read(name, split, model) for split in ("train", "test"))
    start = time.perf_counter()
    fitted = fit(*train)
    middle = time.perf_counter()
    score = fitted.score(*test[:2])
    end = time.perf_counter()
    return [f"{figure:.1f}" for figure in (100 * score, middle - start, end - middle)]


def run() -> None:
    print_header("set", "Jaccard", "fit, s", "predict and score, s")
    for name in REAL or ["generated"]:
        print_side_by_side(name, (measure(name, model) for model in MODELS))
