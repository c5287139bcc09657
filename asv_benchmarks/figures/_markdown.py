"""Prints a Markdown table, a row at a time."""

from collections.abc import Iterable, Sequence


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: object) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_side_by_side(title: str, by_model: Iterable[Sequence[str]]) -> None:
    """Print a row in which each cell has one figure of every model."""
    print_row(title, *map(" / ".join, zip(*by_model, strict=True)))
