"""A single neural decision tree."""

from typing import Any

from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ._base import TrainingSet
from ._core._tree import Tree
from ._grown import GrownClassifier, paths_to
from ._growth import GrowthJob, Sampler, sort_samples
from ._parameters import draw_seeds
from ._progress import progress_bar
from ._targets import ClassWeight
from ._typing import Array, Seed, TableLike

_MOST_AUTOMATIC_INPUTS = 256


class NeuralDecisionTreeClassifier(GrownClassifier):
    """A decision tree whose splits are small neural networks."""

    _seed: int  # set only in a forest, where it also drew the tree's rows

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        leaf_smoothing: float | str = "auto",
        max_features: int | float | str | None = "auto",
        inherit_features: bool = True,
        n_draws: int = 1,
        max_node_samples: int | None = 2048,
        topology: str = "auto",
        n_hidden_units: int = 4,
        weight_price: float | tuple[float, float] | None = 0.5,
        whiten: str = "auto",
        init: str = "means",
        max_iter: int = 20,
        l1: float = 0.2,
        categorical_features: Any = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.leaf_smoothing = leaf_smoothing
        self.max_features = max_features
        self.inherit_features = inherit_features
        self.n_draws = n_draws
        self.max_node_samples = max_node_samples
        self.topology = topology
        self.n_hidden_units = n_hidden_units
        self.weight_price = weight_price
        self.whiten = whiten
        self.init = init
        self.max_iter = max_iter
        self.l1 = l1
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _automatic_inputs(self, n_features: int) -> int:
        return min(n_features, _MOST_AUTOMATIC_INPUTS)

    def _fit(self, training: TrainingSet, n_threads: int) -> None:
        settings = self._core_settings(training)
        sampler = Sampler(sort_samples(training.labels, training.weights))
        job = GrowthJob(settings, training.source, sampler)
        with progress_bar("Growing a tree", 1, self.verbose) as report:
            (self.tree_,) = job.grow(draw_seeds(self.random_state, 1), n_threads, report)
        self.max_features_ = settings["max_features"]

    def _trees(self) -> list[Tree]:
        return [self.tree_]

    def apply(self, X: TableLike) -> Array:
        """Return the number of the leaf that each row reaches."""
        return self._find_leaves(X)[:, 0]

    def decision_path(self, X: TableLike) -> sparse.csr_matrix:
        """Return a matrix of rows by nodes that marks the nodes which each row passes."""
        leaves = self.apply(X)
        return paths_to(self.tree_, leaves)

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        check_is_fitted(self)
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves
