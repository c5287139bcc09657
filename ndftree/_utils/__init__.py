"""Small tools that several folders share, none of which knows of models.

Each module stands alone: threads, progress, checks of parameters, atomic writes, and sequences of
images and windows on them.
"""
