"""A single neural decision tree."""

from typing import Any, ClassVar

from ._base import QuantileRegressor, TableClassifier
from ._base._classifier import CLASS_WEIGHTS, MAPPINGS
from ._base._tree import CRITERIA, TREE_RULES, BaseTree
from ._input._targets import ClassWeight
from ._utils._parameters import Rules
from ._utils._typing import Seed


class NeuralDecisionTreeClassifier(TableClassifier, BaseTree):
    """A decision tree whose splits are small neural networks.

    Parameters
    ----------
    max_depth : int, default=None
        The most splits on a path. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_leaf_nodes : int, default=None
        If set, the splits that gain most are made first, until there are this many leaves.
    min_impurity_decrease : float, default=0.0
        The least fall in entropy, in bits and times the node's share of the weight, for a split.
    ccp_alpha : float, default=0.0
        The price of a leaf, in the same unit, for cost-complexity pruning.
    leaf_smoothing : float, default=0.0
        Each node's classes are mixed with this many rows of its parent's distribution.
    max_features : {"auto", "sqrt", "log2"}, int, float or None, default="auto"
        The number of inputs that a node draws and its network reads. A float is a share of the
        features, and None is all of them. "auto" is all, up to 256.
    inherit_features : bool, default=True
        Whether up to a quarter of a node's inputs are those that helped its parent most.
    n_draws : int, default=1
        How many sets of inputs a node draws. The one that splits best under random weights is
        trained. It has no effect with ``topology="threshold"``.
    max_node_samples : int or None, default=8192
        About the most rows that train one node's split. Leaves count all of their rows.
    topology : {"auto", "threshold", "perceptron", "mlp", "mlpc"}, default="auto"
        The network at a node. "auto" trains a perceptron, and in a large node one with a hidden
        layer too, and keeps the better. "threshold" uses no networks. The rest are the paper's:
        "mlp" has a hidden layer where over a third of the classes are present, and "mlpc" has two
        there, and three where over two thirds are.
    n_hidden_units : int, default=8
        The width of the hidden layer with ``topology="auto"``.
    weight_price : "auto", float, pair of floats or None, default="auto"
        A network replaces the best one-column split only if it lowers the children's total
        entropy by this many nats for each weight that is not zero. With a pair, each tree draws a
        price between the two. With None there are no thresholds, as in the paper, and a node whose
        network finds no split is a leaf. "auto" is 0.5, and up to 1.5 if most columns look like
        noise.
    whiten : {"auto", "symmetric", "diagonal"}, default="auto"
        How a node's inputs are normalised for training. "auto" decorrelates up to 32 inputs, with
        shrinkage. "symmetric" is the paper's inverse square root. "diagonal" only standardises,
        so that a weight which `l1` sets to zero removes its input.
    init : {"means", "random"}, default="means"
        Whether a network starts along a direction that parts the class means, or at random.
    n_steps : int, default=40
        The RProp steps that train a network. The perceptrons of ``topology="auto"`` take half.
    l1 : float, default=0.5
        The penalty on the sizes of the weights, against the log-likelihood summed over the rows.
    categorical_features : list of int, str or bool, default=None
        The indices, names or mask of the columns that hold categories. A DataFrame's category and
        text columns are categorical in any case, so scikit-learn's "from_dtype" means None. But
        text that spells numbers or times is read as those, unless its column is named here.
    text_features : list of int, str or bool, "auto" or None, default="auto"
        The indices, names or mask of the columns whose words are learned from, or None for none.
        "auto" takes those whose words tell of the target, unless `categorical_features` names them.
    monotonic_cst : list of int, or dict of names and int, default=None
        For each column, 1 if the second class's probability may only rise with it, -1 if it may
        only fall, and otherwise 0. It needs two classes. Networks do not read such a column.
    class_weight : dict, list of dict or "balanced", default=None
        A factor for each label's rows. "balanced" gives each class the same total weight. Several
        outputs take a dict each, and their factors multiply.
    n_jobs : int, default=None
        The number of threads. None and -1 mean OpenMP's default, which ``OMP_NUM_THREADS``,
        threadpoolctl and a container's CPU limit all lower. None follows
        ``joblib.parallel_config`` if that sets ``n_jobs``. The model does not depend on it.
    random_state : int, RandomState or Generator, default=None
        An integer makes a fit repeat exactly on the same instruction set.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    tree_ : Tree
        The nodes, with ``children_left``, ``children_right``, ``value``, ``impurity``,
        ``n_node_samples``, ``weighted_n_node_samples`` and ``apply`` as in scikit-learn.
    max_features_ : int
        The number of inputs that each node drew.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several outputs, a list with an array for each.
    n_classes_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the entropy that the splits removed.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ndftree import NeuralDecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> NeuralDecisionTreeClassifier(random_state=0).fit(X, y).predict(X[[0, 50]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[Rules] = {**TREE_RULES, "class_weight": [*CLASS_WEIGHTS, MAPPINGS]}
    _kind = "tree"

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
        leaf_smoothing: float = 0.0,
        max_features: int | float | str | None = "auto",
        inherit_features: bool = True,
        n_draws: int = 1,
        max_node_samples: int | None = 8192,
        topology: str = "auto",
        n_hidden_units: int = 8,
        weight_price: float | tuple[float, float] | str | None = "auto",
        whiten: str = "auto",
        init: str = "means",
        n_steps: int = 40,
        l1: float = 0.5,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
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
        self.n_steps = n_steps
        self.l1 = l1
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class NeuralDecisionTreeRegressor(QuantileRegressor, BaseTree):
    """A decision tree that predicts numbers, and whose splits are small neural networks.

    Only the parameters that are new or different are listed here. The others are those of
    `NeuralDecisionTreeClassifier`.

    Parameters
    ----------
    criterion : {"squared_error", "poisson"}, default="squared_error"
        "poisson" suits counts. It needs targets of 0 or more, and predicts values above 0.
    min_impurity_decrease, ccp_alpha : float, default=0.0
        In the unit of the criterion: a variance, or half a Poisson deviance.
    leaf_smoothing : float, default=0.0
        Each node's mean is mixed with this many rows at its parent's.
    init : {"means", "random"}, default="means"
        Whether a network starts along the least-squares direction, or at random.
    monotonic_cst : list of int, or dict of names and int, default=None
        For each column, 1 if the prediction may only rise with it, -1 if it may only fall, and
        otherwise 0. It needs one output. Networks do not read such a column.

    Attributes
    ----------
    tree_ : Tree
        The nodes. A leaf's ``value`` is what it predicts, and ``impurity`` is a variance.
    max_features_ : int
        The number of inputs that each node drew.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the variance that the splits removed.
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from ndftree import NeuralDecisionTreeRegressor
    >>> tree = NeuralDecisionTreeRegressor(random_state=0).fit([[0], [1], [2]], [1.5, 2.5, 9])
    >>> tree.predict([[0], [2]]).tolist()
    [1.5, 9.0]
    """

    _rules: ClassVar[Rules] = {**TREE_RULES, "criterion": CRITERIA}
    _kind = "tree_regressor"

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        leaf_smoothing: float = 0.0,
        max_features: int | float | str | None = "auto",
        inherit_features: bool = True,
        n_draws: int = 1,
        max_node_samples: int | None = 8192,
        topology: str = "auto",
        n_hidden_units: int = 8,
        weight_price: float | tuple[float, float] | str | None = "auto",
        whiten: str = "auto",
        init: str = "means",
        n_steps: int = 40,
        l1: float = 0.5,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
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
        self.n_steps = n_steps
        self.l1 = l1
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
