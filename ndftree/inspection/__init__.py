"""Seeing inside a fitted tree, forest, boosted model or segmenter.

Every function also takes the scikit-learn models that `ndftree.from_sklearn` converts.
"""

from ._box_plots import plot_boxes, plot_offset_importances
from ._comparison import Comparison, compare
from ._description import Description, describe
from ._explanation import Explanation, explain
from ._export import export_graphviz, export_text
from ._held_out import HeldOutImportances
from ._image_plots import plot_hidden_units, plot_overlay, plot_uncertainty
from ._importances import importances
from ._node import Node, get_node
from ._report import write_report
from ._summary_plots import plot_confusion_matrix, plot_importances, plot_leaf_statistics
from ._tree_plots import plot_network, plot_tree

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
