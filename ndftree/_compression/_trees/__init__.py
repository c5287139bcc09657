"""What makes any grown tree smaller or better: rounding, pruning and joint training."""
