"""The differentiable forest of Kontschieder et al. (2015), as a PyTorch layer."""

import math
from collections.abc import Iterable
from typing import Any

from ._utils._parameters import FRACTION, NONE, Rules, check_parameters, count_of, integer, one_of

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "ndftree.torch needs PyTorch. Install it with: pip install 'ndftree[torch]'", name="torch"
    ) from None
from torch import Tensor, nn
from torch.nn import functional

__all__ = ["SoftDecisionForest"]

_MOST_VALUES = 2**31
# The update is multiplicative, so a share that reached zero could never recover.
_LEAST_SHARE = 1e-12

_RULES: Rules = {
    "in_features": [integer(1)],
    "n_classes": [integer(1)],
    "n_estimators": [integer(1)],
    "depth": [integer(1, 30)],
    "max_features": [NONE, integer(1), FRACTION],
    "leaf_update": [one_of("fixed_point", "gradient")],
}


class SoftDecisionForest(nn.Module):
    """Full trees with sigmoid routing, to take the place of a network's last layer.

    It maps features of shape (..., in_features) to log-probabilities of shape (..., n_classes).
    After the splits' matrix product it computes in float32 at least, also under autocast.

    Parameters
    ----------
    in_features, n_classes : int
    n_estimators : int, default=10
        The number of trees. Their probabilities are averaged.
    depth : int, default=5
        The splits on each path, so a tree has ``2**depth`` leaves.
    max_features : int, float or None, default=None
        The number or share of the features that each tree reads, drawn at random. None is all.
    leaf_update : {"fixed_point", "gradient"}, default="fixed_point"
        Whether the leaves learn by `update_leaves`, or are parameters for the optimiser. With
        "fixed_point", call `update_leaves` before each epoch, the first included.
    device, dtype : default=None
        As for `torch.nn.Linear`.

    Attributes
    ----------
    weight : Tensor of shape (n_estimators, 2**depth - 1, max_features)
        Split i has the children 2i + 1 and 2i + 2. Its sigmoid is the chance of going to the first.
    bias : Tensor of shape (n_estimators, 2**depth - 1)
    feature_indices : Tensor of shape (n_estimators, max_features)
    leaf_logits : Tensor of shape (n_estimators, 2**depth, n_classes)
    """

    feature_indices: Tensor
    leaf_logits: Tensor

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        *,
        n_estimators: int = 10,
        depth: int = 5,
        max_features: int | float | None = None,
        leaf_update: str = "fixed_point",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_parameters(locals(), _RULES)
        n_read = max(1, count_of(max_features or in_features, in_features, int))
        if n_read > in_features:
            raise ValueError(f"max_features is {n_read}, but there are {in_features} features.")
        n_leaves = 2 ** int(depth)
        if (n_values := int(n_estimators) * n_leaves * (n_read + int(n_classes))) > _MOST_VALUES:
            raise ValueError(
                f"{n_estimators} trees of depth {depth} would hold {n_values:,} numbers, and the "
                f"limit is {_MOST_VALUES:,}. Lower depth."
            )
        self.in_features, self.n_classes, self.n_estimators = in_features, n_classes, n_estimators
        self.depth, self.leaf_update = depth, leaf_update

        def empty(*shape: int) -> Tensor:
            return torch.empty(n_estimators, *shape, device=device, dtype=dtype)

        self.weight = nn.Parameter(empty(n_leaves - 1, n_read))
        self.bias = nn.Parameter(empty(n_leaves - 1))
        self.register_buffer("feature_indices", empty(n_read).long())
        if leaf_update == "gradient":
            self.leaf_logits = nn.Parameter(empty(n_leaves, n_classes))
        else:
            self.register_buffer("leaf_logits", empty(n_leaves, n_classes))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new features, splits and leaves from PyTorch's random state."""
        n_read = self.weight.shape[2]
        drawn = torch.rand(self.n_estimators, self.in_features).argsort()[:, :n_read]
        self.feature_indices.copy_(drawn.sort().values)
        self.weight.normal_(std=1 / math.sqrt(n_read))
        self.bias.zero_()
        # While all leaves are alike, the splits get no gradient.
        self.leaf_logits.normal_(std=0.1)

    @property
    def leaf_distributions(self) -> Tensor:
        """Each leaf's class probabilities, with shape (n_estimators, 2**depth, n_classes)."""
        return _widened(self.leaf_logits).softmax(dim=-1)

    def leaf_probabilities(self, features: Tensor) -> Tensor:
        """Return the chance of reaching each leaf, with shape (..., n_estimators, 2**depth)."""
        if features.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"The last axis must hold {self.in_features} features, but the input has shape "
                f"{tuple(features.shape)}."
            )
        read = features[..., self.feature_indices]
        logits = _widened(torch.einsum("...tf,tsf->...ts", read, self.weight)) + self.bias
        log_reach = logits.new_zeros(*logits.shape[:-1], 1)
        for level in torch.split(logits, [2**depth for depth in range(self.depth)], dim=-1):
            log_sides = functional.logsigmoid(torch.stack([level, -level], dim=-1))
            log_reach = (log_reach[..., None] + log_sides).flatten(-2)
        return log_reach.exp()

    def forward(self, features: Tensor) -> Tensor:
        reach = self.leaf_probabilities(features)
        with torch.autocast(reach.device.type, enabled=False):
            leaves = self.leaf_distributions.flatten(0, 1).to(reach.dtype)
            # Each tree has a leaf of chance 2**-depth at least, so leaving log space is safe here.
            probabilities = reach.flatten(-2) @ leaves / self.n_estimators
            return probabilities.clamp_min(torch.finfo(reach.dtype).tiny ** 0.5).log()

    @torch.no_grad()
    def update_leaves(
        self, features: Tensor | Iterable[tuple[Tensor, Tensor]], labels: Tensor | None = None
    ) -> None:
        """Make one fixed-point update of the leaves. It never lowers any tree's likelihood.

        Give it the whole training set: features and labels, or an iterable of such batches. It
        holds one batch at a time. A leaf that nothing reaches keeps its values.
        """
        if isinstance(features, Tensor) == (labels is None):
            raise TypeError(
                "update_leaves takes features and labels, or an iterable of such pairs."
            )
        batches: Any = features if labels is None else [(features, labels)]
        leaves = self.leaf_distributions.clamp_min(_LEAST_SHARE)
        sums, n_rows = torch.zeros_like(leaves), 0
        for batch, truth in batches:
            truth = self._checked(truth, batch)
            reach = self.leaf_probabilities(batch).reshape(-1, *leaves.shape[:2]).permute(1, 2, 0)
            joint = reach * leaves[:, :, truth]
            sums.index_add_(2, truth, (joint / joint.sum(dim=1, keepdim=True)).to(sums.dtype))
            n_rows += len(truth)
        if not n_rows:
            raise ValueError("update_leaves got no rows. A generator can be used only once.")
        if not sums.isfinite().all():
            raise ValueError("The features or the weights are not finite.")
        totals = sums.sum(dim=2, keepdim=True)
        updated = (sums / totals).clamp_min(_LEAST_SHARE).log()
        is_reached = totals > torch.finfo(totals.dtype).tiny ** 0.5
        self.leaf_logits.copy_(torch.where(is_reached, updated, self.leaf_logits))

    def _checked(self, labels: Tensor, features: Tensor) -> Tensor:
        if labels.is_floating_point() or labels.shape != features.shape[:-1]:
            raise ValueError(
                f"The labels must be integers of shape {tuple(features.shape[:-1])}, but they are "
                f"{labels.dtype} of shape {tuple(labels.shape)}."
            )
        if ((labels < 0) | (labels >= self.n_classes)).any():
            raise ValueError(f"The labels must run from 0 to {self.n_classes - 1}.")
        return labels.to(self.leaf_logits.device, torch.long).flatten()

    def extra_repr(self) -> str:
        names = "in_features", "n_classes", "n_estimators", "depth", "leaf_update"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def _widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
