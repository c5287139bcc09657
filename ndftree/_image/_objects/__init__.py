"""From the classes' probabilities to numbered objects.

`_splitting` cuts one block into *parts*. `_numbering` joins the parts of all blocks, drops specks
and numbers the rest. `_borders` turns masks of numbered objects into classes that a forest learns.
"""
