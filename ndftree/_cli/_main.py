"""Runs a command, and turns whatever goes wrong into one sentence and an exit status."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence

import click

from ._commands import ndftree
from ._messages import explain, say

_FAILED = 1
_INTERRUPTED = 130


def _write_utf8() -> None:
    """Write UTF-8 and plain line ends, where Windows would use its code page and CRLF."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.platform == "win32":
        _write_utf8()
    # The reader raises what matters.
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {explain(message)}")
        try:
            return ndftree.main(arguments, "ndftree", standalone_mode=False) or 0
        except (KeyboardInterrupt, click.Abort):
            say("Interrupted.")
            return _INTERRUPTED
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message(), err=True)
            return error.exit_code
        except click.ClickException as error:
            say(f"Error: {error.format_message()}")
            return error.exit_code
        except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
            say(f"Error: {explain(error)}")
            return _FAILED
