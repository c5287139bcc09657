"""A fitted model of tables."""
