"""Print the documentation's table of volumes, labelled in three dimensions and slice by slice.

Usage: NDFTREE_DATA=folder python compare_volumes.py
"""

import time

from benchmarks.volumes import MODELS, REAL, fit, read


def measure(name: str, model: str) -> list[str]:
    train, test = (read(name, split, model) for split in ("train", "test"))
    start = time.perf_counter()
    fitted, middle = fit(*train), time.perf_counter()
    score, end = fitted.score(*test[:2]), time.perf_counter()
    return [f"{own:.1f}" for own in (100 * score, middle - start, end - middle)]


def main() -> None:
    print("| set | Jaccard | fit, s | predict and score, s |\n|---|---|---|---|")
    for name in REAL or ["generated"]:
        columns = zip(*(measure(name, model) for model in MODELS), strict=True)
        print(f"| {name} | {' | '.join(map(' / '.join, columns))} |", flush=True)


if __name__ == "__main__":
    main()
