# How trees grow. `core_settings` in _fit/_growth.py fills it from an estimator's parameters.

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
    int32_t max_depth
    int32_t min_samples_split
    int32_t min_samples_leaf
    double min_weight_fraction_leaf
    int32_t max_leaf_nodes
    double min_impurity_decrease
    double ccp_alpha
    double leaf_smoothing

    int32_t max_features
    int32_t max_inherited
    int32_t n_draws
    int32_t max_node_samples
    double least_price
    double greatest_price

    Topology topology
    int32_t n_hidden
    Whitening whitening
    bint start_from_means
    int32_t n_steps
    bint cuts_logit  # whether a trained network gets the bias of the best cut along its output
    bint is_thrifty  # whether networks that keep losing are tried less often, and for less long
    double l1
