"""What the commands do with images and volumes.

`_labelled` pairs images with masks, to fit or score, and `_numbered` serves masks of numbered
objects. `_batch` labels many files, and goes on past those that fail. It leaves each one's objects
to `_objects`, and their counts to `_summary`.

A model's notes say how its training files were read, and new files follow them.
"""
