"""How the columns of a table move a model's predictions.

Shapley values and shuffles encode the rows once, and then swap features between them. What is shown
to the user are *cells*, which are the values as they were given.
"""
