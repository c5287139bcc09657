"""Benchmarks for asv. doc/benchmarks.md says how to run them."""
