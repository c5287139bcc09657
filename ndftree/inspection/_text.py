"""Small pieces of text and HTML. Whatever a user named stays plain text in them."""

from collections.abc import Sequence
from html import escape


def printable(text: object, limit: int | None = None) -> str:
    """Spell out control characters, and shorten the middle of what is too long."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    if limit is None or len(shown) <= limit:
        return shown
    return f"{shown[: limit - limit // 3 - 1]}…{shown[-(limit // 3) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def some_of(names: Sequence[str], count: int) -> str:
    rest = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(names[:count]) + rest


def in_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def in_figures(value: float) -> str:
    """Spell a number to five figures, or with all its whole digits."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:z,.5g}"


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Line up cells, with the first column to the left and the others as `align` says."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{align if i else '<'}{width}" for i, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ["left", *[align] * (len(cells) - 1)]
        return "".join(
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"
