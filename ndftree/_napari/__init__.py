"""The napari plugin. Its manifest is ../napari.yaml, which napari reads without any import.

`_widget` is the panel. Its `Controller` follows the viewer's layers, which `_pairing` groups into
images and their strokes, and hands those to `_worker`, which trains and predicts on other threads.
`_archive` saves strokes on request, and `_backups` keeps a copy of them as they are painted.
`_outputs` writes what a model gives.
"""
