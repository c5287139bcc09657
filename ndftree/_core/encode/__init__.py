"""The loops of a table's encoder."""
