"""The public names, signatures and options are kept for good.

`public_api.txt` may gain lines and keyword arguments, but loses none. Run this file to rewrite it.
"""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from ndftree._cli._commands import ndftree as command_line
from ndftree._core._tree import Tree

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [f"ndftree{end}" for end in ["", ".dask", ".inspection", ".io", ".metrics", ".torch"]]
EXTRAS = {"ndftree.dask": "dask.dataframe", "ndftree.torch": "torch"}
ADDED_BY_SKLEARN = re.compile(r"set_\w+_request")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("ndftree")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    for name in sorted(names):
        if not name.startswith("_") and not ADDED_BY_SKLEARN.fullmatch(name):
            member = getattr(cls, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield name + signature(member) if is_method else name


def describe_module(path):
    module = import_module(path)
    for name in module.__all__:
        value = getattr(module, name)
        # Results are only read, so their constructors are not promised.
        is_called = callable(value) and not dataclasses.is_dataclass(value)
        yield name + signature(value) if is_called else name
        if inspect.isclass(value):
            yield from (f"{name}.{member}" for member in members(value))


def describe_commands():
    for name, command in sorted(command_line.commands.items()):
        yield " ".join([name, *(flag for option in command.params for flag in option.opts)])


def describe(section):
    if section in MODULES:
        return list(describe_module(section))
    return list(members(Tree) if section == "tree_" else describe_commands())


SECTIONS = [*MODULES, "tree_", "command line"]


@pytest.mark.parametrize("section", SECTIONS)
def test_the_public_surface_is_the_pinned_one(section):
    pytest.importorskip(EXTRAS.get(section, "ndftree"))
    blocks = [block.splitlines() for block in PINNED.read_text("utf-8").split("\n\n")]
    assert describe(section) == {block[0]: block[1:] for block in blocks}[f"[{section}]"]


@pytest.mark.parametrize("path", MODULES)
def test_every_public_name_is_in_the_reference(path):
    pytest.importorskip(EXTRAS.get(path, "ndftree"))
    assert f".. automodule:: {path}\n" in (PINNED.parents[2] / "doc/api.md").read_text("utf-8")
    module = import_module(path)
    assert all(getattr(module, name).__doc__ for name in module.__all__)


if __name__ == "__main__":
    blocks = ["\n".join([f"[{section}]", *describe(section)]) for section in SECTIONS]
    PINNED.write_text("\n\n".join(blocks) + "\n", "utf-8")
