"""What the figures of images share."""

from collections.abc import Iterator
from pathlib import Path

import click
from benchmarks.image_data import CLASSES, Split, read_task

from ndftree.metrics import SegmentationScores


def read_tasks(folder: Path, is_painted: bool) -> Iterator[tuple[str, Split, Split]]:
    """Read the sets in a folder one by one, as a name, a training split and a test split."""
    names = [name for name in CLASSES if (folder / name).is_dir()]
    if not names:
        raise click.UsageError(f"The folder holds none of {', '.join(CLASSES)}.")
    return ((name, *read_task(folder / name, is_painted)) for name in names)


def percentages(scores: SegmentationScores) -> list[str]:
    """Return the global accuracy, the class average and the Jaccard score."""
    shares = scores.global_accuracy, scores.class_average, scores.jaccard
    return [f"{100 * share:.1f}" for share in shares]
