"""The examples in the manual and in docstrings run, and print what the manual shows.

A block of text right after an example is its output. Run this file to write those blocks anew.
"""

import doctest
import io
import re
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from ndftree import _boosting, _cli, _forest, _object_metrics, _tree, metrics
from ndftree._image import _segmenter
from ndftree._soft import _classifier

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(
    r"(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)```\n)(?P<shown>\n```text\n.*?```\n)?",
    re.DOTALL,
)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))]
    if "```python" in page.read_text("utf-8")
]
NEEDED_MODULES = {"soft": "torch", "dask": "dask", "onnx": "onnxruntime", "boosting": "optuna"}


def with_fresh_output(text: str) -> str:
    """Run a page's Python blocks, and those commands whose output it shows."""
    namespace: dict[str, object] = {}

    def run(example: re.Match[str]) -> str:
        printed = io.StringIO()
        with redirect_stdout(printed):
            if example["language"] == "python":
                exec(example["code"], namespace)
            elif example["shown"]:
                with redirect_stderr(printed):
                    for command in example["code"].splitlines():
                        assert _cli.main(shlex.split(command)[1:]) == 0, printed.getvalue()
        output = printed.getvalue()
        return example["block"] + (f"\n```text\n{output}```\n" if output else "")

    with TemporaryDirectory() as folder, chdir(folder):
        return EXAMPLE.sub(run, text)


def without_figures(text: str) -> list[str]:
    """Return the words without their numbers, since a fit repeats only on one instruction set."""
    return re.sub(r"[-+]?\d[\d.,]*|[][]", " ", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    if module := NEEDED_MODULES.get(page.stem):
        pytest.importorskip(module)
    text = page.read_text("utf-8")
    assert "```text" in text
    assert without_figures(with_fresh_output(text)) == without_figures(text)


@pytest.mark.parametrize(
    "module", [_boosting, _forest, _tree, _classifier, _segmenter, metrics, _object_metrics]
)
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_output(page.read_text("utf-8")), "utf-8")
