"""What the commands do with images and volumes.

`_labelled` pairs images with masks, to fit or score. `_batch` labels many files, and goes on past
those that fail. A model's notes say how its training files were read, and new files follow them.
"""
