"""Pictures of models. matplotlib is imported only when something is drawn.

A `plot_` function is public and takes a model. A `draw_` function takes what the report computed.
"""
