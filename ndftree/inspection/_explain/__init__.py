"""How the columns of a table move a model's predictions."""
