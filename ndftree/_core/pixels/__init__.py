"""Box means of images, and the trees that read them.

`_boxes` reads means from integral images of 16-bit levels, and `_packed` predicts from those
without floats. `_upsample` fills in between the pixels that were predicted.
"""
