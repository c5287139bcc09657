"""Train a LeNet on MNIST on the CPU, with a soft forest or a linear layer as its head."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import fetch_openml
from torch import Tensor, nn

from ndftree.torch import SoftDecisionForest

N_FEATURES, N_CLASSES, BATCH_SIZE, MOST_SHIFT = 500, 10, 128, 2


def read_mnist(path: Path | None) -> list[Tensor]:
    """Return the training images and labels, and then those for testing."""
    if path:
        arrays = np.load(path)
        parts = [arrays[name] for name in ("X_train", "y_train", "X_test", "y_test")]
    else:
        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
        parts = [X[:60_000], y[:60_000], X[60_000:], y[60_000:]]
    return [
        torch.tensor(part.astype(np.int64))
        if part.ndim == 1
        else torch.tensor(part.reshape(-1, 1, 28, 28) / 255).float()
        for part in parts
    ]


def make_body() -> nn.Module:
    layers = [
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, N_FEATURES), nn.ReLU()),
    ]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def make_head(kind: str) -> nn.Module:
    if kind == "linear":
        return nn.Sequential(nn.Linear(N_FEATURES, N_CLASSES), nn.LogSoftmax(dim=1))
    head = SoftDecisionForest(N_FEATURES, N_CLASSES, n_estimators=10, depth=5, max_features=0.5)
    head.leaf_logits.normal_(std=3)  # leaves that already differ teach the splits from the start
    return head


def train(body: nn.Module, head: nn.Module, images: Tensor, labels: Tensor, n_epochs: int) -> None:
    optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()], fused=True)
    n_steps = n_epochs * -(-len(labels) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, n_steps, pct_start=0.1)
    padded = nn.functional.pad(images, [MOST_SHIFT] * 4)
    for _ in range(n_epochs):
        seen = []
        for rows in torch.randperm(len(labels)).split(BATCH_SIZE):
            top, left = torch.randint(2 * MOST_SHIFT + 1, (2,)).tolist()
            features = body(padded[rows, :, top : top + 28, left : left + 28])
            optimizer.zero_grad()
            nn.functional.nll_loss(head(features), labels[rows]).backward()
            optimizer.step()
            schedule.step()
            seen.append((features.detach(), labels[rows]))
        if isinstance(head, SoftDecisionForest):
            head.update_leaves(seen)  # this epoch's features save a pass through the body


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz file; by default OpenML's is fetched")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument(
        "--heads", nargs="+", choices=["forest", "linear"], default=["forest", "linear"]
    )
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    images, labels, test_images, test_labels = read_mnist(arguments.data)
    for kind in arguments.heads:
        torch.manual_seed(0)
        body, head, start = make_body(), make_head(kind), time.process_time()
        train(body, head, images, labels, arguments.epochs)
        with torch.no_grad():
            predicted = torch.cat(
                [head(body(part)).argmax(dim=1) for part in test_images.split(500)]
            )
        error, seconds = (predicted != test_labels).float().mean(), time.process_time() - start
        print(f"{kind} head: {error:.2%} test error after {seconds:.0f} core-seconds", flush=True)


if __name__ == "__main__":
    main()
