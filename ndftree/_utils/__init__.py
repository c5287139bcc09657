"""Threads, progress, checks of parameters, atomic writes and lazy sequences."""
