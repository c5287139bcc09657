"""The view decodes a tree as the reference implementation does."""

import numpy as np
import pytest
import reference
from helpers import forest, noisy_classes, soft, tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from ndftree._base import model_of
from ndftree.inspection._model import TableView, table_view


@pytest.mark.parametrize("settings", [{}, {"topology": "mlpc", "weight_price": None}])
def test_layers_and_flat_indices_agree_with_the_reference(settings):
    model = tree(max_depth=6, **settings).fit(*noisy_classes(1000))
    splits, arrays = TableView(model).trees[0].splits, model.tree_._arrays
    networks, weights = np.flatnonzero(splits.is_network), arrays["network_weights"]
    assert len(networks)
    for split, stored in zip(networks, arrays["network_widths"], strict=True):
        widths = [*stored[stored > 0], 1]
        of_split, weights = np.split(weights, [reference.count_weights(widths)])
        expected = list(reference.layers(widths, of_split))
        for (matrix, biases), layer in zip(splits.layers(split), expected, strict=True):
            assert_array_equal(matrix, layer[0])
            assert_array_equal(biases, layer[1])

        is_own = splits.split_of_weight == split
        assert_array_equal(splits.is_bias[is_own], ~reference.is_penalized(widths))
        rows = [row for layer in expected for row in np.column_stack(layer)]
        for unit, row in zip(np.flatnonzero(splits.split_of_unit == split), rows, strict=True):
            assert_array_equal(splits.weights[splits.unit_of_weight == unit], row)
        slots = np.flatnonzero(splits.split_of_input == split)
        for slot, column in zip(slots, expected[0][0].T, strict=True):
            assert_array_equal(splits.weights[splits.input_of_weight == slot], column)


def test_the_mean_of_the_leaves_is_the_prediction():
    X, y = noisy_classes(400)
    model = forest(3, leaf_smoothing=2.0, probability_power=1).fit(X, y)
    votes = [
        view.leaf_table()[np.cumsum(view.is_leaf)[nodes] - 1]
        for view, nodes in zip(TableView(model).trees, model.apply(X).T, strict=True)
    ]
    assert_allclose(np.mean(votes, axis=0), model.predict_proba(X), atol=1e-6)


def test_other_and_unfitted_models_are_refused():
    with pytest.raises(TypeError, match="An ndftree estimator is needed, not a str"):
        model_of("forest")
    with pytest.raises(TypeError, match="not a SoftDecisionForestClassifier"):
        table_view(soft())
    with pytest.raises(NotFittedError):
        TableView(forest())
