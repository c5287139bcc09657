"""What the commands do with tables.

For `fit`, `_training` reads a whole file, `_targets` and `_tasks` tell what its target is, and
`_holdout` parts its rows. For the other commands, `_model_reader` reads a file as a fitted model
expects it. It gives a block of rows at a time to `_predictions` and `_scores`.
"""
