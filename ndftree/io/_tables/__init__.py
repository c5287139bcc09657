"""Reads and writes the files of tables."""
