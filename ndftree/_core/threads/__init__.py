"""Threads for compiled code: parallel loops, and one queue of work for a whole fit."""
