"""Names and other text, as ONNX can hold them."""

from collections.abc import Iterable, Sequence


def checked_text(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"{text!r} holds a zero byte, which would end a string in a runtime.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{text!r} cannot be written in UTF-8, which ONNX needs.") from None
    return text


def distinct_names(wanted: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Add underscores to each name that is empty, repeated or taken. The others stay."""
    used, reserved, names = {"", *taken}, set(wanted), []
    for name in map(checked_text, wanted):
        if name in used:
            while name in used or name in reserved:
                name += "_"
        used.add(name)
        names.append(name)
    return names
