"""Grows trees greedily, one node at a time.

A `TreeBuilder` orders the nodes. For each, a `Splitter` draws a `NodeBatch` of samples and inputs,
finds the best threshold, and trains a `Network` to beat it. Only the `Criterion` knows the targets.
"""
