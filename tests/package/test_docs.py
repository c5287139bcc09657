"""The examples in the manual and in docstrings run."""

import doctest
import re
from pathlib import Path

import pytest

from ndftree import _boosting, _forest, _tree, metrics
from ndftree._image import _segmenter
from ndftree._soft import _classifier

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_pages(page, tmp_path, monkeypatch, capsys):
    extras = {"soft": "torch", "dask": "dask", "backbones": "transformers", "onnx": "onnxruntime"}
    if extra := extras.get(page.removesuffix(".md")):
        pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(EXAMPLES[page]), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("module", [_boosting, _forest, _tree, _classifier, _segmenter, metrics])
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0
