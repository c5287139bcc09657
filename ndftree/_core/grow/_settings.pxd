# How trees grow. `core_settings`, in `_fit`, fills it from an estimator's parameters.

from libc.stdint cimport int32_t


cdef enum Topology:
    AUTO
    THRESHOLD_ONLY
    PERCEPTRON
    MLP
    MLPC


cdef enum Whitening:
    SHRUNK
    SYMMETRIC
    STANDARDIZE


cdef struct Settings:
    # These mean what the parameters of the same names do.
    int32_t max_depth
    int32_t min_samples_split
    int32_t min_samples_leaf
    double min_weight_fraction_leaf
    int32_t max_leaf_nodes  # or 0 for no limit
    double min_impurity_decrease
    double ccp_alpha
    double leaf_smoothing

    int32_t max_features  # the inputs that a node draws
    int32_t max_inherited  # of its parent's best groups of inputs, which it draws first
    int32_t n_draws  # of the inputs, of which the most promising is trained
    int32_t max_node_samples  # about the most that train one split
    double least_price  # of a network's weight, in nats; negative for networks only
    double greatest_price  # each tree draws its price between the two

    Topology topology
    int32_t n_hidden  # the units of a hidden layer under AUTO
    Whitening whitening
    bint start_from_means  # whether a network starts along the criterion's direction
    int32_t n_steps  # of RProp
    bint cuts_logit  # whether a trained network gets the bias of the best cut along its output
    bint is_thrifty  # whether networks that keep losing are tried less often, and for less long
    double least_influence  # of a perceptron's input, over the greatest, or it is dropped
    double l1  # the penalty on a network's weights
