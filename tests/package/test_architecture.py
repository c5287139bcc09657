"""Imports run one way."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import ndftree

PACKAGE = Path(ndftree.__file__).parent
LAYERS = [
    "_core",
    "_utils",
    "_view",
    "_format",
    "_input metrics",
    "_fit",
    "_base _boosting _forest _image _soft _tree torch",
    "_interop",
    "_compression dask inspection io",
    "_cli _napari",
    "__init__ __main__",
]
LAYER_OF = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}


def imports():
    """Yield the path of each importing module, and that of the module which it imports."""
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                for name in [node.module] if node.module else [a.name for a in node.names]:
                    yield own, (*own[: -node.level], *name.split("."))


def test_no_module_imports_from_a_later_layer():
    pairs = list(imports())
    assert len(pairs) > 100
    assert [(own, other) for own, other in pairs if LAYER_OF[own[0]] < LAYER_OF[other[0]]] == []


def test_there_is_no_cycle():
    modules, parts = defaultdict(set), defaultdict(set)
    for own, other in imports():
        modules[own].add(other)
        parts[own[0]] |= {other[0]} - {own[0]}
    for graph in (modules, parts):
        assert list(TopologicalSorter(graph).static_order())


def test_only_public_parts_of_other_libraries_are_imported():
    private = re.compile(r"^\s*from [a-z][\w.]*(\._|.* c?import _[a-z])", re.MULTILINE)
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx"), *PACKAGE.rglob("*.pxd")]:
        text = path.read_text("utf-8").replace("from ndftree.", "from .")
        assert not private.search(text), path
