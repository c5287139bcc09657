"""A tree as text, and as a Graphviz graph."""

from collections.abc import Iterator
from typing import Any

from .._utils._parameters import NONE, check_parameters, integer
from ._node import Node, get_node

_MOST_INDENTS = 20
FILLS = {"network": "#cfe6f5", "threshold": "#fbe6bd", "leaf": "#eeeeee"}


def walk(top: Node, max_depth: int | None) -> Iterator[tuple[Node, Node | None, bool]]:
    """Yield each node depth first, with its parent, and whether what lies below it is left out."""
    check_parameters({"max_depth": max_depth}, {"max_depth": [NONE, integer(0)]})
    waiting: list[tuple[Node, Node | None]] = [(top, None)]
    while waiting:
        node, parent = waiting.pop()
        is_cut = node.kind != "leaf" and node.depth - top.depth == max_depth
        yield node, parent, is_cut
        if not is_cut:
            waiting += [(child, node) for child in reversed(node._children())]


def branch_name(node: Node, parent: Node) -> str:
    return "yes" if node.number == parent.number + 1 else "no"


def export_text(model: Any, *, tree: int = 0, node: int = 0, max_depth: int | None = 4) -> str:
    """Return a tree as an outline, with a line for each node.

    A network is shown by its layers' widths and its strongest inputs. Each split's "yes" is its
    left child. Each node also shows its commonest classes, a regressor's value, or what a
    boosted tree adds to the scores. Several outputs are listed in brackets.

    Parameters
    ----------
    model : a fitted tree, forest, boosted model, ensemble or segmenter
    tree, node : int, default=0
        Which tree, and the node to start from.
    max_depth : int or None, default=4
        How many levels to show below that node. None shows all.
    """
    top = get_node(model, node, tree=tree)
    lines = []
    for shown, parent, is_cut in walk(top, max_depth):
        level = shown.depth - top.depth
        indent = "|  " * min(level, _MOST_INDENTS)
        if level > _MOST_INDENTS:
            indent += f"(depth {shown.depth}) "
        branch = f"{branch_name(shown, parent)}: " if parent else ""
        rule = f"{shown._n_nodes_below():,} more nodes" if is_cut else shown.rule or "leaf"
        facts = f"{shown.n_samples:,} samples; {shown._prediction()}"
        lines.append(f"{indent}{branch}#{shown.number} {rule}  ({facts})")
    return "\n".join(lines) + "\n"


def export_graphviz(model: Any, *, tree: int = 0, node: int = 0, max_depth: int | None = 4) -> str:
    """Return a tree in Graphviz's DOT language. The parameters are those of `export_text`."""
    lines = [
        "digraph tree {",
        "rankdir=LR;",
        'node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=11];',
        'edge [fontname="Helvetica", fontsize=10];',
    ]
    for shown, parent, is_cut in walk(get_node(model, node, tree=tree), max_depth):
        rule = f"{shown._n_nodes_below():,} more nodes" if is_cut else shown.rule
        test = rule.split(" on ", 1) if shown.kind == "network" else [rule]
        parts = [f"#{shown.number}: {shown.n_samples:,} samples", *test, shown._prediction()]
        label = "\\n".join(_quote(part) for part in parts if part)
        fill = "#ffffff" if is_cut else FILLS[shown.kind]
        lines.append(f'{shown.number} [label="{label}", fillcolor="{fill}"];')
        if parent:
            branch = branch_name(shown, parent)
            lines.append(f'{parent.number} -> {shown.number} [label="{branch}"];')
    return "\n".join([*lines, "}\n"])


def _quote(text: str) -> str:
    """Escape a label. Graphviz reads backslashes and HTML entities even within quotes."""
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
