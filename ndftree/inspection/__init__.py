"""Seeing inside a fitted tree, forest, boosted model or segmenter.

Every function also takes the scikit-learn models that `ndftree.from_sklearn` converts.
"""

# Each function first wraps its model in a view (`_model`). The view holds the trees, and says what
# their features (`_inputs`) and their leaves (`_outputs`) mean in the user's terms.

from ._comparison import Comparison, compare
from ._description import Description, describe
from ._explain._explanation import Explanation, explain
from ._export import export_graphviz, export_text
from ._held_out import HeldOutImportances
from ._importances import importances
from ._node import Node, get_node
from ._plots._boxes import plot_boxes, plot_offset_importances
from ._plots._images import plot_hidden_units, plot_overlay, plot_uncertainty
from ._plots._summaries import plot_confusion_matrix, plot_importances, plot_leaf_statistics
from ._plots._trees import plot_network, plot_tree
from ._report._page import write_report

__all__ = [
    "Comparison",
    "Description",
    "Explanation",
    "HeldOutImportances",
    "Node",
    "compare",
    "describe",
    "explain",
    "export_graphviz",
    "export_text",
    "get_node",
    "importances",
    "plot_boxes",
    "plot_confusion_matrix",
    "plot_hidden_units",
    "plot_importances",
    "plot_leaf_statistics",
    "plot_network",
    "plot_offset_importances",
    "plot_overlay",
    "plot_tree",
    "plot_uncertainty",
    "write_report",
]
