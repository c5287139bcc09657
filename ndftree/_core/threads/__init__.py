"""Threads for compiled code.

`_parallel` runs a loop, and alone starts threads. On those, `_scheduler` keeps one queue of work
for a whole fit, which Python follows and stops through a `Monitor`.
"""
