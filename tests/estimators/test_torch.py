"""The PyTorch layer."""

import sys
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

torch = pytest.importorskip("torch")

from ndftree.torch import SoftDecisionForest  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def small(**parameters):
    settings = {"n_estimators": 2, "depth": 3, "max_features": 4, "dtype": torch.float64}
    return SoftDecisionForest(6, 3, **settings | parameters)


def rows(n=40, dtype=torch.float64):
    return torch.randn(n, 6, dtype=dtype), torch.randint(3, (n,))


def naive_reach(layer, X):
    """Multiply the sigmoids along each leaf's path."""
    weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
    reach = np.ones((len(X), layer.n_estimators, 2**layer.depth))
    for t, leaf in np.ndindex(reach.shape[1:]):
        node = leaf + 2**layer.depth - 1
        while node:
            parent = (node - 1) // 2
            first = expit(
                X[:, layer.feature_indices[t]].numpy() @ weight[t, parent] + bias[t, parent]
            )
            reach[:, t, leaf] *= first if node % 2 else 1 - first
            node = parent
    return reach


def test_prediction_and_leaf_update_match_the_equations():
    layer, (X, y) = small(), rows()
    torch.nn.init.normal_(layer.bias)
    reach, leaves = naive_reach(layer, X), layer.leaf_distributions.numpy()
    by_tree = np.einsum("stl,tlc->stc", reach, leaves)
    assert_allclose(layer.leaf_probabilities(X).detach(), reach)
    assert_allclose(layer(X.reshape(4, 10, 6)).detach().exp().reshape(40, 3), by_tree.mean(axis=1))

    expected = leaves * np.einsum("stl,stc,sc->tlc", reach, 1 / by_tree, np.eye(3)[y])
    layer.update_leaves(zip(X.split(7), y.split(7), strict=True))
    assert_allclose(layer.leaf_distributions, expected / expected.sum(axis=2, keepdims=True))


def test_gradients_match_finite_differences():
    layer = small(leaf_update="gradient")
    names, values = zip(*layer.named_parameters(), strict=True)
    assert names == ("weight", "bias", "leaf_logits")

    def call(X, *values):
        return torch.func.functional_call(layer, dict(zip(names, values, strict=True)), X)

    assert torch.autograd.gradcheck(call, (rows(3)[0].requires_grad_(), *values))


def test_fifty_updates_with_a_missing_class_and_unreached_leaves():
    layer, (X, y) = small(n_estimators=1, dtype=torch.float32), rows(dtype=torch.float32)
    layer.bias.data[0, 0], y = 1e4, y % 2
    before, losses = layer.leaf_logits.clone(), []
    for _ in range(50):
        layer.update_leaves(X, y)
        losses.append(torch.nn.functional.nll_loss(layer(X), y).item())
    assert np.diff(losses).max() < 1e-6
    assert losses[-1] < losses[0]
    assert layer(X).isfinite().all()
    assert torch.equal(layer.leaf_logits[0, 4:], before[0, 4:])


@pytest.mark.parametrize("mode", ["float32", "bfloat16", "autocast"])
def test_deep_trees_on_huge_inputs_stay_finite(mode):
    dtype = torch.bfloat16 if mode == "bfloat16" else torch.float32
    layer, (X, y) = small(depth=12).to(dtype), rows(8, dtype)
    with torch.autocast("cpu", enabled=mode == "autocast"):
        layer.update_leaves(1000 * X, y)
        loss = torch.nn.functional.nll_loss(layer(1000 * X), (y + 1) % 3)
        assert_allclose(layer.leaf_probabilities(1000 * X).detach().sum(dim=2), 1, atol=1e-4)
    loss.backward()
    assert loss.isfinite()
    assert layer.weight.grad.isfinite().all()


@pytest.mark.parametrize("leaf_update", ["fixed_point", "gradient"])
def test_it_learns_xor_and_survives_a_state_dict(leaf_update):
    layer, (X, _) = small(max_features=None, leaf_update=leaf_update), rows(600)
    y, optimizer = (X[:, 0] * X[:, 1] > 0).long(), torch.optim.Adam(layer.parameters(), 0.1)
    for _ in range(150):
        if leaf_update == "fixed_point":
            layer.update_leaves(X[:400], y[:400])
        optimizer.zero_grad()
        torch.nn.functional.nll_loss(layer(X[:400]), y[:400]).backward()
        optimizer.step()
    other = small(max_features=None)
    other.load_state_dict(layer.state_dict())
    assert (other(X[400:]).argmax(dim=1) == y[400:]).float().mean() > 0.9


def test_mistakes_get_clear_errors_and_change_nothing():
    with pytest.raises(ValueError, match="Lower depth"):
        SoftDecisionForest(100, 10, depth=28)
    with pytest.raises(ValueError, match="leaf_update must be"):
        small(leaf_update="softmax")
    layer, (X, y) = small(), rows()
    before = layer.leaf_logits.clone()
    for arguments, message in [
        ((X[:, :5], y), "must hold 6 features"),
        ((X, y + 1), "from 0 to 2"),
        ((X, y[:3]), "integers of shape"),
        ((X * torch.nan, y), "not finite"),
        (([],), "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer.update_leaves(*arguments)
    assert torch.equal(layer.leaf_logits, before)


def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "ndftree.torch")
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'ndftree\[torch\]'"):
        import_module("ndftree.torch")
