"""Imports run one way."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import ndftree

PACKAGE = Path(ndftree.__file__).parent
LAYERS = [
    "_check_build _core",
    "_utils",
    "_view",
    "_format",
    "_input _object_metrics metrics",
    "_model",
    "_fit",
    "_base _boosting _ensemble _forest _image _soft _tree torch",
    "_interop",
    "_compression dask inspection io",
    "_cli _napari",
    "__init__ __main__",
]
LAYER_OF = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
SOURCES = [path for suffix in ("py", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{suffix}")]
IMPORT = re.compile(r"^\s*from (\.+|ndftree\.)([\w.]*) c?import (.+)", re.MULTILINE)


def imports():
    """Yield the path of each importing module, and that of the module which it imports."""
    for path in SOURCES:
        importer = path.relative_to(PACKAGE).with_suffix("").parts
        for start, module, names in IMPORT.findall(path.read_text("utf-8")):
            folder = () if start.startswith("ndftree") else importer[: -len(start)]
            for name in [module] if module else re.findall(r"(?:^|, )(\w+)", names):
                yield importer, (*folder, *name.split("."))


def test_no_module_imports_from_a_later_layer():
    pairs = list(imports())
    assert (("_core", "predict", "_predict"), ("_core", "_tree")) in pairs
    assert [(low, high) for low, high in pairs if LAYER_OF[low[0]] < LAYER_OF[high[0]]] == []


def test_there_is_no_cycle():
    modules, parts = defaultdict(set), defaultdict(set)
    for importer, imported in imports():
        modules[importer].add(imported)
        parts[importer[0]] |= {imported[0]} - {importer[0]}
    for graph in (modules, parts):
        assert list(TopologicalSorter(graph).static_order())


def test_only_public_parts_of_other_libraries_are_imported():
    private = re.compile(r"^\s*from [a-z][\w.]*(\._|.* c?import _[a-z])", re.MULTILINE)
    for path in SOURCES:
        text = path.read_text("utf-8").replace("from ndftree.", "from .")
        assert not private.search(text), path
